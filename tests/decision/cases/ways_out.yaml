# Leaving a domain that is out of service, and relaxed rules.

an affinity group leaves its rack only when it must, and together:
  policy: soft-affinity
  # Of the hosts in other racks, r2-h1 weighs best, but has no room for all three.
  only: [r1-h1, r1-h2, r2-h1, r3-h1, r3-h2]
  used: {r1-h2: 12, r2-h1: 6, r3-h1: 8, r3-h2: 8}
  servers:
    a: {host: r1-h1, vcpus: 4, hints: rack=affinity}
    b: {host: r1-h1, vcpus: 4}
    c: {host: r1-h1, vcpus: 4}
  steps:
    - {move: a, hosts: [r1-h2]}
    # Its own host is in service.
    - {move: b, refused: "holistic:rack=affinity"}
    - {only: [r1-h2, r2-h1, r3-h1, r3-h2]}
    # A member on a working host still holds the group in the rack.
    - {move: b, refused: "holistic:rack=affinity"}
    - {only: [r2-h1, r3-h1, r3-h2]}
    - {move: a, within: [r3]}
    - {move: b, within: [r3]}
    - {move: c, within: [r3]}

a requested host does not show that a rack is full:
  only: [r1-h2, r2-h1]
  servers: &together {a: {host: r1-h1, hints: rack=affinity}, b: {host: r1-h1}}
  steps:
    - {move: a, to: r2-h1, refused: "holistic:rack=affinity"}

a requested host may be outside a rack that is wholly out of service:
  servers: *together
  steps:
    - {fail: [r1]}
    - {evacuate: a, to: r2-h1}
    - {evacuate: b, to: r3-h1, refused: "holistic:rack=affinity"}
    - {evacuate: b, within: [r2]}

an evacuation that would break a rule is refused by default:
  only: &three [r1-h1, r2-h1, r3-h1]
  servers: &six
    a: {host: r3-h1, hints: "rack=spread rack:min_domains=3"}
    b: {host: r3-h1}
    c: {host: r1-h1}
    d: {host: r1-h1}
    e: {host: r2-h1}
    f: {host: r2-h1}
  steps:
    - {fail: [r3]}
    - {evacuate: a, refused: "holistic:rack=spread"}

relaxed evacuations stay as even as they can, and boots keep the rule:
  scheduler: &relaxed {relax_rules_on_evacuate: true}
  only: *three
  servers: *six
  steps:
    - {fail: [r3]}
    - {evacuate: a, relaxed: ["holistic:rack=spread"]}
    - {evacuate: b, relaxed: ["holistic:rack:min_domains=3"], shape: [3, 3]}
    - {boot: "", refused: "holistic:rack"}

relax_rules_on_evacuate does not relax a migration:
  scheduler: *relaxed
  only: [r1-h1, r2-h1]
  servers: *six
  steps:
    - {move: a, refused: "holistic:rack=spread"}

no rule is relaxed while a host keeps it:
  scheduler: *relaxed
  only: [r2, r3-h1]
  used: {r3-h1: 15}
  servers: {a: {host: r1-h1, hints: rack=anti-affinity}, b: {host: r2-h1}}
  steps:
    - {fail: [r1]}
    - {evacuate: a, hosts: [r3-h1]}

relaxing frees different_from but never Nova's policy:
  scheduler: *relaxed
  policy: anti-affinity
  only: [r1-h1, r2-h1]
  servers:
    a: {host: r1-h1}
    b: {host: r2-h1}
    c: {host: r2-h1, group: null, hints: "rack:different_from=$a"}
  steps:
    - {fail: [r2]}
    - {evacuate: c, hosts: [r1-h1], relaxed: ["holistic:rack:different_from"]}
    - {evacuate: b, refused: anti-affinity policy}

a relaxed group gives up a rule at boot, but only for the boot that needs it:
  scheduler: {relaxed_groups: [$g]}
  only: [r1-h1, r2-h1]
  steps:
    - batch:
        - {boot: rack=anti-affinity}
        - {boot: rack=anti-affinity}
        - {boot: rack=anti-affinity, relaxed: ["holistic:rack=anti-affinity"], shape: [2, 1]}

a rule that gathers is relaxed before one that separates:
  scheduler: {relaxed_groups: [$g]}
  only: [r1, r2]
  servers: {a: {host: r1-h1, hints: zone=affinity rack=anti-affinity}}
  steps:
    - {boot: "", within: [r2], relaxed: ["holistic:zone=affinity"]}

another group is not relaxed:
  scheduler: {relaxed_groups: [$another]}
  only: [r1]
  steps:
    - {boot: rack=anti-affinity, count: 2, refused: "holistic:rack=anti-affinity"}
