"""Keystone, with the sandbox's users and catalog."""

import itertools
import socket
import sys
import uuid
from typing import Any

from nova_holistic.sandbox import accounts
from nova_holistic.sandbox.paths import SandboxPaths
from nova_holistic.sandbox.services import web
from nova_holistic.sandbox.state import State

# Each implies the next, as in any Keystone.
RANKED_ROLES = ("admin", "manager", "member", "reader")

SERVICE_TYPES = {
    "keystone": "identity",
    "glance": "image",
    "placement": "placement",
    "nova": "compute",
    "neutron": "network",
    "holistic": "holistic",
    "heat": "orchestration",
    "cinder": "volumev3",
}


def migrate(paths: SandboxPaths) -> None:
    from keystone.cmd import manage

    sys.argv += ["--config-file", str(paths.conf("keystone")), "db_sync"]
    manage.main()


def serve(paths: SandboxPaths, state: State, listener: socket.socket) -> None:
    from keystone.common.provider_api import ProviderAPIs
    from keystone.common.rbac_enforcer import RBACEnforcer
    from keystone.wsgi.api import application

    # In this process, because keystone-manage would take seconds to load again.
    _add_users(ProviderAPIs, state)
    _add_catalog(ProviderAPIs, state)
    # Keystone shares its enforcer before loading it, so first requests could get 403.
    RBACEnforcer()._enforcer.load_rules()
    web.serve(listener, application)


def _add_users(apis: Any, state: State) -> None:
    apis.resource_api.create_domain(
        "default", {"id": "default", "name": "Default", "enabled": True}
    )
    roles = {
        name: _create(apis.role_api.create_role, name=name)
        for name in (*RANKED_ROLES, "service")
    }
    for higher, lower in itertools.pairwise(RANKED_ROLES):
        apis.role_api.create_implied_role(roles[higher], roles[lower])
    for name, granted in accounts.ROLES.items():
        fields = {"name": name, "domain_id": "default", "enabled": True}
        project = _create(apis.resource_api.create_project, **fields)
        user = apis.identity_api.create_user({**fields, "password": state.password})
        for role in granted:
            apis.assignment_api.add_role_to_user_and_project(
                user["id"], project, roles[role]
            )
    if "heat" in state.extras:
        _add_stack_domain(apis, state, roles["admin"])


def _add_stack_domain(apis: Any, state: State, admin_role: str) -> None:
    domain = accounts.STACK_DOMAIN
    apis.resource_api.create_domain(
        domain, {"id": domain, "name": "heat", "enabled": True}
    )
    _create(apis.role_api.create_role, name="heat_stack_user")
    fields = {"name": accounts.STACK_ADMIN, "domain_id": domain, "enabled": True}
    user = apis.identity_api.create_user({**fields, "password": state.password})
    apis.assignment_api.create_grant(admin_role, user_id=user["id"], domain_id=domain)


def _add_catalog(apis: Any, state: State) -> None:
    catalog = apis.catalog_api
    catalog.create_region({"id": accounts.REGION})
    for name, kind in SERVICE_TYPES.items():
        if name not in state.ports:
            continue
        service = _create(catalog.create_service, name=name, type=kind, enabled=True)
        for interface in ("public", "internal"):
            _create(
                catalog.create_endpoint,
                service_id=service,
                interface=interface,
                url=state.url(name)
                + ("/%(project_id)s" if name in ("heat", "cinder") else ""),
                region_id=accounts.REGION,
                enabled=True,
            )


def _create(method: Any, **fields: Any) -> str:
    identifier = uuid.uuid4().hex
    method(identifier, {"id": identifier, **fields})
    return identifier
