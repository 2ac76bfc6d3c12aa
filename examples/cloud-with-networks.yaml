# A cloud file with a routed network, for `nova-holistic audit --cloud` and the other tools.
x-size: &size {VCPU: 32, MEMORY_MB: 131072, DISK_GB: 1000}
hosts:
  - {name: h1, topology: {rack: r1}, resources: *size}
  - {name: h2, topology: {rack: r1}, resources: *size}
  - {name: h3, topology: {rack: r2}, resources: *size}
flavors:
  - {name: small, vcpus: 1, ram: 2048, disk: 20}
networks:
  - name: prod
    segments:
      - {name: prod-r1, topology: {rack: r1}, addresses: 253, free: 12}
      - {name: prod-r2, hosts: [h3], addresses: 5}
servers:
  - {name: web-1, host: h1, flavor: small, networks: [prod]}  # on prod-r1, as its host is
  - {name: web-2, host: h3, flavor: small, networks: [prod]}
  - {name: web-3, flavor: small, networks: [prod]}            # a request: any segment
  - name: web-4                                               # its port has an address already
    flavor: small
    networks: [{network: prod, segment: prod-r2}]
