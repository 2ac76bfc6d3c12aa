# Migrations and evacuations keep to the rules.

a move passes over better hosts to keep a rule:
  only: &only [r1-h1, r2, r3-h1]
  used: &used {r3-h1: 8}
  servers: &pair {a: {host: r1-h1, hints: rack=anti-affinity}, b: {host: r2-h1}}
  steps:
    - {move: a, hosts: [r3-h1]}
    - {boot: "", hosts: [r1-h1]}

a requested host obeys the rules:
  servers: *pair
  steps:
    - {move: a, to: r2-h2, refused: "holistic:rack=anti-affinity"}
    - {move: a, to: r4-h2, hosts: [r4-h2]}

a move never ends on its own host:
  only: [r1-h1]
  servers: *pair
  steps:
    - {move: a, refused: There are not enough hosts available.}

a requested host must be in service and have room:
  only: [r1-h1, r3-h1]
  used: {r3-h1: 16}
  servers: *pair
  steps:
    - {move: a, to: r4-h1, refused: There are not enough hosts available.}
    - {move: a, to: r3-h1, refused: There are not enough hosts available.}

an evacuation keeps the rules:
  only: *only
  used: *used
  servers: *pair
  steps:
    - {fail: [r1-h1]}
    - {evacuate: a, hosts: [r3-h1]}

a broken rule gets no worse, and does not block a move within the rack:
  servers: {a: {host: r1-h1, hints: rack=anti-affinity}, b: {host: r1-h1}}
  steps:
    - {boot: "", count: 3, shape: [2, 1, 1, 1]}
    - {move: a, within: [r1-h2, r1-h3]}

a server may move within a rack that is over its share:
  only: [r1, r2-h1]
  used: {r2-h1: 15}
  servers: {a: {host: r1-h1, hints: rack=spread}, b: {host: r1-h2}, c: {host: r1-h2}, d: {host: r2-h1}}
  steps:
    - {fail: [r1-h1]}
    - {evacuate: a, within: [r1]}

a move follows same_as until its target is gone:
  policy: null
  servers: {a: {host: r2-h1}, b: {host: r2-h2, hints: "rack:same_as=$a"}}
  steps:
    - {move: b, within: [r2-h1, r2-h3]}
    - {only: [r1]}
    - {move: b, refused: "holistic:rack:same_as"}
    - {delete: a}
    - {move: b, within: [r1]}

a target on a dead host holds no server back:
  policy: null
  servers: {a: {host: r2-h1}, b: {host: r2-h2, hints: "rack:same_as=$a"}}
  steps:
    - {fail: [r2]}
    - {evacuate: b}

a move ignores in and size:
  only: [r1-h1]
  servers: {a: {host: r2-h1, vcpus: 16, hints: "rack:in=r2 size=3"}}
  steps:
    - {move: a, hosts: [r1-h1]}

a move skips stored hints that are no longer valid:
  policy: null
  only: [r1]
  servers: {a: {host: r2-h1, hints: rack=affinity row=spread}}
  steps:
    - {move: a, within: [r1]}

a move stays in its pinned zone:
  only: [r1-h1, r2, r3-h1]
  used: *used
  servers: {a: {host: r1-h1, zone: az1}}
  steps:
    - {move: a, hosts: [r3-h1]}

no member of an affinity pair can be evacuated:
  policy: affinity
  servers: {a: {host: r1-h1}, b: {host: r1-h1}}
  steps:
    - {fail: [r1-h1]}
    - {evacuate: a, refused: the group's affinity policy}
    - {evacuate: b, refused: the group's affinity policy}

the only member of an affinity group can be evacuated:
  policy: affinity
  servers: {a: {host: r1-h1}}
  steps:
    - {fail: [r1-h1]}
    - {evacuate: a}
