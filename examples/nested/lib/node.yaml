heat_template_version: 2021-04-16
description: One server, in another rack than the rest of its group

parameters:
  name: {type: string}
  group: {type: string}
  password: {type: string, hidden: true}
  flavor: {type: string, default: small}
  image: {type: string, default: blank}

resources:
  server:
    type: OS::Nova::Server
    properties:
      name: {get_param: name}
      flavor: {get_param: flavor}
      image: {get_param: image}
      networks: [{allocate_network: none}]
      scheduler_hints:
        group: {get_param: group}
        "holistic:rack": anti-affinity
      user_data_format: RAW
      user_data:
        str_replace:
          template: {get_file: setup.sh}
          params: {PASSWORD: {get_param: password}}
