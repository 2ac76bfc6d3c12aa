"""A snapshot has the scheduler's settings and policies, so offline equals live."""

from tests.e2e.harness import SHAPE

JSON = ("-f", "json")


def test_a_snapshot_keeps_the_policies_and_cross_az_attach(cloud, command, tmp_path):
    (server,) = cloud.boot(user=cloud.admin, host="r1-h1")
    policy, path = tmp_path / "site.dl", tmp_path / "cloud.yaml"
    policy.write_text('error(id) :- nova:servers(id=id, host_name="r1-h1")\n')
    cloud.configure(
        {
            "holistic.policy_dir": str(policy),
            "holistic.volume_secret": "hunter2" * 5,
            "cinder.cross_az_attach": "false",
        }
    )

    live = command("audit", *JSON)
    assert command("snapshot", path).status == 0

    assert command("audit", "--cloud", path, *JSON) == live
    first = live.json["findings"][0]
    assert first["check"] == "policy-error" and server["id"] in first["message"]
    assert "left_out" not in live.json and "hunter2" not in path.read_text()

    # The server may not leave its zone, so it has nowhere to go.
    drain = command("rebalance", "--cloud", path, "--drain", "zone=az1", *JSON)
    assert (drain.status, drain.json["moves"]) == (1, [])

    # Every entry's checksum has survived the file, or this would be reported.
    failure = command("simulate", path, "--fail", "host=r1-h1", *JSON).json
    assert failure["placements"][0]["host"] in SHAPE.hosts
    assert "left_out" not in failure
