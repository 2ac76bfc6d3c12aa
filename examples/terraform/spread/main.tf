# Four database servers, spread over the racks.

terraform {
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack" }
  }
}

variable "image" { type = string }
variable "flavor" { type = string }
variable "network" { type = string }

resource "openstack_compute_servergroup_v2" "db" {
  name     = "db"
  policies = ["anti-affinity"]
}

resource "openstack_compute_instance_v2" "db" {
  count       = 4
  name        = "db-${count.index}"
  image_name  = var.image
  flavor_name = var.flavor

  network {
    name = var.network
  }

  scheduler_hints {
    group = openstack_compute_servergroup_v2.db.id
    additional_properties = {
      "holistic:rack" = "spread"
    }
  }
}

output "group" {
  value = openstack_compute_servergroup_v2.db.id
}
