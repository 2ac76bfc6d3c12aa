"""Setting and unsetting a group's stored rules."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator, Sequence
from http import HTTPStatus
from typing import Any

from oslo_log import log as logging

from nova_holistic.access import NAME_DOMAIN, PolicyEnforcer
from nova_holistic.decision.groups import GroupState
from nova_holistic.decision.ports import Conflict, GroupRecord
from nova_holistic.model import rules, stored_rules
from nova_holistic.model.errors import InvalidHint
from nova_holistic.model.hints import RawHints
from nova_holistic.model.hosts import HOST
from nova_holistic.model.rules import Mode, Rule, hint_name
from nova_holistic.model.stored_rules import Stored
from nova_holistic.model.typos import fold, quote_input
from nova_holistic.scheduler.compat import database
from nova_holistic.scheduler.placement.client import attempts
from nova_holistic.scheduler.rpc import groups
from nova_holistic.scheduler.state import group_records
from nova_holistic.scheduler.state.nova_state import DryRunState
from nova_holistic.scheduler.worker import Worker
from nova_holistic.store import group_rules
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)


class GroupUpdate:
    """One change by one caller. Whatever it refuses, it refuses before the write."""

    def __init__(
        self, worker: Worker, access: PolicyEnforcer, context: Any, group: str
    ) -> None:
        self._worker, self._context, self._id = worker, context, group
        self._levels = worker.settings.levels
        self._state = DryRunState(worker, context)
        project = groups.read(context.elevated(), group).project_id
        self._may_name_domains = access.allows(NAME_DOMAIN, context, project)

    def set(self, raw: RawHints) -> None:
        with _refusing():
            new = stored_rules.requested(raw, self._levels, self._with_true_names)
            for bound in rules.bounds(new):
                self._require_labels(bound.rule)
            policy, max_per_host, *_ = self._state.group(self._id)
            self._apply(
                lambda stored: stored_rules.with_rules(
                    stored, new, self._levels, policy, max_per_host
                )
            )

    def unset(self, keys: Sequence[str]) -> None:
        """With no keys, every rule that the caller may remove."""

        def without(stored: Stored) -> Stored:
            names = stored_rules.stored_names(stored, keys or stored, self._levels)
            guarded = [name for name in names if stored_rules.names_domains([name])]
            if keys and guarded:
                self._require_naming(guarded[0])
            kept = () if self._may_name_domains else guarded
            return {k: v for k, v in stored.items() if k not in names or k in kept}

        with _refusing():
            self._apply(without)

    def _apply(self, change: Callable[[Stored], Stored]) -> None:
        def checked(before: Stored) -> Stored:
            after = change(before)
            # A fault that was there already is no reason to refuse another change.
            if lacking := self._lacking_partitions(after):
                for rule in lacking - self._lacking_partitions(before):
                    raise InvalidHint(
                        f"{rule} needs {hint_name(rules.PARTITIONS)}=N, since some "
                        "members name no partition. Set both, or unset both."
                    )
            return after

        stored = group_rules.update(self._worker.store, self._id, checked)
        LOG.info("The stored rules of the group %s are %s", self._id, stored)
        self._record_partitions()

    def _require_naming(self, name: str) -> None:
        if not self._may_name_domains:
            raise RequestError(
                HTTPStatus.FORBIDDEN,
                f"Policy does not allow {NAME_DOMAIN}, which {name} needs.",
            )

    def _with_true_names(self, rule: Rule) -> Rule:
        # First, so that the refusal is the same whether or not a name exists.
        self._require_naming(rule.name)
        known, names = self._domains(rule.level), list[str]()
        spellings: dict[str, list[str]] = {}
        for name in sorted(known):
            spellings.setdefault(fold(name), []).append(name)
        for name in rule.domains:
            if fold(name) not in spellings:
                raise InvalidHint(
                    f"{rule.name}: no {rule.level} is named {quote_input(name)}."
                )
            names += [name] if name in known else spellings[fold(name)]
        return dataclasses.replace(rule, value=tuple(dict.fromkeys(names)))

    def _domains(self, level: str) -> Collection[str]:
        if level != HOST:
            return self._state.domains(level)
        cells = database.hosts_by_cell(self._context.elevated())
        return {host for hosts in cells.values() for host in hosts}

    def _require_labels(self, rule: Rule) -> None:
        """Unlabelled hosts take no member, yet the rule would seem to hold on them."""
        if rule.level != HOST and not self._state.domains(rule.level):
            raise InvalidHint(
                f"The group could not grow under {rule}, since no host has a "
                f"{rule.level} yet. Ask the operator to label the hosts."
            )

    def _lacking_partitions(self, stored: Stored) -> frozenset[Rule]:
        """The ``partition`` rules under which a member could not be made again."""
        proposed = stored_rules.parse(stored, self._levels).rules
        state = _ProposedState(self._worker, self._context, proposed)
        members = GroupState(state, self._worker.settings, self._id)
        in_force = members.merged.rules
        if rules.partition_count(in_force) or all(
            spec.hints.partition for spec in members.specs.values()
        ):
            return frozenset()
        return frozenset(rule for rule in in_force if rule.value is Mode.PARTITION)

    def _record_partitions(self) -> None:
        """Read after the write: a boot is seen here, or its check sees the rule."""
        for _ in attempts():
            members = GroupState(self._state, self._worker.settings, self._id)
            # Members are dealt by where they are, and for good. While that cannot be
            # read, it is left to the group's next decision.
            if not (members.is_complete and (new := members.group().to_record())):
                return
            with contextlib.suppress(Conflict):
                group_records.record_partitions(self._worker.store, self._id, new)
                return


class _ProposedState(DryRunState):
    """The cloud as it would be if the group had these stored rules."""

    def __init__(self, worker: Worker, context: Any, stored: tuple[Rule, ...]) -> None:
        super().__init__(worker, context)
        self._stored = stored

    def group(self, group: str) -> GroupRecord:
        return super().group(group)._replace(rules=self._stored)


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except InvalidHint as error:
        raise RequestError(HTTPStatus.BAD_REQUEST, str(error)) from None
