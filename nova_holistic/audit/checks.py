"""The audit's checks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from nova_holistic.audit import policy_rows, segments
from nova_holistic.audit.findings import Check, Finding
from nova_holistic.audit.leaks import leaks
from nova_holistic.capacity.survival import Survival
from nova_holistic.constraints.compliance import title, violations
from nova_holistic.decision import references
from nova_holistic.decision.request import Operation
from nova_holistic.model.groups import Group
from nova_holistic.model.hosts import RACK, ZONE
from nova_holistic.model.rules import RuleSource
from nova_holistic.model.text import quoted, some
from nova_holistic.policy.evaluator import PolicyEvaluator
from nova_holistic.policy.policy_set import PolicySet
from nova_holistic.snapshot import omissions
from nova_holistic.snapshot.cloud import Cloud, Node, ServerGroup
from nova_holistic.snapshot.state import SnapshotState


class Exposure(NamedTuple):
    """What a group loses if its fullest domain fails."""

    group: str
    id: str | None
    members: int
    domain: str
    lost: int


class Audit:
    """Runs every check on a cloud, and holds the results."""

    def __init__(
        self, cloud: Cloud, level: str | None, policy_set: PolicySet, nearly_full: int
    ) -> None:
        """The exposures are for the failure of one domain at ``level``.

        ``nearly_full`` is the percentage of a segment's addresses that is a finding.
        """
        self.state = state = SnapshotState(cloud)
        self.level = state.level(level) if level else state.usual_level
        self.usage: Mapping[Node, Counter[str]] = state.usage()
        self.findings: list[Finding] = []
        self.exposures: list[Exposure] = []
        self.left_out = omissions.left_out(cloud)
        for key, entry in state.groups.items():
            group = state.group(key)
            if group.members:
                self.findings += _broken_rules(entry, group)
                ((domain, lost),) = group.occupancy(self.level).counts.most_common(1)
                members = len(group.members)
                self.exposures.append(
                    Exposure(entry.name, entry.id, members, domain, lost)
                )
        self.exposures.sort(key=lambda e: (-e.lost / e.members, -e.lost))
        for check in (
            _broken_references,
            _broken_host_hints,
            _broken_role_rules,
            _overloaded_uplinks,
            _unmapped,
            _down_with_servers,
            leaks,
            _racks_in_several_zones,
            _unlabelled,
            _invalid_hints,
            _invalid_stored_rules,
        ):
            self.findings += check(state)
        self.findings += self._overbooked()
        self.findings += segments.findings(state, nearly_full)
        self.segments = segments.rows(state)
        if policy_set:
            self.findings += _policy_findings(state, policy_set)
        self._sort()

    def add_survival(self, domains: Iterable[Survival]) -> None:
        self.findings += _survival_findings(self.state, domains)
        self.left_out = omissions.left_out(self.state.cloud, self.state.row)
        self._sort()

    def _sort(self) -> None:
        order = {check: nth for nth, check in enumerate(Check)}
        self.findings.sort(key=lambda finding: order[finding.check])

    def _overbooked(self) -> Iterator[Finding]:
        for node, used in self.usage.items():
            host = self.state.hosts[node]
            for name, allowed in self.state.overbooking(node, used):
                message = f"{used[name]} {name} are allocated, of {allowed}."
                yield Finding(Check.OVERBOOKED_HOST, host.node, message, [node.name])


def _survival_findings(
    state: SnapshotState, domains: Iterable[Survival]
) -> Iterator[Finding]:
    for each in (each for each in domains if not each.survives):
        verdict = "It is not known whether" if each.is_unknown else "Not all"
        message = f"{verdict} its servers could be evacuated: {each.reason}."
        hosts = list(dict.fromkeys(state.nodes[row].name for row in each.rows))
        yield Finding(Check(each.problem), each.subject, message, hosts)


def _broken_rules(entry: ServerGroup, group: Group) -> Iterator[Finding]:
    for rule, detail, _ in violations(group):
        broken = title(group, rule)
        if rule and rule.source is RuleSource.STORED:
            broken = f"The stored rule {broken}"
        hosts = sorted({member.host.name for member in group.members})
        message = f"{broken} is broken. {detail}"
        yield Finding(Check.BROKEN_RULE, _subject(entry), message, hosts)


def _subject(entry: ServerGroup) -> str:
    return f"{entry.name} ({entry.id})" if entry.id else entry.name


def _broken_references(state: SnapshotState) -> Iterator[Finding]:
    for server in state.cloud.servers:
        if server.host and state.hints(server).references:
            host = state.hosts[state.node_of(server)]
            request = state.cloud_state.request([server], Operation.MOVE)
            for binding in references.to_named_servers(state.cloud_state, request):
                domain = host.domain(binding.level)
                if (domain in binding.domains) != binding.inside:
                    message = f"{binding} is broken. The server is in {domain}."
                    subject = server.id or server.name
                    yield Finding(Check.BROKEN_RULE, subject, message, [host.name])


def _broken_host_hints(state: SnapshotState) -> Iterator[Finding]:
    """A hint is not broken if none of the servers that it names has a host."""
    for server in state.cloud.servers:
        if not (server.host and server.hints):
            continue
        for hint in state.host_hints(server):
            targets = [each for each in hint.targets if each.host]
            beside = [each for each in targets if each.host == server.host]
            if targets and bool(beside) != hint.inside:
                names = some(each.name for each in beside or targets)
                place = f"on {server.host}, {'with' if beside else 'without'} {names}"
                message = f"{hint.name} is broken. The server is {place}."
                subject = server.id or server.name
                yield Finding(Check.BROKEN_RULE, subject, message, [server.host])


def _broken_role_rules(state: SnapshotState) -> Iterator[Finding]:
    for tie in state.cloud.ties:
        roles = [[state.hosts[state.node_of(s)] for s in x] for x in state.parties(tie)]
        places = [{host.domain(tie.level) for host in role} for role in roles]
        parties = Counter(d for each in (*places, set(tie.domains)) for d in each)
        if tie.together:
            wrong = list(parties) if len(parties) > 1 else []
        else:
            wrong = [domain for domain, count in parties.items() if count > 1]
        if wrong:
            verb = "They are in" if tie.together else "They share"
            message = f"{tie.name} is broken. {verb} {some(sorted(wrong))}."
            hosts = sorted({host.name for role in roles for host in role})
            yield Finding(Check.BROKEN_RULE, tie.pattern or tie.name, message, hosts)


def _overloaded_uplinks(state: SnapshotState) -> Iterator[Finding]:
    network = state.network
    loads = network.loads(network.flows)
    for rack in network.overloads(loads):
        patterns = sorted({flow.pattern for flow in network.crossing(rack)} - {""})
        whose = f"The links of {some(patterns)}" if patterns else "Links"
        load, limit = (
            f"{round(x, 1):,.12g}" for x in (loads[rack], network.limits[rack])
        )
        message = f"{whose} send {load} Mbps over an uplink of {limit}."
        hosts = sorted({node.name for node in state.nodes_in(RACK, rack)})
        yield Finding(Check.OVERLOADED_UPLINK, rack, message, hosts)


def _unmapped(state: SnapshotState) -> Iterator[Finding]:
    for node, host in state.hosts.items():
        if not node.mapped:
            message = (
                "Nova has servers there, but does not list it as a hypervisor. Its "
                "compute service or its mapping to a cell is missing."
            )
            yield Finding(Check.UNMAPPED_HOST, host.node, message, [node.name])


def _down_with_servers(state: SnapshotState) -> Iterator[Finding]:
    for node, servers in zip(state.nodes, state.residents, strict=True):
        if servers and node.mapped and not node.up:
            names = some((each.name for each in servers), 5)
            message = f"It is down, and has {names}. Bring it up, or evacuate it."
            yield Finding(Check.DOWN_HOST, state.hosts[node].node, message, [node.name])


def _policy_findings(state: SnapshotState, policy_set: PolicySet) -> Iterator[Finding]:
    facts = state.facts
    for row, values, is_certain in PolicyEvaluator(policy_set, facts).rows():
        check = Check.POLICY_ERROR if row.is_error else Check.POLICY_WARNING
        doubt = "" if is_certain else " It rests on a missing reading."
        hosts = [each for each in values if isinstance(each, str) and facts.host(each)]
        message = f"{row.text(values)} holds.{doubt}"
        in_words = f"{policy_rows.in_words(state, row, values)}{doubt}"
        yield Finding(check, row.policy, message, hosts, in_words)
    if complaint := facts.missing_readings(policy_set.needs.meters):
        yield Finding(Check.MISSING_USAGE, "servers", complaint)


def _racks_in_several_zones(state: SnapshotState) -> Iterator[Finding]:
    """Only racks are checked, since other levels, such as power, may cross zones."""
    racks: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for host in state.hosts.values():
        if host.is_labelled(RACK) and host.is_labelled(ZONE):
            racks[host.domain(RACK)][host.domain(ZONE)].append(host.name)
    for rack, zones in racks.items():
        if len(zones) > 1:
            counts = ", ".join(
                f"{len(names)} in {zone}" for zone, names in zones.items()
            )
            hosts = [name for names in zones.values() for name in names]
            yield Finding(
                Check.RACK_SPANS_ZONES, rack, f"Of its hosts, {counts}.", hosts
            )


def _unlabelled(state: SnapshotState) -> Iterator[Finding]:
    for host in {each.name: each for each in state.hosts.values()}.values():
        gaps = [
            host.gap(level) for level in state.levels if not host.is_labelled(level)
        ]
        if gaps:
            message = f"It has {' and '.join(gaps)}."
            yield Finding(Check.UNLABELLED_HOST, host.name, message, [host.name])


def _invalid_hints(state: SnapshotState) -> Iterator[Finding]:
    for server in state.cloud.servers:
        if server.hints or server.extra_specs:
            for error in state.hints(server).errors:
                yield Finding(Check.INVALID_HINT, server.id or server.name, error)


def _invalid_stored_rules(state: SnapshotState) -> Iterator[Finding]:
    for entry in state.cloud.groups:
        messages = [f"A stored rule is skipped. {why}" for why in entry.skipped_rules]
        for rule in (each for each in state.stated_rules(entry) if each.domains):
            known = state.cloud_state.domains(rule.level)
            messages += (
                f"The stored rule {rule.name} names {quoted(name)}, which is no "
                f"{rule.level} of this cloud."
                for name in rule.domains
                if name not in known
            )
        for message in messages:
            yield Finding(Check.INVALID_RULE, _subject(entry), message)
