"""Fail, slow down or pause a build or a resize, as the server's metadata asks."""

import time
from pathlib import Path
from typing import Any

from nova import exception, objects

from nova_holistic.sandbox import pauses, properties


class Failures:
    """Injects the failures, delays and pauses on one host."""

    #: Shared by all hosts. It holds the pauses, and a mark for each step taken.
    folder: Path

    def __init__(self, host: str) -> None:
        self._host = host

    def attempt(self, context: Any, instance: Any, step: str) -> None:
        """Raise what makes Nova reschedule, if this step is to fail on this host."""
        key = properties.FAIL_ON if step == pauses.BUILD else properties.FAIL_RESIZE_ON
        failing_hosts = _listed(instance, key)
        is_paused = step in _listed(instance, properties.PAUSE)
        if not (failing_hosts or is_paused):
            return
        is_first = self._is_first(context, instance, step)
        if is_paused and is_first and self._pause(context, instance, step):
            raise exception.ComputeResourcesUnavailable(reason="released to fail")
        if self._host in failing_hosts or (
            is_first and properties.FIRST in failing_hosts
        ):
            # Both are read here, where a bad value can still end the attempt cleanly.
            _seconds(instance, properties.RESCHEDULE_AFTER)
            time.sleep(_seconds(instance, properties.FAIL_AFTER))
            raise exception.ComputeResourcesUnavailable(reason=f"{key} says so")

    def before_reschedule(self, context: Any, instance: Any) -> None:
        step = pauses.RESCHEDULE
        is_paused = step in _listed(instance, properties.PAUSE)
        if is_paused and self._is_first(context, instance, step):
            self._pause(context, instance, step)
        time.sleep(_seconds(instance, properties.RESCHEDULE_AFTER))

    def _is_first(self, context: Any, instance: Any, step: str) -> bool:
        # A request keeps its id from host to host. Nova's own count of attempts
        # starts again each time that a resize is rescheduled.
        mark = self.folder / f"{instance.uuid}.{step}.{context.request_id}"
        try:
            mark.touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def _pause(self, context: Any, instance: Any, step: str) -> bool:
        looked = time.monotonic()

        def is_being_deleted() -> bool:
            """The deletion waits for the build, so the pause must end first."""
            nonlocal looked
            if time.monotonic() < looked + 2:
                return False
            looked = time.monotonic()
            try:
                now = objects.Instance.get_by_uuid(context, instance.uuid, [])
            except exception.InstanceNotFound:
                return True
            return bool(now.task_state == "deleting")

        pause = pauses.Pause(self.folder, instance.uuid, step)
        return pause.enter(self._host, is_being_deleted)


def _listed(instance: Any, key: str) -> set[str]:
    return {word.strip() for word in instance.metadata.get(key, "").split(",")} - {""}


def _seconds(instance: Any, key: str) -> float:
    text = instance.metadata.get(key, "0")
    try:
        if 0 <= float(text) <= properties.MAX_SECONDS:
            return float(text)
    except ValueError:
        pass
    raise exception.BuildAbortException(
        instance_uuid=instance.uuid,
        reason=f"{key} must be a number of seconds from 0 to "
        f"{properties.MAX_SECONDS}, not {text!r}",
    )
