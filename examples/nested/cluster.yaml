# openstack holistic pattern deploy cluster.yaml -e production.yaml --parameter password=...
heat_template_version: 2021-04-16
description: Brokers in racks of their own, and web servers that scale

parameters:
  broker_count: {type: number, default: 3}
  password: {type: string, hidden: true}

resources:
  broker_group:
    type: OS::Nova::ServerGroup
    properties: {policies: [anti-affinity]}
  brokers:
    type: OS::Heat::ResourceGroup
    properties:
      count: {get_param: broker_count}
      resource_def:
        type: lib/node.yaml
        properties:
          name: broker-%index%
          group: {get_resource: broker_group}
          password: {get_param: password}

  web_group:
    type: OS::Nova::ServerGroup
    properties: {policies: [anti-affinity]}
  web:
    type: OS::Heat::AutoScalingGroup
    properties:
      min_size: 2
      max_size: 8
      resource:
        type: Example::WebServer    # production.yaml says what this is.
        properties:
          name: web
          group: {get_resource: web_group}
          password: {get_param: password}
  more_web:
    type: OS::Heat::ScalingPolicy
    properties:
      auto_scaling_group_id: {get_resource: web}
      adjustment_type: change_in_capacity
      scaling_adjustment: 1
