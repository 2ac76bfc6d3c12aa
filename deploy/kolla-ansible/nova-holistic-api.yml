---
# Runs nova-holistic-api beside each nova-api, behind HAProxy and in the catalog.
# Put this file beside kolla-ansible's site.yml, whose roles and variables it uses.
- name: Gather facts
  import_playbook: gather-facts.yml

- name: Run nova-holistic-api
  hosts: nova-api
  gather_facts: false
  become: true
  serial: '{{ kolla_serial | default("0") }}'
  vars:
    folder: "{{ node_config_directory }}/nova-holistic-api"
    # Mounted from nova-api's folder, so that both have one nova.conf and one policy.
    shared: /var/lib/kolla/nova-api
    own_url: "http://{{ api_interface_address | put_address_in_context('url') }}:{{ nova_holistic_api_port }}"
    nova_holistic_services:
      nova-holistic-api:
        container_name: nova_holistic_api
        group: nova-api
        enabled: true
        image: "{{ nova_scheduler_image_full }}"
        volumes:
          - "{{ folder }}/:{{ container_config_directory }}/:ro"
          - "{{ node_config_directory }}/nova-api/:{{ shared }}/:ro"
          - kolla_logs:/var/log/kolla/
          # The queue manager keeps its counters there.
          - /dev/shm:/dev/shm
        dimensions: "{{ default_container_dimensions }}"
        healthcheck: "{{ nova_api_healthcheck | combine({'test': ['CMD-SHELL', 'healthcheck_curl ' ~ own_url]} if nova_api_enable_healthchecks | bool else {}) }}"
    start:
      command: >-
        nova-holistic-api --config-file /etc/nova/nova.conf
        --log-file /var/log/kolla/nova/nova-holistic-api.log
      config_files:
        - {source: "{{ shared }}/nova.conf", dest: /etc/nova/nova.conf, owner: nova, perm: "0600"}
        - {source: "{{ shared }}/policy.yaml", dest: /etc/nova/policy.yaml, owner: nova, perm: "0600", optional: true}
        - {source: "{{ shared }}/policy.json", dest: /etc/nova/policy.json, owner: nova, perm: "0600", optional: true}
        - {source: "{{ shared }}/ca-certificates", dest: /var/lib/kolla/share/ca-certificates, owner: root, perm: "0644", optional: true}
  tasks:
    - name: Take the nova role's defaults, and run none of its tasks
      ansible.builtin.import_role:
        name: nova
        tasks_from: check
      when: false

    - name: Ensure that the config directory exists
      ansible.builtin.file:
        path: "{{ folder }}"
        state: directory
        owner: "{{ config_owner_user }}"
        group: "{{ config_owner_group }}"
        mode: "0770"

    - name: Write config.json
      ansible.builtin.copy:
        content: "{{ start | to_nice_json }}"
        dest: "{{ folder }}/config.json"
        mode: "0660"

    - name: Check the container
      ansible.builtin.include_role:
        name: service-check-containers
      vars:
        kolla_role_name: nova_holistic

    - name: Register the service in Keystone
      ansible.builtin.include_role:
        name: service-ks-register
      vars:
        service_ks_register_auth: "{{ openstack_nova_auth }}"
        service_ks_register_services:
          - name: holistic
            type: holistic
            description: Placement by server group
            endpoints:
              - {interface: internal, url: "{{ nova_holistic_internal_endpoint }}"}
              - {interface: public, url: "{{ nova_holistic_public_endpoint }}"}
  handlers:
    - name: Restart nova-holistic-api container
      vars:
        service: "{{ nova_holistic_services['nova-holistic-api'] }}"
      kolla_container:
        action: recreate_or_restart_container
        common_options: "{{ docker_common_options }}"
        name: "{{ service.container_name }}"
        image: "{{ service.image }}"
        volumes: "{{ service.volumes }}"
        dimensions: "{{ service.dimensions }}"
        healthcheck: "{{ service.healthcheck }}"

- name: Put nova-holistic-api behind HAProxy
  hosts: loadbalancer
  gather_facts: false
  serial: '{{ kolla_serial | default("0") }}'
  vars:
    internal_side:
      enabled: true
      mode: http
      port: "{{ nova_holistic_api_port }}"
      listen_port: "{{ nova_holistic_api_port }}"
      # The API waits up to five minutes for the scheduler to plan a pattern.
      frontend_http_extra: [timeout client 6m]
      backend_http_extra: [timeout server 6m, option httpchk GET /]
    external_side:
      external: true
      external_fqdn: "{{ nova_holistic_external_fqdn }}"
      port: "{{ nova_holistic_public_port }}"
  tasks:
    - name: Configure HAProxy
      when: enable_haproxy | bool
      block:
        - name: Write the service's file
          ansible.builtin.include_role:
            name: haproxy-config
          vars:
            project_name: nova_holistic
            project_services:
              nova-holistic-api:
                group: nova-api
                enabled: true
                haproxy:
                  nova_holistic_api: "{{ internal_side }}"
                  nova_holistic_api_external: "{{ internal_side | combine(external_side) }}"

        - name: Restart HAProxy if that file has changed
          ansible.builtin.include_role:
            name: loadbalancer
            tasks_from: check-containers
