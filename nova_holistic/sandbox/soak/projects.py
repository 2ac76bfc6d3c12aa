"""A project for each tenant, since one project's quota would not fill the cloud."""

import dataclasses
import uuid
from collections.abc import Mapping

from nova_holistic.sandbox.client import Client
from nova_holistic.sandbox.soak.facts import GroupRequest


@dataclasses.dataclass(frozen=True)
class Project:
    id: str
    #: A member of it.
    user: Client
    #: The id of its server group.
    group: str | None


def create(
    admin: Client, env: Mapping[str, str], group: GroupRequest | None
) -> Project:
    """Create a project and its group, with the user of ``env`` as a member."""
    name = f"soak-{uuid.uuid4()}"
    body = {"project": {"name": name, "domain_id": "default"}}
    key = admin.identity.post("/projects", json=body).json()["project"]["id"]
    member = _find(admin, "users", env["OS_USERNAME"])
    role = _find(admin, "roles", "member")
    admin.identity.put(f"/projects/{key}/users/{member}/roles/{role}")
    user = Client({**env, "OS_PROJECT_NAME": name})
    if group is None:
        return Project(key, user, None)
    cap = group.max_server_per_host
    return Project(key, user, user.create_group(group.policy, cap if cap > 1 else None))


def delete(admin: Client, project: Project) -> None:
    if project.group:
        project.user.compute.delete(f"/os-server-groups/{project.group}")
    admin.identity.delete(f"/projects/{project.id}")


def _find(admin: Client, kind: str, name: str) -> str:
    (found,) = admin.identity.get(f"/{kind}", params={"name": name}).json()[kind]
    return str(found["id"])
