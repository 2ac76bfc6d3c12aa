resource_registry:
  Example::WebServer: lib/node.yaml
parameters:
  brokers: 2
parameter_defaults:
  flavor: medium
