"""The users of a sandbox. Each has a project of the same name."""

REGION = "RegionOne"

# The services sign in to each other as "nova". "service" lacks the admin role,
# so that it shows what the service role alone allows.
ROLES = {
    "admin": ("admin",),
    "demo": ("member",),
    "other": ("member",),
    "service": ("service", "member"),
    "nova": ("service", "admin"),
}

USERS = ("admin", "demo", "other", "service")

# Where Heat makes the users that guests sign in as.
STACK_DOMAIN = "4ea70000000040008000000000000001"
STACK_ADMIN = "stack-admin"
