# A cloud file, for `nova-holistic audit --cloud` and `nova-holistic simulate`.
hosts:
  - name: h1
    topology: {zone: az1, rack: r1}
    resources: {VCPU: 32, MEMORY_MB: 131072, DISK_GB: 1000}
    allocation_ratios: {VCPU: 4.0}        # 1.0 where absent
  - name: h2
    topology: {zone: az1, rack: r1}
    resources: {VCPU: 32, MEMORY_MB: 131072, DISK_GB: 1000}
  - name: h3
    topology: {zone: az1, rack: r2}
    resources: {VCPU: 32, MEMORY_MB: 131072, DISK_GB: 1000}
    enabled: true
groups:
  - name: db
    policy: anti-affinity
    hints: {"holistic:rack": spread}
servers:
  - name: db-0
    host: h1
    group: db
    project: shop
    resources: {VCPU: 8, MEMORY_MB: 65536, DISK_GB: 100}
    usage: {memory: 60000}                # measured, in MB; a host's use is the sum over its servers
  - name: db-1                            # breaks the spread: both placed members are in r1
    host: h2
    group: db
    project: shop
    resources: {VCPU: 8, MEMORY_MB: 65536, DISK_GB: 100}
  - name: db-2                            # no host: a request, for simulate to place
    group: db
    project: shop
    resources: {VCPU: 8, MEMORY_MB: 65536, DISK_GB: 100}
