"""The types of resource that bear on placement. Any other passes through."""

SERVER = "OS::Nova::Server"
INSTANCE = "AWS::EC2::Instance"
SERVERS = (SERVER, INSTANCE)
SERVER_GROUP = "OS::Nova::ServerGroup"
FLAVOR = "OS::Nova::Flavor"
AGGREGATE = "OS::Nova::HostAggregate"
IMAGES = ("OS::Glance::Image", "OS::Glance::WebImage")
VOLUME = "OS::Cinder::Volume"
VOLUME_TYPE = "OS::Cinder::VolumeType"
ATTACHMENT = "OS::Cinder::VolumeAttachment"

#: The property of a server and of a volume.
HINTS = "scheduler_hints"
#: The same of an instance, as a list of keys and values.
INSTANCE_HINTS = "NovaSchedulerHints"

PORT = "OS::Neutron::Port"
TRUNK = "OS::Neutron::Trunk"
SUBNET = "OS::Neutron::Subnet"
NETWORKS = ("OS::Neutron::Net", "OS::Neutron::ProviderNet")
SEGMENT = "OS::Neutron::Segment"
QOS_POLICY = "OS::Neutron::QoSPolicy"
BANDWIDTH_RULE = "OS::Neutron::QoSMinimumBandwidthRule"
PACKET_RATE_RULE = "OS::Neutron::QoSMinimumPacketRateRule"

RESOURCE_GROUP = "OS::Heat::ResourceGroup"
SCALING_GROUP = "OS::Heat::AutoScalingGroup"
CHAIN = "OS::Heat::ResourceChain"
GROUPS = (RESOURCE_GROUP, SCALING_GROUP, CHAIN)
VALUE = "OS::Heat::Value"
NONE = "OS::Heat::None"

#: These may create servers, from a definition that is not ours to read or to change.
OPAQUE = (
    "AWS::AutoScaling::AutoScalingGroup",
    "AWS::CloudFormation::Stack",
    "AWS::ElasticLoadBalancing::LoadBalancer",
    "AWS::RDS::DBInstance",
    "OS::Heat::InstanceGroup",
    "OS::Heat::Stack",
    "OS::Magnum::Cluster",
    "OS::Senlin::Cluster",
    "OS::Senlin::Node",
    "OS::Trove::Cluster",
    "OS::Trove::Instance",
)
#: It stands for a type that cannot be known in advance.
UNKNOWN = ""

#: Of any other type, not even the condition is evaluated.
READ = frozenset(
    {*SERVERS, *OPAQUE, *GROUPS, UNKNOWN, FLAVOR, AGGREGATE, *IMAGES}
    | {VOLUME, VOLUME_TYPE, ATTACHMENT}
    | {PORT, SUBNET, *NETWORKS, SEGMENT, QOS_POLICY, BANDWIDTH_RULE, PACKET_RATE_RULE}
)
