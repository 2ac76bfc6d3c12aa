---
# Built with deploy/image/Dockerfile, and pushed beside Kolla's own images.
nova_scheduler_tag: "{{ nova_tag }}-holistic"
# Optional: nova-api then refuses a mistyped holistic: extra spec.
# nova_api_tag: "{{ nova_tag }}-holistic"
