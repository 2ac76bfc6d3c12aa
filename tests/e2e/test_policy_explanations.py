"""Datalog policies in ``server explain``."""

from nova_holistic.sandbox.client import HOST
from tests.e2e.policing import POLICED, cloud, police
from tests.e2e.test_server_explanations import explain, removed, verdicts

__all__ = ["cloud", "police"]
pytestmark = POLICED


def test_a_policy_is_named_to_operators_and_blames_only_its_own_servers(cloud, police):
    wrong, right = cloud.boot(group=cloud.group("anti-affinity"), count=2)
    police.serve(f'error(s) :- nova:servers(id=s, host_id="{wrong[HOST]}")')

    (own, full), (_, other) = explain(cloud, wrong), explain(cloud, right)

    assert verdicts(own)["datalog", "a placement policy of this cloud"] is False
    assert "site" not in str(own)
    (row,) = (each for each in full["rules"] if each["holds"] is False)
    assert (row["rule"], row["detail"]) == ("site", f'It gives error("{wrong["id"]}").')
    assert verdicts(other)["datalog", "site"] is True

    cloud.demo.delete([wrong["id"]])
    _, other = explain(cloud, right)
    assert removed(other)["the policy site"] == 1
    assert other["destinations"]["count"] == 10
    assert wrong[HOST] not in other["destinations"]["hosts"]
