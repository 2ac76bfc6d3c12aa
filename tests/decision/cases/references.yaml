# Hints that name servers or domains. $a stands for the id of the server a.

same_as joins the rack of any server that it names:
  policy: null
  servers: &two {a: {host: r2-h1}, b: {host: r4-h1}}
  steps:
    - {boot: "rack:same_as=$a", count: 3, within: [r2]}
    - {only: [r1, r4]}
    - {boot: "rack:same_as=$a,$b", within: [r4]}

different_from avoids the racks of all the servers that it names:
  policy: null
  servers: *two
  steps:
    - {boot: "rack:different_from=$a,$b", count: 8, within: [r1, r3]}
    - {only: [r2, r4]}
    - {boot: "rack:different_from=$a,$b", refused: "holistic:rack:different_from"}

same_rack and different_rack are aliases:
  policy: null
  servers: *two
  only: [r2, r3, r4]
  steps:
    - {boot: "", nova_hints: {same_rack: $b}, count: 2, within: [r4]}
    - {boot: "", nova_hints: {different_rack: [$a, $b]}, count: 4, within: [r3]}

another project's server is reported like one that does not exist:
  policy: null
  servers: {theirs: {host: r1-h1, project: other}}
  steps:
    - {boot: "rack:same_as=$theirs", refused: &none ", which is no server of yours."}
    - {boot: "rack:same_as=$missing", refused: *none}

a target without a host is refused:
  policy: null
  servers: *two
  steps:
    - {shelve: a}
    - {boot: "rack:different_from=$a", refused: has no host}

in names racks, whatever the case:
  policy: null
  steps:
    - {boot: "rack:in=r3", count: 2, within: [r3]}
    - {boot: "rack:in=R2,r4", count: 6, within: [r2, r4]}
    - {boot: "host:in=R4-H2", hosts: [r4-h2]}
    - {boot: "rack:in=nowhere", refused: no rack is named 'nowhere'}

a flavor may name a rack:
  policy: null
  steps:
    - {boot: "", flavor: "rack:in=r3", within: [r3]}

same_host joins the host of any server that it names, in any project:
  policy: null
  servers: {a: {host: r2-h2, project: other}, b: {host: r4-h1, vcpus: 16}}
  steps:
    - {boot: "", nova_hints: {same_host: [$a, $b]}, count: 2, hosts: [r2-h2, r2-h2]}

same_host fails if no server that it names has a host:
  policy: null
  steps:
    - {boot: "", nova_hints: {same_host: $missing}, refused: &no_room There are not enough hosts available.}

different_host binds a move:
  policy: null
  only: [r1]
  used: {r1-h3: 8}
  servers: {a: {host: r1-h2}, b: {host: r1-h1, nova_hints: {different_host: $a}}}
  steps:
    - {move: b, to: r1-h2, refused: *no_room}
    - {move: b, hosts: [r1-h3]}

different_host binds only the server that has the hint:
  policy: null
  servers: {a: {host: r1-h2}, b: {host: r1-h1, nova_hints: {different_host: $a}}}
  steps:
    - {move: a, to: r1-h1, hosts: [r1-h1]}

same_host holds a server to a dead host until its target has left:
  policy: null
  servers: {a: {host: r1-h1}, b: {host: r1-h1, nova_hints: {same_host: $a}}}
  steps:
    - {fail: [r1-h1]}
    - {evacuate: b, refused: *no_room}
    - {evacuate: a, to: r3-h2}
    - {evacuate: b, hosts: [r3-h2]}

different_from binds both servers:
  policy: null
  servers: &apart {old: {host: r1-h1}, new: {host: r2-h1, hints: "rack:different_from=$old"}}
  steps:
    - {move: new, to: r1-h2, refused: "holistic:rack:different_from"}
    - {move: old, to: r2-h2, refused: &theirs "another server's holistic:rack:different_from"}
    - {only: [r2, r3]}
    - {move: old, within: [r3]}
    - {delete: new}
    - {move: old, to: r2-h2}

different_from binds the evacuation of the server that it names:
  policy: null
  only: [r1, r2]
  servers: *apart
  steps:
    - {fail: [r1]}
    - {evacuate: old, refused: *theirs}

that can be relaxed too:
  policy: null
  scheduler: {relax_rules_on_evacuate: true}
  only: [r1, r2]
  servers: *apart
  steps:
    - {fail: [r1]}
    - {evacuate: old, relaxed: [*theirs]}

a server that is down still binds, since it may be evacuated within its rack:
  policy: null
  servers:
    old: {host: r1-h1}
    down: {host: r2-h1, hints: "rack:different_from=$old"}
    shelved: {host: r3-h1, hints: "rack:different_from=$old"}
  steps:
    - {fail: [r2-h1]}
    - {shelve: shelved}
    - {move: old, to: r3-h1}
    - {move: old, to: r2-h2, refused: *theirs}
    - {fail: [r3-h1]}
    - {evacuate: down, to: r3-h2, refused: "holistic:rack:different_from"}

each server that names one binds it at its own level:
  policy: null
  servers:
    old: {host: r1-h1}
    a: {host: r2-h1, hints: "zone:different_from=$old"}
    b: {host: r3-h1, hints: "host:different_from=$old"}
  steps:
    - {move: old, to: r4-h1, refused: "holistic:zone:different_from"}
    - {move: old, to: r3-h1, refused: "holistic:host:different_from"}
    - {move: old, to: r3-h2}

another project's hint, and same_as, do not bind the server that they name:
  policy: null
  servers:
    old: {host: r1-h1}
    near: {host: r1-h2, hints: "rack:same_as=$old"}
    theirs: {host: r2-h1, project: other, hints: "rack:different_from=$old"}
  steps:
    - {move: old, to: r2-h2}
