# holistic:LEVEL=partition. A rack has three hosts of 16 VCPU.

named partitions share no rack, and each keeps to one while it can:
  steps:
    - {boot: rack=partition partition=a, count: 2}
    - {boot: partition=b, count: 2}
    - {boot: partition=a}
    - {boot: partition=c, layout: [a a a, b b, c]}

a partition takes a second rack when its first is full:
  policy: anti-affinity
  steps:
    - {boot: rack=partition partition=a, count: 4, domains: 2}
    - {boot: partition=b, count: 6, domains: 4}
    - {boot: partition=c, refused: "holistic:rack=partition"}
    - {boot: partition=a, count: 2, layout: [a a a, a a a, b b b, b b b]}

a name has one spelling:
  steps:
    - {boot: rack=partition partition=Zone_A}
    - {boot: partition=zone-a}
    - {boot: partition=01}
    - {boot: partition=1, layout: [1 1, zone-a zone-a]}

a rack is free again when its partition has left:
  only: [r1]
  servers: {a: {host: r1-h1, hints: rack=partition partition=a}}
  stored: rack=partition
  steps:
    - {boot: partition=b, refused: Try fewer partitions}
    - {delete: a}
    - {boot: partition=b}

a flavor may name the partition, and a hint beats it:
  stored: rack=partition
  steps:
    - {boot: "", flavor: partition=a, dealt: a}
    - {boot: partition=b, flavor: partition=a, layout: [a, b]}

members that name none are dealt to the smallest partition:
  steps:
    - {boot: rack=partition partitions=3, dealt: 1}
    - {boot: "", dealt: 2}
    - {boot: "", dealt: 3}
    - {boot: partition=1}
    - {boot: "", count: 2, layout: [1 1, 2 2, 3 3]}

a multi-create is dealt evenly:
  steps:
    - {boot: rack=partition partitions=3, count: 7, layout: [1 1 1, 2 2, 3 3]}

a multi-create is placed whole or not at all:
  only: [r1, r2]
  steps:
    - {boot: rack=partition partitions=3, count: 3, refused: "holistic:rack=partition"}
    - {boot: rack=partition partitions=2, count: 3, layout: [1 1, 2]}

named partitions count towards the number:
  stored: rack=partition partitions=2
  steps:
    - {boot: partition=a, count: 2}
    - {boot: "", count: 4, layout: [1 1 1, a a a]}

a deleted member's place is filled first, and the others keep theirs:
  stored: rack=partition partitions=2
  servers:
    a: {host: r1-h1, partition: "1"}
    b: {host: r2-h1, partition: "2"}
    c: {host: r2-h2, partition: "2"}
    d: {host: r1-h2, partition: "1"}
  steps:
    - {delete: b}
    - {boot: "", dealt: 2, within: [r2]}

a recorded partition beats the hint:
  stored: rack=partition
  servers: {a: {host: r1-h1, hints: partition=a, partition: b}}
  steps:
    - {boot: partition=b, within: [r1]}
    - {boot: partition=a, within: [r2, r3, r4]}

a batch of named boots is placed together:
  only: [r1-h1, r2-h1]
  used: {r2-h1: 12}
  stored: rack=partition
  steps:
    - batch:
        - {boot: partition=a, vcpus: 2, hosts: [r2-h1]}
        - {boot: partition=b, vcpus: 8, hosts: [r1-h1]}

a batch is dealt in order, and those that do not fit are refused:
  only: [r1, r2]
  stored: rack=partition partitions=3
  steps:
    - batch:
        - {boot: "", dealt: 1}
        - {boot: "", dealt: 2}
        - {boot: "", refused: "holistic:rack=partition"}

the member that states the rule need not be the first of its batch:
  steps:
    - batch:
        - {boot: partition=a}
        - {boot: rack=partition partition=b, layout: [a, b]}

