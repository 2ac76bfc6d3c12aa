# A group that must stay in the domains that it opens starts where it can grow.
# The weighers like r1-h1 best, but r1 has room for 4 servers of 4 VCPUs, and r2 for 9.

a group starts in a rack where it can grow: &uneven
  only: [r1, r2]
  used: {r1-h2: 16, r1-h3: 16, r2: 4}
  steps:
    - {boot: rack=affinity, vcpus: 4, within: [r2]}
    - {boot: "", vcpus: 4, count: 8, shape: [9]}

so does a group whose rule is stored:
  <<: *uneven
  stored: zone=affinity
  steps:
    - {boot: "", vcpus: 4, within: [r2]}

a further rack is not one with little room:
  only: [r1, r2, r3]
  used: {r1-h2: 16, r1-h3: 16, r2: 4, r3: 16}
  servers: {a: {host: r3-h1, hints: "rack:max_domains=2"}}
  steps:
    - {boot: "", vcpus: 4, within: [r2]}

a rack that the group has already needs no room to grow:
  <<: *uneven
  servers: {a: {host: r1-h2, hints: "rack:max_domains=2"}}
  steps:
    - {boot: "", vcpus: 4, hosts: [r1-h1]}

the weighers choose among racks that have nearly the most room:
  only: [r1, r2]
  used: {r1-h2: 8, r1-h3: 12, r2: 4}
  steps:
    - {boot: rack=affinity, vcpus: 4, hosts: [r1-h1]}

under anti-affinity only the number of hosts is room:
  policy: anti-affinity
  only: [r1, r2]
  used: {r1-h3: 16, r2: 12}
  steps:
    - {boot: rack=affinity, vcpus: 4, within: [r2]}

a rack's room counts only up to its max_servers:
  <<: *uneven
  steps:
    - {boot: "rack=affinity rack:max_servers=4", vcpus: 4, hosts: [r1-h1]}

the narrowest level decides:
  only: [r1, r2, r3]
  used: {r1-h2: 16, r1-h3: 16, r2: 4, r3-h1: 4, r3-h2: 8, r3-h3: 16}
  steps:
    - {boot: zone=affinity rack=affinity, vcpus: 4, within: [r2]}

a wish outranks room to grow:
  <<: *uneven
  policy: soft-affinity
  steps:
    - {boot: rack=affinity, vcpus: 4, count: 4, hosts: [r1-h1, r1-h1, r1-h1, r1-h1]}

a rack with little room is used if no other will do:
  <<: *uneven
  steps:
    - {boot: "rack=affinity rack:in=r1", vcpus: 4, hosts: [r1-h1]}

a group of known size needs no more room:
  <<: *uneven
  steps:
    - {boot: rack=affinity size=1, vcpus: 4, hosts: [r1-h1]}

a group on one host has no use for a rack's room:
  <<: *uneven
  policy: affinity
  steps:
    - {boot: rack=affinity, vcpus: 4, hosts: [r1-h1]}

a wish for one rack asks for no room to grow:
  <<: *uneven
  steps:
    - {boot: rack=soft-affinity, vcpus: 4, hosts: [r1-h1]}

a move asks for no room to grow:
  <<: *uneven
  servers: {a: {host: r3-h1, vcpus: 4, hints: rack=affinity}}
  steps:
    - {move: a, hosts: [r1-h1]}

an operator who packs keeps the emptier rack free:
  scheduler: {costs: [wishes, packing]}
  only: [r1, r2]
  used: {r1: 12}
  steps:
    - {boot: rack=affinity, vcpus: 4, within: [r1]}
