# A cloud file with the scheduler's settings, a policy, and its answers on hosts.
scheduler:
  max_racks_per_project: 2
  constraints: [oversubscription, project_rack_limit]
  relax_rules_on_evacuate: true
  cross_az_attach: false
policies:
  - file: reserve.dl
    text: |
      // h1 is kept for the project "ops".
      error(id) :- nova:servers(id=id, host_name="h1", tenant_id=p), p != "ops"
hosts:
  - {name: h1, topology: {rack: r1}, resources: {VCPU: 64, MEMORY_MB: 131072}, host_class: fast}
  - {name: h2, topology: {rack: r2}, resources: {VCPU: 32, MEMORY_MB: 131072}, host_class: slow}
  - name: h3
    topology: {rack: r3}
    resources: {VCPU: 16, MEMORY_MB: 65536}
    host_class: fast
    max_instances: 1
eligibility:
  - {name: needs-ssd, only: [fast]}
flavors:
  - {name: db.large, vcpus: 8, ram: 16384, eligibility: needs-ssd}
servers:
  - {name: db-0, flavor: db.large}        # goes to h3
  - {name: db-1, flavor: db.large}        # is refused
