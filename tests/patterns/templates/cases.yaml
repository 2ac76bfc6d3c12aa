# Templates that Heat accepts. Each is read, and is also created by Heat's own engine.
#
# held: each server's "flavor" or "flavor@zone", by its name.
# not_held: the number of servers and a part of the reason, by name.
# "version" is the template's, and its other sections stand beside it.

x-apart: &apart {type: OS::Nova::ServerGroup, properties: {policies: [anti-affinity]}}
x-small: &small {type: OS::Nova::Server, properties: {flavor: small, image: debian}}
x-node: &node
  heat_template_version: 2013-05-23
  parameters:
    flavor: {type: string, default: small}
    hints: {type: json, default: {}}
  resources:
    server:
      type: OS::Nova::Server
      properties: {flavor: {get_param: flavor}, image: debian, scheduler_hints: {get_param: hints}}
  outputs:
    OS::stack_id: {value: {get_resource: server}}

a script in another file:
  resources:
    web:
      type: OS::Nova::Server
      properties: {flavor: small, image: debian, user_data: {get_file: setup.sh}}
  files: {setup.sh: "#!/bin/sh"}
  held: {web: small}

an autoscaling group:
  resources:
    apart: *apart
    least:
      type: OS::Heat::AutoScalingGroup
      properties:
        min_size: 2
        max_size: 5
        desired_capacity: 0
        resource:
          type: OS::Nova::Server
          properties: {flavor: small, image: debian, scheduler_hints: {group: {get_resource: apart}}}
    desired:
      type: OS::Heat::AutoScalingGroup
      properties: {min_size: 1, max_size: 5, desired_capacity: 2, resource: {type: node.yaml}}
  files: {node.yaml: *node}
  held: {least-0: small, least-1: small, desired.server-0: small, desired.server-1: small}
  groups: {least: apart}

a group of nested templates:
  resources:
    apart: *apart
    pool:
      type: OS::Heat::ResourceGroup
      properties:
        count: 2
        resource_def: {type: node.yaml, properties: {hints: {group: {get_resource: apart}}}}
  files: {node.yaml: *node}
  held: {pool.server-0: small, pool.server-1: small}
  groups: {pool.server: apart}

one template used twice:
  resources:
    db: {type: "http://example.org/node.yaml", properties: {flavor: large}}
    web: {type: "http://example.org/node.yaml"}
  files: {"http://example.org/node.yaml": *node}
  held: {db.server: large, web.server: small}

members that differ by their index:
  parameters:
    zones: {type: comma_delimited_list, default: "a,b,a"}
  resources:
    pool:
      type: OS::Heat::ResourceGroup
      properties:
        count: 3
        resource_def: {type: zoned.yaml, properties: {n: "%index%", zones: {get_param: zones}}}
    sized:
      type: OS::Heat::ResourceGroup
      properties:
        count: 2
        index_var: _N_
        removal_policies: [{resource_list: [0, "2"]}]
        resource_def: {type: OS::Nova::Server, properties: {flavor: size_N_, image: debian}}
  files:
    zoned.yaml:
      heat_template_version: pike
      parameters: {n: {type: number}, zones: {type: comma_delimited_list}}
      resources:
        s:
          type: OS::Nova::Server
          properties: {flavor: small, image: debian, availability_zone: {get_param: [zones, {get_param: n}]}}
  held: {pool.s-0: small@a, pool.s-1: small@b, pool.s-2: small@a, sized-1: size1, sized-3: size3}

groups in groups:
  resources:
    same:
      type: OS::Heat::ResourceGroup
      properties:
        count: 2
        resource_def: {type: OS::Heat::ResourceGroup, properties: {count: 2, resource_def: *small}}
    apart:
      type: OS::Heat::ResourceGroup
      properties: {count: 2, resource_def: {type: inner.yaml, properties: {row: "%index%"}}}
    none: {type: OS::Heat::ResourceGroup, properties: {count: 0, resource_def: *small}}
  files:
    node.yaml: *node
    inner.yaml:
      heat_template_version: 2015-04-30
      parameters: {row: {type: string}}
      resources:
        row:
          type: OS::Heat::ResourceGroup
          properties:
            count: 2
            resource_def: {type: node.yaml, properties: {flavor: {list_join: ["", [f, {get_param: row}, "%index%"]]}}}
  held:
    {same-0: small, same-1: small, same-2: small, same-3: small,
     apart.row.server-0-0: f00, apart.row.server-0-1: f01,
     apart.row.server-1-0: f10, apart.row.server-1-1: f11}