a tie goes to the partition that has room, but a smaller one is not passed over:
  only: [r1-h1, r2-h1]
  used: {r1-h1: 15}
  stored: rack=partition partitions=2
  servers: {a: {host: r1-h1, partition: "1"}, b: {host: r2-h1, partition: "2"}}
  steps:
    - {boot: "", dealt: 2}
    - {boot: "", refused: "holistic:rack=partition"}
    - {boot: partition=2}

a multi-create finds the two of three tied partitions that have room:
  only: [r1-h1, r2-h1, r3-h1]
  used: {r2-h1: 15}
  stored: rack=partition partitions=3
  servers:
    a: {host: r1-h1, partition: "1"}
    b: {host: r2-h1, partition: "2"}
    c: {host: r3-h1, partition: "3"}
  steps:
    - {boot: "", count: 2, dealt: 1 3}

a multi-create finds tied partitions that are not next to each other:
  only: [r1-h1, r2-h1, r3-h1, r4-h1]
  used: {r2-h1: 15, r4-h1: 15}
  stored: rack=partition partitions=4
  servers:
    a: {host: r1-h1, partition: "1"}
    b: {host: r2-h1, partition: "2"}
    c: {host: r3-h1, partition: "3"}
    d: {host: r4-h1, partition: "4"}
  steps:
    - {boot: "", count: 2, dealt: 1 3}

existing members are dealt by where they are:
  servers: {a: {host: r1-h1}, b: {host: r2-h1}, c: {host: r1-h2}, d: {host: r2-h2}}
  steps:
    - {store: rack=partition partitions=2}
    - {boot: "", layout: [1 1 1, 2 2]}

existing members with no name and no number are a partition of their own:
  only: [r1, r2]
  servers: {a: {host: r1-h1}, b: {host: r1-h2}}
  steps:
    - {store: rack=partition}
    - {boot: partition=x, count: 3, within: [r2]}
    - {move: a, to: r2-h1, refused: "holistic:rack=partition"}

a move keeps out of other partitions' racks, and prefers its own:
  stored: rack=partition
  servers: &two
    a: {host: r1-h1, hints: partition=a}
    a2: {host: r3-h1, hints: partition=a}
    b: {host: r2-h1, hints: partition=b}
  steps:
    - {move: a, to: r2-h2, refused: "holistic:rack=partition"}
    - {only: [r2, r3, r4]}
    - {move: a, within: [r3]}
    - {move: a, to: r4-h1, dealt: a}

a member of a mixed rack may join its own partition, and no other:
  stored: rack=partition
  servers:
    a: {host: r1-h1, hints: partition=a}
    b: {host: r1-h2, hints: partition=b}
    a2: {host: r2-h1, hints: partition=a}
    b2: {host: r2-h2, hints: partition=b}
    b3: {host: r3-h1, hints: partition=b}
  steps:
    - {move: a, to: r3-h2, refused: "holistic:rack=partition"}
    - {move: b3, to: r1-h3, refused: "holistic:rack=partition"}
    - {boot: partition=a, within: [r4]}
    - {move: a, to: r2-h3}
    - {move: b2, to: r1-h1, layout: [a, a a, b, b b]}

a move out of a mixed rack repairs it:
  stored: rack=partition
  servers: {a: {host: r1-h1, hints: partition=a}, b: {host: r1-h2, hints: partition=b}}
  steps:
    - {move: a, layout: [a, b]}

an evacuation keeps the rule:
  stored: rack=partition
  only: [r1, r2, r3]
  servers: *two
  steps:
    - {fail: [r2]}
    - {evacuate: b, refused: "holistic:rack=partition"}
    - {only: [r1, r2, r3, r4]}
    - {evacuate: b, within: [r4], dealt: b}

an evacuation may relax the rule, and the server keeps its partition:
  scheduler: {relax_rules_on_evacuate: true}
  stored: rack=partition
  only: [r1, r2, r3]
  servers: *two
  steps:
    - {fail: [r2]}
    - {evacuate: b, relaxed: ["holistic:rack=partition"], layout: [a, a b]}
    - {boot: partition=b, refused: "holistic:rack=partition"}

