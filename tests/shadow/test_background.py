"""The work between requests, in each mode."""

from unittest import mock

import pytest

from nova_holistic.model.scheduler_mode import SchedulerMode
from nova_holistic.scheduler import background


@pytest.mark.parametrize("mode", SchedulerMode)
def test_leaks_are_freed_only_in_active_mode_but_holds_expire_in_both(
    mode, monkeypatch
):
    tasks, parts = {}, mock.MagicMock()
    for name in ("LeakCleaner", "periodic", "cfg", "_Importer", "old_file"):
        monkeypatch.setattr(background, name, getattr(parts, name))
    monkeypatch.setattr(
        background, "forever", lambda name, work, _: tasks.update({name: work})
    )
    background.start(lambda: parts.worker)
    parts.worker.configuration.mode = mode

    tasks["search for leaks"]()
    tasks["holds"]()

    assert parts.LeakCleaner().run_once.called == (mode is SchedulerMode.ACTIVE)
    assert parts.periodic.HoldMaintenance().make.called
