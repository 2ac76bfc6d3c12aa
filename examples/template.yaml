# A plain Heat template, which `openstack holistic pattern deploy` takes as it is.
heat_template_version: 2021-04-16
parameters:
  size: {type: number, default: 2}
resources:
  apart:
    type: OS::Nova::ServerGroup
    properties: {policies: [anti-affinity]}
  master:
    type: OS::Nova::Server
    properties:
      flavor: m1.large
      image: debian
      scheduler_hints: {group: {get_resource: apart}, "holistic:rack": anti-affinity}
      networks: &auto [{allocate_network: auto}]
  workers:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: size}
      resource_def:
        type: OS::Nova::Server
        properties:
          name: worker-%index%
          flavor: m1.small
          image: debian
          scheduler_hints: {group: {get_resource: apart}}
          networks: *auto
  journal:
    type: OS::Cinder::Volume
    properties:
      size: 10
      scheduler_hints: {"holistic:near": rack}
  attachment:
    type: OS::Cinder::VolumeAttachment
    properties: {instance_uuid: {get_resource: master}, volume_id: {get_resource: journal}}
