"""Writing to Placement what a killed worker would have left there."""

from tests.metering import eventually


class Claims:
    def __init__(self, cloud):
        self._cloud, self._placement = cloud, cloud.admin.placement

    def provider(self, name):
        listed = self._placement.get("/resource_providers", params={"name": name})
        return listed.json()["resource_providers"][0]["uuid"]

    def of(self, consumer):
        """The names of the providers on which it has an allocation."""
        held = self._read(consumer)["allocations"]
        return {p["name"] for p in self._cloud.providers() if p["uuid"] in held}

    def add(self, consumer, name, **resources):
        held = self._read(consumer)["allocations"]
        added = {self.provider(name): {"resources": resources or {"VCPU": 1}}}
        self._write(consumer, held | added)

    def move(self, source, target):
        self._write(target, self._read(source)["allocations"])
        self._write(source, {})

    def await_only(self, consumer, *names):
        eventually(lambda: self.of(consumer) == set(names), "the freeing")

    def _read(self, consumer):
        return self._placement.get(f"/allocations/{consumer}").json()

    def _write(self, consumer, allocations):
        """Blindly, since the scheduler may be at work on the same consumer."""
        owner = {
            "project_id": self._cloud.demo.compute.get_project_id(),
            "user_id": "u",
        }
        body = {consumer: {"allocations": allocations, **owner}}
        self._placement.post("/allocations", json=body, microversion="1.27")
        path = f"/allocations/{consumer}"
        self._cloud.undo.callback(self._placement.delete, path, raise_exc=False)


def migrations(cloud, server):
    """Oldest first."""
    listed = cloud.admin.compute.get(f"/os-migrations?instance_uuid={server['id']}")
    return sorted(listed.json()["migrations"], key=lambda each: each["id"])
