"""The audit's checks of routed networks."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from nova_holistic.audit.findings import Check, Finding
from nova_holistic.model.text import some
from nova_holistic.snapshot import omissions
from nova_holistic.snapshot.cloud import Topic
from nova_holistic.snapshot.network_entries import Segment
from nova_holistic.snapshot.segments import SegmentUse
from nova_holistic.snapshot.state import SnapshotState


class SegmentRow(NamedTuple):
    """One segment in the audit's list. The numbers are None if there are plenty."""

    network: str
    network_id: str | None
    segment: str
    id: str | None
    hosts: int
    addresses: int | None
    free: int | None

    @property
    def share_free(self) -> float:
        return (self.free or 0) / self.addresses if self.addresses else 1

    @property
    def in_words(self) -> str:
        return "plenty" if self.free is None else f"{self.free:,} of {self.addresses:,}"


def rows(state: SnapshotState) -> list[SegmentRow]:
    """The fullest come first."""
    found = (
        SegmentRow(net.name, net.id, s.name, s.id, len(s.hosts), s.addresses, free)
        for net, s, free in state.segments.uses()
        if not net.assumed
    )
    return sorted(found, key=lambda each: each.share_free)


def findings(state: SnapshotState, nearly_full: int) -> Iterator[Finding]:
    """A segment is nearly full once ``nearly_full`` percent are in use."""
    if any(each.what == Topic.NETWORKS for each in omissions.left_out(state.cloud)):
        message = "The cloud has routed networks, which could not be checked."
        yield Finding(Check.UNKNOWN_SEGMENTS, "networks", message)
    unlisted = set[tuple[str, str]]()
    for use in state.segments.uses():
        yield from _lack_of_addresses(use, nearly_full)
        network, segment, _ = use
        if hosts := [h for h in segment.unlisted_hosts if h not in segment.hosts]:
            unlisted.update((network.key, host) for host in hosts)
            message = (
                f"Its aggregate lacks {some(hosts, 5)}, which can therefore get no "
                f"server on network {network.name}. Add each to the aggregate."
            )
            yield Finding(Check.INCOMPLETE_AGGREGATE, _subject(segment), message, hosts)
    yield from _off_their_segments(state, unlisted)


def _subject(segment: Segment) -> str:
    return f"{segment.name} ({segment.id})" if segment.id else segment.name


def _lack_of_addresses(use: SegmentUse, nearly_full: int) -> Iterator[Finding]:
    network, segment, free = use
    # A segment with no addresses at all is not meant for servers.
    if free is None or not (total := segment.addresses):
        return
    # Rounding down gives a small segment a warning too, before its last address goes.
    if total - free < max(1, total * nearly_full // 100):
        return
    check = Check.NEARLY_FULL_SEGMENT if free else Check.FULL_SEGMENT
    message = (
        f"On network {network.name}, this segment has {free:,} of its {total:,} "
        "addresses free. Add a subnet to it, or delete ports."
    )
    yield Finding(check, _subject(segment), message, segment.hosts)


def _off_their_segments(
    state: SnapshotState, unlisted: Collection[tuple[str, str]]
) -> Iterator[Finding]:
    """On the ``unlisted`` networks and hosts, it is the aggregate that is wrong."""
    for server, row in state.row.items():
        node = state.nodes[row]
        # Neutron's aggregates cannot list the nodes that these ports are bound to.
        if not server.networks or node.is_bare_metal or not node.mapped:
            continue
        for need in state.segments.needs_of(server):
            if not (
                need.reaches(node.name) or (need.network.id, node.name) in unlisted
            ):
                ports = [p for p in server.networks if p.network == need.network.id]
                message = (
                    f"It needs {state.segments.describe(ports)}, which its host "
                    f"{node.name} is not on. Check the segment's aggregate and the "
                    "host's mapping of physical networks, or move the server."
                )
                subject = server.id or server.name
                yield Finding(Check.OFF_SEGMENT, subject, message, [node.name])
