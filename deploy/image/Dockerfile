# Adds nova-holistic to a Nova image of Kolla or OpenStack-Helm. From the top of the
# checkout:
#   docker build -f deploy/image/Dockerfile --build-arg BASE=IMAGE -t NEW_IMAGE .
ARG BASE
FROM ${BASE}

USER root
COPY setup.cfg setup.py pyproject.toml README.md LICENSE /usr/src/nova-holistic/
COPY nova_holistic /usr/src/nova-holistic/nova_holistic
COPY deploy/image/install.sh /usr/src/nova-holistic/
# Libraries for a lock backend that the base lacks, such as etcd3gw or redis.
ARG PACKAGES=""
RUN sh /usr/src/nova-holistic/install.sh /usr/src/nova-holistic ${PACKAGES}

# A build cannot read its base's user. Kolla's nova-api needs root here.
ARG RUN_AS=nova
USER ${RUN_AS}
