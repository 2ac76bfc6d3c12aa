import json

import pytest

from tests.tools.helpers import Command


@pytest.fixture
def command(capsys):
    return Command(capsys)


@pytest.fixture
def save(tmp_path):
    def write(content, name="cloud.yaml"):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