partitions of hosts:
  only: [r1]
  steps:
    - {boot: host=partition partitions=3, count: 6, level: host, layout: [1 1, 2 2, 3 3]}
    - {boot: partition=x, refused: "holistic:host=partition"}

partitions of zones:
  steps:
    - {boot: zone=partition partitions=2, count: 4, level: zone, layout: [1 1, 2 2]}
    - {boot: partition=x, refused: "holistic:zone=partition"}

partitions of a level that crosses racks use no unlabelled host:
  labels: &power {power: {p1: [r1-h1, r2-h1], p2: [r1-h2, r2-h2]}}
  steps:
    - {boot: power=partition partitions=2, count: 4, level: power, layout: [1 1, 2 2]}
    - {boot: partition=x, refused: "holistic:power=partition"}

partitions at two levels at once:
  labels: *power
  steps:
    - {boot: "power=partition rack=partition partition=a", nova_hints: {"holistic:host:in": r1-h1}}
    - {boot: partition=b, count: 3, within: [r2-h2]}

partitions with another rule at the level:
  steps:
    - {boot: "rack=partition partitions=2 rack:max_servers=2", count: 8, layout: [1 1, 1 1, 2 2, 2 2]}

size leaves the large racks for partitions that must fit whole:
  only: [r1-h1, r2, r3]
  policy: anti-affinity
  used: {r2: 8, r3: 8}
  steps:
    - {boot: rack=partition partitions=2 size=6, within: [r2, r3]}
    - {boot: "", count: 5, layout: [1 1 1, 2 2 2]}

size refuses the first member if the partitions cannot all have a rack:
  only: [r1, r2]
  steps:
    - {boot: rack=partition partitions=3 size=3, refused: "holistic:"}
    - {boot: rack=partition partitions=3 size=2}

a boot with no name and no number is refused:
  steps:
    - {boot: rack=partition, refused: &neither "Add the hint holistic:partition=NAME, or holistic:partitions=N"}
    - {store: rack=partition}
    - {boot: "", refused: *neither}

a name or a number with no rule is refused:
  steps:
    - {boot: partition=a, refused: "holistic:partition needs a rule such as holistic:rack=partition."}
    - {boot: partitions=2, refused: "holistic:partitions needs a rule such as"}
    - {boot: "", flavor: partition=a}

a name whose rule a stored rule has replaced is not refused:
  stored: rack=affinity
  steps:
    - {boot: rack=partition partition=a}
    - {boot: partition=b, domains: 1}

a partition needs a group:
  policy: null
  steps:
    - {boot: partition=a, refused: "holistic:partition needs a server group."}

bad names and numbers are refused:
  stored: rack=partition
  steps:
    - {boot: partition=a/b, refused: &name "takes up to 63 letters, digits, dots and hyphens"}
    - {boot: partition=-a, refused: *name}
    - {boot: partition=é, refused: *name}
    - {boot: partition=aaaaaaaaaabbbbbbbbbbccccccccccddddddddddeeeeeeeeeeffffffffffgggg, refused: *name}
    - {boot: "", nova_hints: {"holistic:partition": [a, b]}, refused: contradictory values}
    - {boot: partitions=0, refused: &number takes a whole number from 1 to 32}
    - {boot: partitions=33, refused: *number}
    - {boot: partitions=two, refused: *number}

another number than the group's is refused:
  steps:
    - {boot: rack=partition partitions=2}
    - {boot: partitions=3, refused: "differs from the group's holistic:partitions=2"}

partitions contradict too few domains:
  steps:
    - {boot: "rack=partition partitions=3 rack:max_domains=2", refused: contradiction}
    - {boot: "rack=partition partition=a host=affinity", refused: contradiction}
