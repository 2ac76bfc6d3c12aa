# The operator's options and plugins.

a project keeps to its racks:
  policy: null
  scheduler: {max_racks_per_project: 2}
  steps:
    - {boot: "", count: 6, vcpus: 16, domains: 2}
    - {boot: "", refused: rack limit per project}
    - {boot: "", project: other}

a project's limit binds moves:
  policy: null
  scheduler: {max_racks_per_project: 1}
  servers: {a: {host: r2-h1}, b: {host: r2-h1}}
  steps:
    - {move: a, to: r1-h1, refused: rack limit per project}
    - {move: a, within: [r2]}

servers go near the rest of their project:
  policy: null
  scheduler: {costs: [weighers, project_closeness], cost_multipliers: {project_closeness: 20}}
  servers: {a: {host: r3-h1}}
  steps:
    - {boot: "", count: 4, within: [r3]}
    - {boot: "", project: other, hosts: [r1-h1]}

an aggregate tightens the allocation ratio:
  policy: null
  only: [r1-h1]
  properties: {r1-h1: {cpu_allocation_ratio: "0.5"}}
  steps:
    - {boot: "", count: 3, vcpus: 4, refused: There are not enough hosts available.}
    - {boot: "", count: 2, vcpus: 4}
    - {boot: "", refused: There are not enough hosts available.}

a third party's constraint changes a placement:
  policy: null
  scheduler: {constraints: [no_maintenance]}
  only: [r1-h1, r2-h1]
  used: {r2-h1: 12}
  properties: {r1-h1: {maintenance: planned}}
  steps:
    - {boot: "", hosts: [r2-h1]}
    - {boot: "", count: 2, hosts: [r2-h1, r2-h1]}
    - {boot: "", vcpus: 8, refused: this cloud's maintenance plan}

a third party's cost changes a placement:
  policy: null
  scheduler: {costs: [wishes, weighers, electricity], cost_multipliers: {electricity: 10}}
  used: {r3-h2: 8}
  properties: {r3-h2: {tariff: cheap}}
  steps:
    - {boot: "", hosts: [r3-h2]}
    - {boot: "", count: 3, hosts: [r3-h2, r3-h2, r3-h2]}
