# Where a group's rules come from, and hints that cannot stand.

a rule is inherited, and lapses with the last member that states it:
  only: [r1, r2]
  servers: {a: {host: r1-h1, hints: rack=anti-affinity}}
  steps:
    - {boot: "", within: [r2]}
    - {shelve: a}
    - {boot: "", count: 2, refused: "holistic:rack=anti-affinity"}
    - {delete: a}
    - {boot: "", count: 2}

a hint that differs from the group's is refused:
  servers: {a: {host: r3-h1, hints: rack=affinity}}
  steps:
    - {boot: rack=spread, refused: "holistic:rack=spread differs from the group's holistic:rack=affinity."}
    - {boot: "", count: 2, within: [r3]}

a boot that fails states no rule for the rest of its batch:
  only: [r1]
  steps:
    - batch:
        - {boot: rack=anti-affinity, count: 2, refused: "holistic:rack=anti-affinity"}
        - {boot: "", count: 2, within: [r1]}

of two rules that clash in a batch, the older wins:
  steps:
    - batch:
        - {boot: rack=affinity, count: 2, shape: [2]}
        - {boot: rack=spread, refused: differs from the group's}

a flavor's rule binds the whole group:
  steps:
    - {boot: "", flavor: rack=affinity}
    - {boot: "", count: 3, shape: [4]}

a flavor's rule is ignored without a group:
  steps:
    - {boot: "", flavor: rack=anti-affinity, group: null, count: 5}

a default rule serves a client that sends only a group:
  policy: anti-affinity
  scheduler: &default {default_rules: ["anti-affinity: rack:max_servers=1"]}
  steps:
    - {boot: "", count: 5, refused: "Cannot satisfy holistic:rack:max_servers (this cloud's default)."}
    - {boot: "", count: 4, shape: [1, 1, 1, 1]}

none cancels a default rule:
  policy: anti-affinity
  scheduler: *default
  steps:
    - {boot: rack=none, count: 5}

a default rule is only for groups with its policy:
  scheduler: *default
  steps:
    - {boot: "", count: 5}

case, spaces and separators are forgiven:
  steps:
    - boot: ""
      nova_hints: {"Holistic:RACK ": " Soft_Affinity", "holistic:rack:Max-Servers": " 2"}
      count: 4
      shape: [2, 2]

a group's rule needs a group:
  steps:
    - {boot: rack=spread, group: null, refused: &needs needs a server group. Add the hint group=UUID.}
    - {boot: "rack:max_servers=2", group: null, refused: *needs}
    - {boot: size=3, group: null, refused: *needs}

bad hints harm neither their batch nor later boots:
  # If zone=affinity counted, only two racks would be open.
  servers: {a: {host: r1-h1, hints: rack=spread}}
  steps:
    - batch:
        - {boot: zone=affinity rak=spread, refused: "Unknown key 'holistic:rak'. Did you mean holistic:rack?"}
        - {boot: zone=affinity rack=sprad, refused: "Unknown value 'sprad' for holistic:rack. Did you mean spread?"}
        - {boot: "zone=affinity rack:max_domains=1", refused: "contradiction between holistic:rack:max_domains=1 and"}
        - {boot: "zone=affinity rack:max_servers=0", refused: "a whole number from 1 to 100000, not '0'"}
        - {boot: "zone=affinity rack:min_domains=-2", refused: "a whole number from 1 to 100000, not '-2'"}
        - {boot: zone=affinity size=1000000000000000000000000, refused: a whole number from 1 to 100000}
        - {boot: "zone=affinity rack:same_as=web-1", refused: "takes server UUIDs, not 'web-1'"}
        - {boot: ""}
        - {boot: ""}
    - {boot: "", shape: [1, 1, 1, 1]}