members that differ and have no index:
  resources:
    zones:
      type: OS::Heat::ResourceGroup
      properties:
        count: 2
        resource_def:
          type: OS::Heat::AutoScalingGroup
          properties:
            {min_size: 2, max_size: 2, resource: {type: OS::Nova::Server, properties: {flavor: f%index%, image: debian}}}
  not_held: {zones: [4, have no index]}

a chain:
  resources:
    steps:
      type: OS::Heat::ResourceChain
      properties: {resources: [My::Node, OS::Heat::None, My::Node], resource_properties: {flavor: large}}
    plain:
      type: OS::Heat::ResourceChain
      properties:
        resources: [OS::Nova::Server, OS::Nova::Server]
        resource_properties: {flavor: small, image: debian}
  environment: {resource_registry: {My::Node: node.yaml}}
  files: {node.yaml: *node}
  held: {steps.0.server: large, steps.2.server: large, plain-0: small, plain-1: small}

the registry:
  resources:
    chained: {type: My::Alias}
    wild: {type: Old::Nova::Server, properties: {flavor: large, image: debian}}
    dropped: {type: Off::Server}
    special: {type: My::Alias}
    outer: {type: outer.yaml}
  environment:
    parameter_defaults: {flavor: medium}
    resource_registry:
      My::Alias: My::Node
      My::Node: node.yaml
      Old::*: OS::*
      Off::*: OS::Heat::None
      resources:
        special: {My::Alias: empty.yaml, hooks: pre-update}
        out*: {two: {My::Node: empty.yaml}}
  files:
    node.yaml: *node
    outer.yaml: {heat_template_version: rocky, resources: {one: {type: My::Node}, two: {type: My::Node}}}
    empty.yaml:
      heat_template_version: rocky
      parameters: {flavor: {type: string, default: ""}, hints: {type: json, default: {}}}
      outputs: {OS::stack_id: {value: none}}
  held: {chained.server: medium, wild: large, outer.one.server: medium}

a template that stands in for the type that it uses:
  resources:
    wrapped: {type: OS::Heat::Value, properties: {value: 1}}
  environment: {resource_registry: {OS::Heat::Value: wrapper.yaml}}
  files:
    wrapper.yaml:
      heat_template_version: rocky
      parameters: {value: {type: number}}
      resources: {value: {type: OS::Heat::Value, properties: {value: 2}}, server: *small}
  not_held: {wrapped.server: [1, uses the type]}

conditions:
  parameters:
    stage: {type: string, default: test}
    big: {type: boolean, default: "no"}
  conditions:
    live: {equals: [{get_param: stage}, live]}
    test: {not: live}
    both: {and: [live, {get_param: big}]}
    known: {contains: [{get_param: stage}, [live, test]]}
  resources:
    trial: {<<: *small, condition: test}
    main:
      type: OS::Nova::Server
      condition: {or: [test, known]}
      properties:
        flavor: {if: [both, large, small]}
        image: debian
        availability_zone: {if: [test, lab]}
        scheduler_hints: {if: [test, {a: b}]}
    spare:
      type: OS::Heat::ResourceGroup
      properties: {count: {if: [{not: both}, 0, 1]}, resource_def: *small}
  given: {stage: live, big: "Yes"}
  held: {main: large, spare-0: small}

values from other resources:
  resources:
    sizes: {type: OS::Heat::Value, properties: {value: {web: [small, large], count: "2"}}}
    shared: {type: shared.yaml}
    pool:
      type: OS::Heat::ResourceGroup
      properties:
        count: {get_attr: [sizes, value, count]}
        resource_def:
          type: node.yaml
          properties:
            flavor: {get_attr: [sizes, value, web, 1]}
            hints: {group: {get_attr: [shared, group]}}
  files:
    node.yaml: *node
    shared.yaml:
      heat_template_version: queens
      resources: {apart: *apart}
      outputs: {group: {value: {get_resource: apart}}}
  held: {pool.server-0: large, pool.server-1: large}
  groups: {pool.server: shared/apart}

