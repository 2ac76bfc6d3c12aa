# The machines of a control plane of three, each in a rack of its own.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: OpenStackMachineTemplate
metadata:
  name: prod-control-plane
spec:
  template:
    spec:
      flavor: medium
      image:
        filter:
          name: blank
      serverGroup:
        filter:
          name: prod-control-plane
      schedulerHintAdditionalProperties:
        - name: holistic:rack:max_servers
          value:
            type: Number
            number: 1
