---
# Overrides for the nova chart.
images:
  tags:
    # Built with deploy/image/Dockerfile. Replace these with your image's name.
    nova_scheduler: nova:holistic
    # Optional: nova-api then refuses a mistyped holistic: extra spec.
    # nova_api: nova:holistic
conf:
  logging:
    # The chart drops the messages of every logger that is not listed here.
    loggers:
      keys: [root, nova, os.brick, nova_holistic]
    logger_nova_holistic:
      level: INFO
      handlers: [stdout]
      qualname: nova_holistic
  nova:
    scheduler:
      driver: holistic
    holistic:
      topology_levels: rack
    coordination:
      # The pod's root is read-only, and this is on the volume for Nova's own locks.
      # Several replicas do less work with one shared lock, such as
      # etcd3+http://etcd:2379?api_version=v3
      backend_url: file:///var/lock/holistic
