"""What Nova's weighers think of the hosts, for one server and for many."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from nova import weights
from oslo_config import cfg

from nova_holistic.model.hosts import Host, Resource
from nova_holistic.model.problem import Preference
from nova_holistic.scheduler.candidates.filter_trial import FilterTrial
from nova_holistic.scheduler.candidates.filtered_hosts import FilteredHosts
from nova_holistic.scheduler.index.scores import (
    CloudScale,
    can_estimate,
    safety_weighers,
)
from nova_holistic.shortlist.arrays import Mask, Vector

#: Sets equal hosts in an order, so that stacking fills one before the next.
_TIE_BREAK = 1e-5


def weigh(
    filtered: FilteredHosts,
    hosts: Sequence[Host],
    cloud_scale: CloudScale | None,
    *,
    alone: bool,
) -> Preference:
    """``alone`` says that no other kind of server competes for the hosts.

    The hosts are a shortlist if there is a ``cloud_scale``.
    """
    if not hosts:
        return Preference()
    hosts, servers = list(hosts), len(filtered.servers)
    weighers = filtered.host_manager.weighers
    if cfg.CONF.filter_scheduler.shuffle_best_same_weighed_hosts:
        random.shuffle(hosts)
    if cloud_scale:
        scale = _Weights(filtered, hosts, cloud_scale, weighers)
        ranked = scale.ranked()
    else:
        by_state = {filtered.states[host]: host for host in hosts}
        weighed = filtered.host_manager.get_weighed_hosts(list(by_state), filtered.spec)
        ranked = {by_state[each.obj]: each.weight for each in weighed}
    scores = {
        host: ranked[host] - rank * _TIE_BREAK for rank, host in enumerate(ranked)
    }
    risks = _risks(filtered, hosts)
    if servers == 1 and alone:
        chosen = next(_in_nova_order(list(scores)))
        return Preference(scores, one_by_one={chosen: 1}, risks=risks)

    if not cloud_scale:
        scale = _Weights(filtered, list(scores), None, weighers)
    # First, since placing servers one by one changes the scale's weights.
    decay = scale.decay()
    group = filtered.spec.instance_group
    # Members that are kept apart take a host each, so one score a host is enough.
    scores_suffice = cloud_scale and group and "anti-affinity" in group.policy
    one_by_one = scale.one_by_one(servers) if alone and not scores_suffice else {}
    return Preference(scores, decay, one_by_one, risks)


def _risks(filtered: FilteredHosts, hosts: Sequence[Host]) -> dict[Host, int]:
    weighers = safety_weighers(filtered.host_manager.weighers)
    scores = _Weights(filtered, hosts, None, weighers).ranked()
    ranks = {score: rank for rank, score in enumerate(dict.fromkeys(scores.values()))}
    return {host: ranks[score] for host, score in scores.items() if ranks[score]}


def _in_nova_order(best_first: Sequence[Host]) -> Iterator[Host]:
    yield random.choice(best_first[: cfg.CONF.filter_scheduler.host_subset_size])
    yield from best_first


class _Weights:
    """Each weigher's raw weights, so that one changed host costs one re-weighing."""

    def __init__(
        self,
        filtered: FilteredHosts,
        hosts: Sequence[Host],
        cloud_scale: CloudScale | None,
        weighers: Sequence[Any],
    ) -> None:
        self._is_shortlist = cloud_scale is not None
        self._ranges, jitter = cloud_scale or CloudScale({}, {})
        self._jitter = np.array([jitter.get(host.node, 0.0) for host in hosts])
        self._filtered = filtered
        self._hosts = hosts
        self._weighers = weighers
        states = [filtered.states[host] for host in hosts]
        self._raw = [self._weigh(weigher, states) for weigher in self._weighers]
        self._multipliers = [_multipliers(each, states) for each in self._weighers]

    def ranked(self) -> dict[Host, float]:
        """Each host's score, best first."""
        total = self._total(np.ones(len(self._hosts), bool))
        order = np.argsort(-total, kind="stable").tolist()
        return {self._hosts[index]: float(total[index]) for index in order}

    def decay(self) -> dict[Host, float]:
        """The score that each host loses by taking one server."""
        trial = FilterTrial({})
        # Under Nova's own weighers a server takes as much off one host as off another.
        is_even = self._is_shortlist and all(map(can_estimate, self._weighers))
        sample = self._hosts[:1] if is_even else self._hosts
        for host in sample:
            trial.consume(self._filtered, self._filtered.options[host][0])
        states = [trial.states[host] for host in sample]
        loss = np.zeros(len(self._hosts))
        for weigher, raw, multiplier in self._columns():
            fall = raw[: len(sample)] - self._weigh(weigher, states)
            _, span = self._bounds(weigher, raw)
            # Where all hosts weigh the same, the first server sets the scale.
            loss += multiplier * fall / (span or np.abs(fall).max() or 1.0)
        return dict(zip(self._hosts, loss.tolist(), strict=True))

    def one_by_one(self, servers: int) -> Counter[Host]:
        """Where Nova would put the servers in turn, knowing nothing of rules."""
        trial = FilterTrial({})
        states = [self._filtered.states[host] for host in self._hosts]
        column = {host: index for index, host in enumerate(self._hosts)}
        # A full host goes on counting in the normalisation; a filtered one does not.
        passing = np.ones(len(states), bool)
        used: Counter[Resource] = Counter()
        chosen: Counter[Host] = Counter()
        for _ in range(servers):
            for host in _in_nova_order(self._ranking(passing)):
                if self._take(trial, host, used):
                    break
            else:
                break
            chosen[host] += 1
            states[column[host]] = trial.states[host]
            self._reweigh(states, column[host])
            passing[column[host]] = trial.passes(
                self._filtered, self._filtered.options[host][0]
            )
            if not passing.any():
                break
        return chosen

    def _take(self, trial: FilterTrial, host: Host, used: Counter[Resource]) -> bool:
        inventories = self._filtered.inventories
        for option in self._filtered.options[host]:
            if all(used[r] + n <= inventories[r].free for r, n in option.uses.items()):
                used.update(option.uses)
                trial.consume(self._filtered, option)
                return True
        return False

    def _ranking(self, passing: Mask) -> list[Host]:
        order = np.argsort(-self._total(passing), kind="stable")
        return [self._hosts[index] for index in order[passing[order]].tolist()]

    def _total(self, passing: Mask) -> Vector:
        total = self._jitter.copy()
        for weigher, raw, multiplier in self._columns():
            lowest, span = self._bounds(weigher, raw[passing])
            if span:
                total += multiplier * ((raw - lowest) / span)
        return total

    def _reweigh(self, states: Sequence[Any], changed: int) -> None:
        for weigher, raw, _ in self._columns():
            if type(weigher).weigh_objects is weights.BaseWeigher.weigh_objects:
                raw[changed] = self._weigh(weigher, [states[changed]])[0]
            else:
                # It may weigh hosts against one another.
                raw[:] = self._weigh(weigher, states)

    def _columns(self) -> Iterator[tuple[Any, Vector, Vector]]:
        return zip(self._weighers, self._raw, self._multipliers, strict=True)

    def _weigh(self, weigher: Any, states: Sequence[Any]) -> Vector:
        wrap = self._filtered.host_manager.weight_handler.object_class
        weighed = [wrap(state, 0.0) for state in states]
        return np.array(weigher.weigh_objects(weighed, self._filtered.spec), float)

    def _bounds(self, weigher: Any, raw: Vector) -> tuple[float, float]:
        """The weight that Nova normalises to 0, and how far above it the 1 lies."""
        lowest, highest = self._ranges.get(weigher, (np.inf, -np.inf))
        lowest = min(lowest, raw.min()) if weigher.minval is None else weigher.minval
        highest = max(highest, raw.max()) if weigher.maxval is None else weigher.maxval
        return float(lowest), float(highest - lowest)


def _multipliers(weigher: Any, states: Sequence[Any]) -> Vector:
    if not can_estimate(weigher):
        return np.array([weigher.weight_multiplier(state) for state in states], float)
    # Nova's own look at nothing but the aggregates.
    keys = [frozenset(map(id, state.aggregates)) for state in states]
    samples = dict(zip(keys, states, strict=True))
    values = {key: weigher.weight_multiplier(state) for key, state in samples.items()}
    return np.array([values[key] for key in keys], float)
