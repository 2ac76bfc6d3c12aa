---
# Built with deploy/image/Dockerfile, and pushed beside Kolla's own images.
nova_scheduler_tag: "{{ nova_tag }}-holistic"
# Optional: nova-api then refuses a mistyped holistic: extra spec.
# nova_api_tag: "{{ nova_tag }}-holistic"

nova_holistic_api_port: "8790"
nova_holistic_external_fqdn: "{{ kolla_external_fqdn }}"
nova_holistic_public_port: "{{ haproxy_single_external_frontend_public_port if haproxy_single_external_frontend | bool else nova_holistic_api_port }}"
nova_holistic_internal_endpoint: "{{ kolla_internal_fqdn | kolla_url(internal_protocol, nova_holistic_api_port) }}"
nova_holistic_public_endpoint: "{{ nova_holistic_external_fqdn | kolla_url(public_protocol, nova_holistic_public_port) }}"
