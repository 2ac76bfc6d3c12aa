resource_registry:
  Example::WebServer: lib/node.yaml
parameters:
  broker_count: 2
parameter_defaults:
  flavor: medium
