"""Whether a server may migrate at all, and by which method."""

from typing import TYPE_CHECKING

from nova_holistic.capacity.obstacles import Obstacle
from nova_holistic.rebalance.choices import Cold
from nova_holistic.rebalance.group_rules import AffinityPolicyRule
from nova_holistic.rebalance.plan import Method
from nova_holistic.snapshot.cloud import BUSY, LOCKED, OPTED_OUT, Server

if TYPE_CHECKING:
    from nova_holistic.rebalance.planning_state import PlanningState

ACTIVE, STOPPED = "ACTIVE", "SHUTOFF"
#: The statuses in which Nova live-migrates a server.
RUNNING = (ACTIVE, "PAUSED")
RESTART = "give --cold all, which restarts it"

_REMEDIES = {
    LOCKED: "unlock it",
    OPTED_OUT: "remove its property holistic:rebalance or optimize",
    BUSY: "wait for its task to end",
    STOPPED: "give --cold stopped",
    "BUILD": "wait for its build to end",
    "ERROR": "hard-reboot it, or delete it",
    "RESCUE": "unrescue it",
    "SHELVED": "offload it, or unshelve it",
    "SUSPENDED": "resume it",
    "VERIFY_RESIZE": "confirm or revert its resize",
}


def status_of(server: Server) -> str:
    return (server.status or ACTIVE).upper()


class Mobility:
    def __init__(self, state: "PlanningState") -> None:
        self._state, self._options = state, state.options
        #: The running servers for which no live migration was found.
        self.restarted: set[Server] = set()

    def method(self, server: Server) -> Method:
        """How a server that can move would do so now."""
        usable = self._usable_methods(server)
        return usable[-1 if server in self.restarted else 0] if usable else Method.LIVE

    def may_restart(self, server: Server) -> bool:
        """Whether the server would migrate live, and may do so cold."""
        return len(self._usable_methods(server)) > 1

    def is_helped_by_cold_all(self, server: Server) -> bool:
        """Whether ``--cold all`` would let a drain move the server cold."""
        return (
            self._options.cold is not Cold.ALL
            and status_of(server) == ACTIVE
            and (self._state.key[server], Method.COLD) not in self._options.refusals
        )

    def obstacle(self, server: Server) -> Obstacle | None:
        """Why the server cannot move, whatever room there is."""
        if not (found := self._why_immovable(server)):
            return None
        why, remedy = found
        return Obstacle(f"{server.name} is {why}", remedy, why in (BUSY, "BUILD"))

    def can_move(self, server: Server) -> bool:
        return not self._why_immovable(server)

    def _why_immovable(self, server: Server) -> tuple[str, str] | None:
        """The words that follow "it is", and the remedy."""
        state, status = self._state, status_of(server)
        node = state.nodes[row := state.row[server]]
        if not node.mapped:
            return (
                "on a host that Nova does not list as a hypervisor",
                "map the host with nova-manage cell_v2 discover_hosts",
            )
        if not node.up:
            return "on a host that is down", "evacuate it, or bring the host up"
        if server.immovable:
            return server.immovable, _REMEDIES.get(server.immovable, "")
        if server.id in self._options.cooling_down and row not in state.drained:
            return "cooling down", "lower --cool-down"
        if not (methods := self._allowed_methods(server)):
            return status, _REMEDIES.get(status, "")
        if server.node:
            return "on bare metal", "delete it"
        if not self._usable_methods(server):
            may_try_cold = self.is_helped_by_cold_all(server)
            why = self._options.refusals[state.key[server], methods[-1]]
            return why, RESTART if may_try_cold else "see its events, or shelve it"
        for rule in state.rules_of[server]:
            # While such a group is split, a member may move to join the others.
            if isinstance(rule, AffinityPolicyRule) and not state.excess(rule):
                return (
                    "in a host-affinity group",
                    "shelve and offload all its members, and then unshelve them",
                )
        return None

    def _allowed_methods(self, server: Server) -> list[Method]:
        """The methods that its status and the options allow, the gentlest first."""
        state, cold, status = self._state, self._options.cold, status_of(server)
        if status == STOPPED:
            return [] if cold is Cold.NEVER else [Method.COLD]
        if status not in RUNNING:
            return []
        if status == ACTIVE and cold is Cold.ALL and state.row[server] in state.drained:
            return [Method.LIVE, Method.COLD]
        return [Method.LIVE]

    def _usable_methods(self, server: Server) -> list[Method]:
        key, refusals = self._state.key[server], self._options.refusals
        return [m for m in self._allowed_methods(server) if (key, m) not in refusals]
