"""What the quota check costs a project that has no holds."""

from types import SimpleNamespace
from unittest import mock

import pytest
from oslo_db import exception

from nova_holistic.model.hints import Hints
from nova_holistic.scheduler import quota


@pytest.mark.parametrize("answer", [[], exception.DBConnectionError()])
def test_without_holds_or_a_store_a_boot_costs_one_query(answer):
    read = mock.Mock(side_effect=[answer])
    # Neither has anything else, so a look at Nova or Placement would raise.
    worker = SimpleNamespace(records=SimpleNamespace(holds_of_project=read))
    spec = SimpleNamespace(project_id="p")

    quota.check_request(worker, SimpleNamespace(spec=spec, is_boot=True, hints=Hints()))

    read.assert_called_once_with("p")
