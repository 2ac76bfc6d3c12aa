# Six Kafka brokers in three parts. No two parts share a rack.

terraform {
  required_providers {
    openstack = { source = "terraform-provider-openstack/openstack" }
  }
}

variable "image" { type = string }
variable "flavor" { type = string }
variable "network" { type = string }

resource "openstack_compute_servergroup_v2" "kafka" {
  name     = "kafka"
  policies = ["anti-affinity"]
}

resource "openstack_compute_instance_v2" "broker" {
  count       = 6
  name        = "broker-${count.index}"
  image_name  = var.image
  flavor_name = var.flavor

  network {
    name = var.network
  }

  scheduler_hints {
    group = openstack_compute_servergroup_v2.kafka.id
    additional_properties = {
      "holistic:rack"      = "partition"
      "holistic:partition" = "part-${count.index % 3}"
    }
  }

  # With two or more properties, the provider sees changes that are not there.
  lifecycle {
    ignore_changes       = [scheduler_hints]
    replace_triggered_by = [openstack_compute_servergroup_v2.kafka.id]
  }
}
