# Rules that are stored for the group, and not stated by a member.

a stored rule binds a boot that has no hint:
  stored: rack=anti-affinity
  steps:
    - {boot: "", count: 4, shape: [1, 1, 1, 1]}
    - {boot: "", refused: "holistic:rack=anti-affinity"}

a stored rule binds the members that are there already:
  servers: {a: {host: r1-h1}, b: {host: r2-h1}}
  steps:
    - {store: rack=anti-affinity}
    - {move: a, to: r2-h2, refused: "holistic:rack=anti-affinity"}
    - {store: ""}
    - {move: a, to: r2-h2}

a stored rule outlives the members:
  stored: rack=affinity
  servers: {a: {host: r1-h1}}
  steps:
    - {delete: a}
    - {boot: "", count: 6, domains: 1}

a stored rule beats an old member's hint, which holds again once it is unset:
  servers: {a: {host: r1-h1, hints: rack=affinity}}
  steps:
    - {store: rack=anti-affinity}
    - {boot: "", within: [r2, r3, r4]}
    - {store: ""}
    - {only: [r3, r4]}
    - {boot: "", count: 3, refused: "holistic:rack=affinity"}

a stored rule beats a flavor and a default:
  scheduler: {default_rules: ["soft-anti-affinity: rack=anti-affinity"]}
  stored: rack=affinity
  steps:
    - {boot: "", flavor: rack=spread, count: 5, domains: 1}

a member whose old hint differs is not refused:
  stored: rack=anti-affinity
  servers: {a: {host: r1-h1, hints: rack=affinity}}
  steps:
    - {boot: rack=affinity, shape: [1, 1]}
    - {boot: rack=spread, shape: [1, 1, 1]}

a stored rule wins for its own key only:
  stored: "rack:max_servers=3"
  servers: {a: {host: r1-h1, hints: "rack:max_servers=1 rack:max_domains=2"}}
  steps:
    - {boot: "", count: 5, shape: [3, 3]}
    - {boot: "", refused: "holistic:rack:max_"}
    - {boot: "rack:max_domains=3", refused: differs from the group's}

a hint that contradicts a stored rule is dropped:
  stored: "rack:min_domains=3"
  servers: {a: {host: r1-h1, hints: rack=affinity}}
  steps:
    - {boot: rack=affinity, count: 2, domains: 3}

a hint at another level that contradicts a stored rule is dropped:
  stored: rack=anti-affinity
  steps:
    - {boot: host=affinity, count: 3, shape: [1, 1, 1]}

a stored none cancels the level's hints, and no other level's:
  stored: rack=none
  only: [r1]
  servers: {a: {host: r1-h1, hints: "rack=anti-affinity rack:max_servers=1 host=anti-affinity"}}
  steps:
    - {boot: "", count: 2, shape: [3]}
    - {boot: "", refused: "holistic:host=anti-affinity"}

a hint of none does not cancel a stored rule:
  stored: "rack:max_servers=1"
  only: [r1]
  steps:
    - {boot: rack=none}
    - {boot: rack=none, refused: "holistic:rack:max_servers=1"}

a stored in binds boots, and its names are secret:
  stored: "rack:in=r2,r3"
  steps:
    - {boot: "", count: 9, within: [r2, r3]}
    - {only: [r1, r4]}
    - {boot: "", refused: "holistic:rack:in"}

a stored in beats a boot's own:
  stored: "rack:in=r2"
  steps:
    - {boot: "rack:in=r4", within: [r2]}
    - {boot: "", flavor: "rack:in=r1", within: [r2]}
    - {boot: "host:in=r2-h3,r4-h1", hosts: [r2-h3]}

a stored in binds moves, but a member outside may move within its rack:
  stored: "rack:in=r2"
  servers: {a: {host: r1-h1}}
  steps:
    - {move: a, to: r3-h1, refused: "holistic:rack:in"}
    - {move: a, to: r1-h2}
    - {move: a, within: [r2]}
    - {move: a, to: r1-h1, refused: "holistic:rack:in"}

a stored in holds an evacuation:
  stored: "rack:in=r2"
  servers: &inside {a: {host: r2-h1}}
  steps:
    - {fail: [r2]}
    - {evacuate: a, refused: "holistic:rack:in"}

a stored rule is relaxed as a hint is:
  scheduler: {relax_rules_on_evacuate: true}
  stored: "rack:in=r2"
  servers: *inside
  steps:
    - {fail: [r2]}
    - {evacuate: a, relaxed: ["holistic:rack:in"]}

a stored key of a level that is gone is skipped:
  stored: "row=affinity rack=anti-affinity"
  steps:
    - {boot: "", count: 3, shape: [1, 1, 1]}
