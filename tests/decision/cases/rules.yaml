# Each rule of a group, at boot. tests/decision/test_cases.py explains the keys.

affinity keeps all members in one rack:
  steps:
    - {boot: rack=affinity, count: 4, vcpus: 8, shape: [4]}
    - {boot: "", count: 2, vcpus: 8, shape: [6]}
    - boot: ""
      vcpus: 8
      refused: Cannot satisfy holistic:rack=affinity. Try fewer or smaller servers, or soft-affinity.

anti-affinity gives each member its own rack:
  policy: soft-affinity
  steps:
    - {boot: rack=anti-affinity, count: 4, shape: [1, 1, 1, 1]}
    - {boot: "", refused: "holistic:rack=anti-affinity"}

spread is as even as it can be:
  policy: soft-affinity
  steps:
    - {boot: rack=spread, count: 6, shape: [2, 2, 1, 1]}

spread passes over a full rack:
  only: [r1, r2, r3]
  used: {r3: 16}
  steps:
    - {boot: rack=spread, count: 9, shape: [5, 4], within: [r1, r2]}

spread caps the roomy rack:
  only: [r1, r2-h1]
  steps:
    - {boot: rack=spread, count: 4, vcpus: 16, refused: "Cannot satisfy holistic:rack=spread."}
    - {boot: rack=spread, count: 3, vcpus: 16, shape: [2, 1]}

spread is refused in one rack:
  only: [r1]
  steps:
    - {boot: rack=spread, count: 4, refused: "holistic:rack=spread"}

soft-affinity keeps to one rack if that has room:
  steps:
    - {boot: rack=soft-affinity, count: 3, shape: [3]}

soft-affinity opens a second rack rather than refuse:
  steps:
    - {boot: rack=soft-affinity, count: 4, vcpus: 16, domains: 2}

soft-anti-affinity is even but never refuses:
  policy: soft-affinity
  steps:
    - {boot: rack=soft-anti-affinity, count: 4, shape: [1, 1, 1, 1]}
    - {only: [r1]}
    - {boot: "", count: 2, shape: [3, 1, 1, 1]}

soft-spread is another name for soft-anti-affinity:
  policy: soft-affinity
  steps:
    - {boot: rack=soft-spread, count: 4, shape: [1, 1, 1, 1]}
    - {only: [r1]}
    - {boot: "", count: 2, shape: [3, 1, 1, 1]}

none cancels a flavor's rule:
  steps:
    - {boot: "", flavor: "rack=anti-affinity rack:max_servers=1", count: 5, refused: (from a flavor)}
    - {boot: rack=none, flavor: "rack=anti-affinity rack:max_servers=1", count: 5}

max_servers is hard even beside a soft rule:
  steps:
    - {boot: "rack=soft-affinity rack:max_servers=2", count: 5, shape: [2, 2, 1]}
    - {boot: "", count: 4, refused: "holistic:rack:max_servers=2"}

min_domains opens racks first:
  policy: soft-affinity
  only: [r1, r2]
  steps:
    - {boot: "rack:min_domains=3", count: 2, shape: [1, 1]}
    - {boot: "", refused: "holistic:rack:min_domains=3"}
    - {only: [r1, r2, r3, r4]}
    - {boot: "", count: 3, domains: 3}

max_domains confines soft-spread:
  steps:
    - {boot: "rack=soft-spread rack:max_domains=2", count: 6, shape: [3, 3]}

all three numbers give Hadoop's two plus one:
  policy: anti-affinity
  steps:
    - {boot: "rack:max_servers=2 rack:min_domains=2 rack:max_domains=2", count: 3, shape: [2, 1]}

size boots only where the whole group fits, and is not inherited:
  # The emptiest host, which the weighers like best, is alone in its rack.
  only: [r1-h1, r2]
  used: {r2: 4}
  steps:
    - {boot: rack=affinity size=3, vcpus: 8, within: [r2]}
    - {boot: size=4, vcpus: 8, refused: "holistic:size"}
    - {boot: "", count: 2, vcpus: 8, within: [r2]}

size has a limit:
  steps:
    - {boot: size=1001, refused: "holistic:size is above this cloud's limit. Try a smaller size."}

zone and host are levels too:
  policy: soft-affinity
  steps:
    - {boot: "zone=spread host:max_servers=2", count: 8, level: zone, shape: [4, 4]}
    - {boot: "", count: 2, level: host, domains: 6}

a pinned zone is never overridden, and the fault names it:
  steps:
    - {boot: rack=anti-affinity, count: 2, zone: az1, within: [r1, r3]}
    - {boot: "", zone: az1, refused: availability zone that the server is pinned to}

levels need not nest:
  labels: {power: {a: [r1-h1, r2-h1], b: [r1-h2, r3-h1]}}
  steps:
    - {boot: power=anti-affinity rack=affinity, count: 2, hosts: [r1-h1, r1-h2]}

different_failure_domain is an alias:
  labels: {failure_domain: {a: [r1-h1, r1-h2], b: [r4-h3]}}
  steps:
    - {boot: "", nova_hints: {different_failure_domain: "True"}, count: 2, shape: [1, 1]}
    - {boot: "", refused: "holistic:failure_domain=anti-affinity"}

a hard rule refuses an unlabelled host:
  labels: {power: {a: [r2-h1]}}
  used: {r2-h1: 16}
  steps:
    - {boot: "power:max_servers=9", refused: "holistic:power:max_servers=9"}

a soft rule takes an unlabelled host only as a last resort:
  labels: {power: {a: [r2-h1]}}
  only: [r1-h1, r2-h1]
  used: {r2-h1: 14}
  steps:
    - {boot: power=soft-spread, count: 2, hosts: [r2-h1, r2-h1]}
    - {boot: "", hosts: [r1-h1]}

a plain lack of room has Nova's own text:
  only: [r1-h1, r2-h1]
  steps:
    - {boot: rack=spread, count: 3, vcpus: 16, refused: There are not enough hosts available.}

the anti-affinity policy is named when it is the cause:
  policy: anti-affinity
  max_server_per_host: 2
  only: [r1]
  steps:
    - {boot: "", count: 6, level: host, shape: [2, 2, 2]}
    - {boot: "", refused: the group's anti-affinity policy}

the affinity policy finds a host with room for all:
  policy: affinity
  # Packing prefers r1-h1, which has room for only two of the three.
  scheduler: {costs: [packing]}
  only: [r1-h1, r2-h1]
  used: {r1-h1: 8, r2-h1: 1}
  steps:
    - {boot: "", count: 3, vcpus: 4, within: [r2-h1]}
    - {boot: "", vcpus: 4, refused: the group's affinity policy}