definitions that functions build:
  parameters:
    member: {type: json, default: {type: OS::Nova::Server, properties: {flavor: small, image: debian, scheduler_hints: {a: b}}}}
    common: {type: json, default: {image: debian, scheduler_hints: {c: d}}}
  resources:
    given: {type: OS::Heat::ResourceGroup, properties: {resource_def: {get_param: member}}}
    merged:
      type: OS::Heat::ResourceGroup
      properties:
        resource_def:
          type: OS::Nova::Server
          properties: {map_merge: [{get_param: common}, {flavor: large}]}
    replaced:
      type: OS::Heat::ResourceGroup
      properties:
        resource_def:
          type: OS::Nova::Server
          properties: {map_replace: [{get_param: common}, {keys: {image: flavor}}]}
  held: {given-0: small, merged-0: large}
  not_held: {replaced: [1, a hint cannot be added]}

what cannot be known:
  conditions:
    odd: {yaql: {expression: "true", data: {}}}
  resources:
    random: {type: OS::Heat::RandomString}
    custom: {type: OS::Nova::Flavor, properties: {name: mine, ram: 512, vcpus: 1}}
    known: *small
    own: {type: OS::Nova::Server, properties: {flavor: {get_resource: custom}, image: debian}}
    named: {type: OS::Nova::Server, properties: {flavor: mine, image: debian}}
    late: {type: OS::Nova::Server, properties: {flavor: small, image: {get_attr: [random, value]}}}
    beside:
      type: OS::Nova::Server
      properties: {flavor: small, image: debian, scheduler_hints: {same_host: {get_resource: known}}}
    maybe: {<<: *small, condition: odd}
    some:
      type: OS::Heat::ResourceGroup
      properties: {count: {yaql: {expression: 1 + 1}}, resource_def: *small}
    adopted: {<<: *small, external_id: 6f1b8c62-0d0c-4f0e-9a53-1c1c1c1c1c1c}
  held: {known: small}
  not_held:
    own: [1, "flavor: the stack creates 'custom'"]
    named: [1, "flavor: the stack creates 'custom'"]
    late: [1, "image: it depends on an attribute of 'random'"]
    beside: [1, "same_host: the stack creates 'known'"]
    maybe: [null, "condition: it depends on yaql"]
    some: [null, "count: it depends on yaql"]

no server at all:
  resources:
    secret: {type: OS::Barbican::Secret}

the format of CloudFormation:
  resources:
    pair: {type: OS::Heat::ResourceGroup, properties: {count: 2, resource_def: {type: aws.template}}}
  files:
    aws.template:
      AWSTemplateFormatVersion: "2010-09-09"
      Parameters: {Size: {Type: String, Default: big}}
      Mappings: {Sizes: {big: {flavor: large}}}
      Conditions: {Big: {"Fn::Equals": [{Ref: Size}, big]}, Little: {"Fn::Not": [Big]}}
      Resources:
        Extra: {Type: OS::Nova::Server, Condition: Little, Properties: {flavor: small, image: debian}}
        Box:
          Type: AWS::EC2::Instance
          Properties:
            ImageId: debian
            InstanceType: {"Fn::FindInMap": [Sizes, {Ref: Size}, flavor]}
            AvailabilityZone: {"Fn::If": [Big, a, b]}
            NovaSchedulerHints: [{Key: a, Value: b}]
  held: {pair.Box-0: large@a, pair.Box-1: large@a}

the type of a value checks it, but does not convert it:
  resources:
    size: {type: OS::Heat::Value, properties: {type: number, value: "007"}}
    server: {type: OS::Nova::Server, properties: {flavor: {get_attr: [size, value]}, image: debian}}
  held: {server: "007"}

a member has no external id:
  resources:
    pool:
      type: OS::Heat::AutoScalingGroup
      properties: {min_size: 1, max_size: 1, resource: {<<: *small, external_id: ignored}}
  held: {pool-0: small}

a function that is passed to a member as data:
  parameters:
    later: {type: json, default: {flavor: {list_join: ["", [sm, all]]}}}
  resources:
    direct:
      type: OS::Heat::AutoScalingGroup
      properties:
        min_size: 1
        max_size: 1
        resource: {type: OS::Nova::Server, properties: {flavor: {get_param: [later, flavor]}, image: debian}}
    nested:
      type: OS::Heat::ResourceGroup
      properties: {resource_def: {type: node.yaml, properties: {given: {get_param: later}}}}
  files:
    node.yaml:
      heat_template_version: rocky
      parameters: {given: {type: json}}
      resources:
        server: {type: OS::Nova::Server, properties: {flavor: {get_param: [given, flavor]}, image: debian}}
  not_held: {direct: [1, again], nested.server: [1, again]}
