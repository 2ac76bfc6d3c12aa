"""One method for each ``operationId`` that is about patterns."""

import contextlib
import datetime
import json
from collections.abc import Iterator, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any

from oslo_log import log as logging

from nova_holistic.api.operations import Operations
from nova_holistic.api.patterns import stack_values
from nova_holistic.api.patterns.cloud import UserCloud
from nova_holistic.api.patterns.lookups import Lookups, OverQuota
from nova_holistic.api.patterns.stacks import Stacks
from nova_holistic.api.views import Answer
from nova_holistic.files.source import Source
from nova_holistic.live.service import CloudError
from nova_holistic.model.errors import InputError
from nova_holistic.patterns import reading, storing
from nova_holistic.patterns.hot.inputs import MOST_TOTAL_MEGABYTES, StackInputs
from nova_holistic.patterns.storing import StoredStack
from nova_holistic.store.tables import HOLDING, Status
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)


class PatternOperations(Operations):
    def __init__(self, cloud: UserCloud, *others: Any) -> None:
        super().__init__(cloud, *others)
        self._stacks = Stacks(cloud.heat, self._ask)

    def plan_pattern(self, body: Answer) -> Answer:
        self._require("plan_pattern")
        try:
            found = self._ask("plan_pattern", question=self._question(body))
        except OverQuota as error:
            found = {"fits": False, "reason": str(error)}
        return {**found, **self._places(self._context.project_id, found)}

    def create_pattern(self, body: Answer) -> Answer:
        self._require("deploy_pattern")
        try:
            key = self._ask("hold_pattern", question=self._question(body))
        except OverQuota as error:
            raise RequestError(HTTPStatus.CONFLICT, str(error)) from None
        if not body["deploy"]:
            return self.show_pattern(key)
        environment = reading.environment(_source(body), _inputs(body))
        return self._deploy(*self._held(key), body, environment)

    def deploy_pattern(self, pattern: str, body: Answer) -> Answer:
        found, stored = self._held(pattern)
        with _from_input():
            environment = stack_values.given_later(stored, _inputs(body))
        stack_values.require_unchanged(found, stored, body["parameters"], environment)
        return self._deploy(found, stored, body, environment)

    def list_patterns(self) -> Answer:
        self._require("show_pattern")
        project = None if self._sees_hardware else self._context.project_id or ""
        for each in self._ask("list_patterns", project=project):
            self._reconcile(each)
        return {
            "patterns": list(map(_summary, self._ask("list_patterns", project=project)))
        }

    def show_pattern(self, pattern: str) -> Answer:
        self._reconcile(self._pattern("show_pattern", pattern))
        found = self._pattern("show_pattern", pattern, in_full=True)
        with _from_other_services():
            components = self._stacks.progress(found)
        shown = {**_summary(found), **self._places(found["project"], found)}
        if found["status"] == Status.HELD and self._is_own(found):
            shown |= self._stored(pattern)._asdict()
            shown["unstored_parameters"] = list(found["unstored_parameters"])
        return {**shown, "traffic": found["traffic"], "components": components}

    def delete_pattern(self, pattern: str) -> Answer:
        found = self._pattern("delete_pattern", pattern)
        with _from_other_services():
            self._stacks.delete(found)
        return _summary({**found, "status": Status.DELETING})

    def _question(self, body: Answer) -> dict[str, Any]:
        if not self._context.project_id:
            raise RequestError(HTTPStatus.BAD_REQUEST, "Your token has no project.")
        inputs = _inputs(body)
        with _from_input():
            pattern = reading.read(_source(body), body["parameters"], inputs)
            with _from_other_services():
                found = Lookups(self._cloud, pattern).question()
        sent = {key: body[key] for key in ("file", "text", "parameters")}
        return {**sent, "inputs": vars(inputs), **found}

    def _held(self, key: str) -> tuple[Answer, StoredStack]:
        found = self._pattern("deploy_pattern", key)
        if found["status"] != Status.HELD or not self._is_own(found):
            raise RequestError(
                HTTPStatus.CONFLICT,
                "Only a HELD pattern of your project can be deployed.",
            )
        return found, self._stored(key)

    def _stored(self, key: str) -> StoredStack:
        return storing.from_text(self._ask("pattern_template", key=key))

    def _deploy(
        self, pattern: Answer, stored: StoredStack, body: Answer, environment: Answer
    ) -> Answer:
        contents = stack_values.for_heat(stored, body["parameters"], environment)
        minutes = int(body["timeout_mins"])
        with _from_other_services():
            self._stacks.create(pattern, contents, body["keep_failed"], minutes)
        return self.show_pattern(pattern["id"])

    def _pattern(self, rule: str, key: str, in_full: bool = False) -> Answer:
        found: Answer | None = self._ask("show_pattern", key=key, in_full=in_full)
        if not (found and self._allows(rule, found["project"])):
            raise RequestError(HTTPStatus.NOT_FOUND, "There is no such pattern.")
        return found

    def _is_own(self, pattern: Answer) -> bool:
        return bool(pattern["project"] == self._context.project_id)

    def _reconcile(self, pattern: Answer) -> None:
        """Update the status, in case the thread that polls Heat has died.

        Only the pattern's own project can do this, since Heat hides the stack from
        others.
        """
        if self._is_own(pattern):
            try:
                self._stacks.reconcile(pattern)
            except CloudError as error:
                LOG.warning("Cannot follow the pattern %s: %s", pattern["id"], error)

    def _places(self, project: str, found: Answer) -> dict[str, Any]:
        def shown(entry: Answer) -> Mapping[str, Any]:
            if self._sees_hardware:
                return entry
            return {**entry, "locality": self._opaque_ids.locality(project, entry)}

        listed = {
            key: list(map(shown, found.get(key, ()))) for key in ("servers", "volumes")
        }
        not_held = found.get("not_held", [])
        return {**listed, "not_held": not_held, "opaque": not self._sees_hardware}


