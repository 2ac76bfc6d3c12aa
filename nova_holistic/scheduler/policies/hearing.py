"""The policies' part in one reading of the cloud."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, Self

from nova_holistic.model.facts import Profile, Unreadable
from nova_holistic.model.plan import Plan, Refusal
from nova_holistic.model.problem import Kind
from nova_holistic.policy.census import Census
from nova_holistic.policy.judge import Judge
from nova_holistic.policy.plugins import Errors, adds_warnings
from nova_holistic.policy.rulebook import Rulebook
from nova_holistic.policy.world import Arrival
from nova_holistic.scheduler.policies.directory import Directory
from nova_holistic.scheduler.policies.facts import LiveFacts
from nova_holistic.scheduler.policies.profiles import Profiler, owner
from nova_holistic.scheduler.policies.residents import Residents
from nova_holistic.scheduler.ticket import Ticket
from nova_holistic.scheduler.topology import Topology
from nova_holistic.scheduler.worker import Worker

#: How often a large cloud is searched further. A refusal then goes on as any does.
_TRIES_FOR_WARNINGS, _TRIES_FOR_ERRORS = 1, 2
_MOST_DETAILED = 3


class Hearing:
    @classmethod
    def of(
        cls, worker: Worker, tickets: Sequence[Ticket], topology: Topology, exact: bool
    ) -> Self | None:
        """None if no policy is about these servers."""
        if not (rulebook := worker.shelf.rulebook):
            return None
        rulebook = rulebook.concerning([owner(ticket.spec) for ticket in tickets])
        return cls(worker, tickets, topology, rulebook, exact) if rulebook else None

    def __init__(
        self,
        worker: Worker,
        tickets: Sequence[Ticket],
        topology: Topology,
        rulebook: Rulebook,
        exact: bool,
    ) -> None:
        self._worker = worker
        self._topology = topology
        self._rulebook = rulebook
        self._context = tickets[0].context.elevated()
        self._in_hand = {server for ticket in tickets for server in ticket.servers}
        self._unborn = self._in_hand if tickets[0].is_boot else set()
        self._directory = Directory(worker, self._context)
        self._profiler = Profiler(
            self._context, self._directory, rulebook.needs, worker.shelf.meters.readings
        )
        self._tries = 0
        self._begin(exact)

    def singles_out(self, ticket: Ticket) -> bool:
        return self._rulebook.singles_out(Profile(id=ticket.servers[0]))

    def profile(self, spec: Any, servers: Sequence[str]) -> Profile:
        is_one = len(servers) == 1 and servers[0] in self._in_hand
        return self._profiler.of_request(spec, servers[0] if is_one else "")

    def judge(self, kinds: Iterable[Kind]) -> Judge:
        self._judge.expect({o.host.name for kind in kinds for o in kind.options})
        return self._judge

    def afresh(self) -> Judge | None:
        """To verify by, with every claim that has been made by now."""
        if not self._rulebook.forbids:
            return None
        return Judge(self._rulebook, self._read(exact=True))

    def make_exact(self) -> bool:
        """Whether claims were passed over, which from now on are not."""
        if not (self._facts.servers.has_skipped and self._rulebook.forbids):
            return False
        self._begin(exact=True)
        return True

    def leads(self, plan: Plan) -> list[str] | None:
        """The hosts that policies point to, if they make a wider search worthwhile."""
        if any(Errors.cause in refusal.causes for refusal in plan.refused.values()):
            most = _TRIES_FOR_ERRORS
        else:
            most = _TRIES_FOR_WARNINGS * adds_warnings(self._judge, plan)
        if self._tries >= most:
            return None
        self._tries += 1
        return [*self._rulebook.strings, *self._census.hosts_found()]

    def detail(self, refusal: Refusal, kind: Kind) -> str:
        """For the operator: what one server would do on some of its hosts."""
        if Errors.cause not in refusal.causes:
            return ""
        hosts = dict.fromkeys(option.host.name for option in kind.options)
        try:
            return "".join(
                f" On {host} it would add or worsen {row}."
                for host in list(hosts)[:_MOST_DETAILED]
                for row, _ in islice(
                    self._judge.breaches([Arrival(kind.profile, host)]), 1
                )
            )
        except Unreadable as error:
            return f" The policies cannot be checked: {error}."

    def _begin(self, exact: bool) -> None:
        self._facts = self._read(exact)
        self._census = Census(self._facts)
        self._judge = Judge(self._rulebook, self._census)

    def _read(self, exact: bool) -> LiveFacts:
        context, directory = self._context, self._directory
        locator = self._worker.locator(context)
        servers = Residents(
            context,
            directory,
            locator,
            self._profiler,
            self._in_hand,
            self._unborn,
            exact=exact,
        )
        return LiveFacts(
            context, directory, self._topology, servers, self._rulebook.needs
        )
