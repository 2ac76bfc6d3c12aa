"""The adoption guide's script, with a stand-in for the client."""

import os
import subprocess

import pytest

from tests.e2e.guides import EXAMPLES


@pytest.fixture
def give_rules(tmp_path):
    client = tmp_path / "openstack"
    client.write_text('#!/bin/sh\necho "$@"\n')
    client.chmod(0o755)
    return lambda file: subprocess.run(
        [EXAMPLES / "adoption/give-rules.sh", file],
        env={"PATH": f"{tmp_path}{os.pathsep}{os.defpath}"},
        capture_output=True,
        text=True,
        check=False,
    )


def test_a_missing_file_is_an_error(give_rules, tmp_path):
    assert give_rules(tmp_path / "missing.txt").returncode != 0


def test_a_file_from_windows_is_read(give_rules, tmp_path):
    file = tmp_path / "rules.txt"
    file.write_bytes(b"# Group\r\n\r\ndb rack=spread rack:min_domains=3")

    assert give_rules(file).stdout.splitlines() == [
        "holistic group set db --rule rack=spread --rule rack:min_domains=3"
    ]