def _source(body: Answer) -> Source:
    return reading.source_of(Path(body["file"]), body["text"])


def _inputs(body: Answer) -> StackInputs:
    # They go to a scheduler in one message with the files, which the reader limits.
    values = json.dumps([body["parameters"], body["environment"]], ensure_ascii=False)
    if len(values.encode()) > MOST_TOTAL_MEGABYTES * 2**20:
        reason = f"The parameters and environment are over {MOST_TOTAL_MEGABYTES} MiB."
        raise RequestError(HTTPStatus.BAD_REQUEST, reason)
    keys = ("files", "environment", "environment_files")
    return StackInputs(**{key: body[key] for key in keys})


def _summary(pattern: Answer) -> dict[str, Any]:
    def moment(seconds: int) -> str:
        return f"{datetime.datetime.fromtimestamp(seconds, datetime.UTC):%FT%TZ}"

    is_holding = pattern["status"] in HOLDING
    return {
        **{key: pattern[key] for key in ("id", "name", "project", "status")},
        "reason": pattern["stack"].get("reason"),
        "stack": pattern["stack"].get("name"),
        "created_at": moment(pattern["created"]),
        "holds_expire_at": moment(pattern["expires"]) if is_holding else None,
    }


@contextlib.contextmanager
def _from_input() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise RequestError(HTTPStatus.BAD_REQUEST, str(error)) from None


@contextlib.contextmanager
def _from_other_services() -> Iterator[None]:
    try:
        yield
    except CloudError as error:
        if error.status:
            raise RequestError(HTTPStatus.BAD_GATEWAY, f"{error}.") from None
        # The full message may name an internal address, so only log it.
        LOG.error("%s", error)
        raise RequestError(
            HTTPStatus.SERVICE_UNAVAILABLE, f"The API {str(error).partition(':')[0]}."
        ) from None
