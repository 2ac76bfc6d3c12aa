"""The tables, as the latest migration leaves them."""

import enum

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

METADATA = sa.MetaData()


class Status(enum.StrEnum):
    #: It is recorded so that nothing leaks, but its holds are not verified yet.
    PLANNING = "PLANNING"
    HELD = "HELD"
    DEPLOYING = "DEPLOYING"
    DEPLOYED = "DEPLOYED"
    FAILED = "FAILED"
    DELETING = "DELETING"
    #: It is hidden from users, and kept until its holds are freed for the last time.
    DELETED = "DELETED"


#: The statuses in which a pattern may have holds.
HOLDING = (Status.PLANNING, Status.HELD, Status.DEPLOYING)
UNSEEN = (Status.PLANNING, Status.DELETED)

PATTERNS = sa.Table(
    "holistic_patterns",
    METADATA,
    sa.Column("id", sa.String(36), primary_key=True),
    sa.Column("project", sa.String(255), nullable=False, index=True),
    sa.Column("user", sa.String(255), nullable=False),
    sa.Column("name", sa.String(255), nullable=False),
    sa.Column("status", sa.String(16), nullable=False),
    # Seconds since 1970.
    sa.Column("created", sa.BigInteger, nullable=False),
    sa.Column("changed", sa.BigInteger, nullable=False),
    sa.Column("expires", sa.BigInteger, nullable=False),
    # When a worker last checked it. Null once none of its allocations can leak.
    sa.Column("tended", sa.BigInteger, index=True),
    # Its ties, links, volumes and components.
    sa.Column("plan", sa.JSON, nullable=False),
    # What the API has learnt from Heat.
    sa.Column("stack", sa.JSON, nullable=False),
    sa.Column("template", sa.Text().with_variant(mysql.LONGTEXT, "mysql", "mariadb")),
    mysql_charset="utf8mb4",
)

HOLDS = sa.Table(
    "holistic_holds",
    METADATA,
    # Its consumer in Placement.
    sa.Column("id", sa.String(36), primary_key=True),
    sa.Column("pattern", sa.String(36), nullable=False, index=True),
    sa.Column("token", sa.String(64), nullable=False, unique=True),
    sa.Column("role", sa.String(255), nullable=False),
    sa.Column("nth", sa.Integer, nullable=False),
    sa.Column("name", sa.String(255), nullable=False),
    sa.Column("host", sa.String(255), nullable=False),
    sa.Column("is_held", sa.Boolean, nullable=False),
    # The server that may take over the hold's allocation, or has done so.
    sa.Column("server", sa.String(36)),
    # What is held, and for what kind of server.
    sa.Column("terms", sa.JSON, nullable=False),
    mysql_charset="utf8mb4",
)

# Heat may replace a server, so a hold's token may come to have several.
MEMBERS = sa.Table(
    "holistic_members",
    METADATA,
    sa.Column("server", sa.String(36), primary_key=True),
    sa.Column("hold", sa.String(36), nullable=False),
    sa.Column("pattern", sa.String(36), nullable=False, index=True),
    # Until Nova has given it a cell, a claim made for it could leak.
    sa.Column("is_settled", sa.Boolean, nullable=False, index=True),
    mysql_charset="utf8mb4",
)

# Where Nova's conductor may still send a server without asking the scheduler.
ALTERNATES = sa.Table(
    "holistic_alternates",
    METADATA,
    sa.Column("server", sa.String(36), primary_key=True),
    # A broker may deliver one request twice, so a server can have several rows.
    sa.Column("decision", sa.String(36), primary_key=True),
    # The chosen host, and then the alternates in the order in which Nova tries them.
    sa.Column("hosts", sa.JSON, nullable=False),
    # The migration of a resize; null for a boot.
    sa.Column("migration", sa.String(36)),
    sa.Column("created", sa.BigInteger, nullable=False, index=True),
    mysql_charset="utf8mb4",
)

#: The revision that added the next two tables.
GROUPS_SINCE = 3

# The rules that a group's owner has set with ``openstack holistic group set``.
GROUP_RULES = sa.Table(
    "holistic_group_rules",
    METADATA,
    sa.Column("group_id", sa.String(36), primary_key=True),
    # Rises with each update, which must find the number that it read.
    sa.Column("generation", sa.Integer, nullable=False),
    # The value of each key, as in scheduler hints.
    sa.Column("rules", sa.JSON, nullable=False),
    mysql_charset="utf8mb4",
)

PARTITIONS = sa.Table(
    "holistic_partitions",
    METADATA,
    sa.Column("group_id", sa.String(36), primary_key=True),
    sa.Column("server", sa.String(36), primary_key=True),
    sa.Column("name", sa.String(63), nullable=False),
    mysql_charset="utf8mb4",
)

#: The revision that added the tables about ports.
NETWORKS_SINCE = 4

# The addresses on routed networks that unfinished builds and holds will take. It has
# only the last few minutes' servers, and so needs no index.
ADDRESSES = sa.Table(
    "holistic_addresses",
    METADATA,
    sa.Column("decision", sa.String(36), primary_key=True),
    # A server or a hold.
    sa.Column("consumer", sa.String(36), primary_key=True),
    sa.Column("network", sa.String(36), primary_key=True),
    # The hold whose addresses the server takes over.
    sa.Column("hold", sa.String(36)),
    sa.Column("host", sa.String(255), nullable=False),
    sa.Column("addresses", sa.Integer, nullable=False),
    # How many of its ports on the network will have an address, with any that had one.
    sa.Column("ports", sa.Integer, nullable=False),
    sa.Column("created", sa.BigInteger, nullable=False),
    mysql_charset="utf8mb4",
)

# The ports that a refused boot asked for on routed networks. Nova forgets them, and an
# explanation of the failure needs them.
REFUSED_NICS = sa.Table(
    "holistic_refused_nics",
    METADATA,
    sa.Column("server", sa.String(36), primary_key=True),
    sa.Column("nics", sa.JSON, nullable=False),
    sa.Column("created", sa.BigInteger, nullable=False, index=True),
    mysql_charset="utf8mb4",
)

# The ports of grouped boots with guaranteed bandwidth, until they are answered.
PORT_REQUESTS = sa.Table(
    "holistic_port_requests",
    METADATA,
    sa.Column("server", sa.String(36), primary_key=True),
    # Equal for boots that are interchangeable.
    sa.Column("likeness", sa.String(64), nullable=False),
    # A RequestSpec with only the fields that come from its ports.
    sa.Column("ports", sa.Text, nullable=False),
    sa.Column("created", sa.BigInteger, nullable=False),
    mysql_charset="utf8mb4",
)

# The tasks that one worker is doing, which the others must leave alone.
LEASES = sa.Table(
    "holistic_leases",
    METADATA,
    sa.Column("subject", sa.String(36), primary_key=True),
    sa.Column("expires", sa.BigInteger, nullable=False),
    mysql_charset="utf8mb4",
)

# The patterns that have been imported from a node's holistic.sqlite.
IMPORTS = sa.Table(
    "holistic_imports",
    METADATA,
    sa.Column("pattern", sa.String(36), primary_key=True),
    mysql_charset="utf8mb4",
)
