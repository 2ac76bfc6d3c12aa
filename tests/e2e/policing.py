"""A cloud whose scheduler polls a policy service and a real Prometheus."""

import pytest

from tests.metering import eventually

#: Only to keep such tests together.
POLICED = pytest.mark.settings({"policed": ""})
PAGE = "/policies/site.dl"


class Police:
    def __init__(self, cloud, metering):
        self._cloud, self._metering = cloud, metering
        self.pages = metering.site.pages

    def in_force(self):
        listed = self._cloud.admin.holistic.get("/v1/settings").json()["policies"]
        return {each["file"]: each["text"] for each in listed}

    def serve(self, text):
        self.pages[PAGE] = text
        eventually(lambda: self.in_force()["site.dl"] == text, "the new policy")

    def report(self, *loads):
        """Servers, each with the MB that it uses. Wait for the scheduler to know."""
        self._metering.report({server["id"]: used for server, used in loads})

        def readings():
            return self._cloud.log.count("a fresh reading of memory")

        before = readings()
        eventually(lambda: readings() >= before + 2, "a new reading")


@pytest.fixture
def police(running_cloud, metering):
    police = Police(running_cloud, metering)
    police.pages[PAGE] = "// Nothing."
    running_cloud.configure(
        {
            "holistic.policy_dir": "projects-apart,licensed-image,exclusive-host",
            "holistic.policy_url": f"{metering.site.url}{PAGE}?token=hunter2",
            "holistic.policy_poll_interval": "0.2",
            "holistic.usage_url": metering.url,
            "holistic.usage_refresh_interval": "0.2",
        }
    )
    police.serve("// Nothing.")
    yield police
    running_cloud.clean()


@pytest.fixture
def cloud(running_cloud, police):
    return running_cloud
