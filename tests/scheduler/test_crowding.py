"""Widening shortlists for members that would share a host, and taking that back."""

import pytest

from nova_holistic.model.groups import Group, Member
from nova_holistic.model.hosts import Host
from nova_holistic.model.plan import Assignment, Method, Plan, Refusal, Verdict
from nova_holistic.model.problem import Kind, Option, Request
from nova_holistic.model.rules import Mode
from nova_holistic.scheduler.candidates.crowding import Crowding

HOSTS = {name: Host(name) for name in "abcm"}
GROUP = Group(Mode.SOFT_ANTI_AFFINITY, members=(Member(HOSTS["m"]),))
KIND = Kind(options=(), group=GROUP)


class Search:
    def __init__(self):
        self.widened_for = []

    def spread_out(self, wanted, crowded):
        self.widened_for.append("".join(sorted(host.name for host in crowded)))
        return True

    def narrow(self):
        self.widened_for.pop()


def plan(names, method=Method.MILP, refusing=False):
    placed = tuple(Assignment(Option(HOSTS[name], {})) for name in names)
    refused = {Request(KIND): Refusal(Verdict.OUT_OF_TIME)} if refusing else {}
    return Plan({Request(KIND, len(names)): placed}, refused, method)


@pytest.mark.parametrize(
    ("first", "widened_for"),
    [
        (plan("abc"), []),
        (plan("aab"), ["a"]),
        (plan("abm"), ["m"]),
        (plan("aab", Method.INCUMBENT), []),
        (plan("aab", Method.GREEDY), []),
        (plan("aa", refusing=True), []),
    ],
)
def test_only_a_finished_plan_that_shares_a_host_is_widened(first, widened_for):
    search = Search()

    assert Crowding().relieve(first, {KIND: (search, None)}) is bool(widened_for)
    assert search.widened_for == widened_for


@pytest.mark.parametrize(
    ("wider", "did_harm"),
    [
        (plan("abc"), False),
        (plan("abb"), False),
        (plan("aaa", Method.GREEDY), True),
        (plan("ab", Method.GREEDY, refusing=True), True),
    ],
)
def test_a_widening_that_did_harm_is_taken_back_for_good(wider, did_harm):
    crowding, search = Crowding(), Search()
    searchs = {KIND: (search, None)}
    crowding.relieve(plan("aab"), searchs)

    assert crowding.take_back(wider) is did_harm
    assert search.widened_for == ([] if did_harm else ["a"])
    assert not crowding.take_back(wider)
    assert crowding.relieve(plan("aab"), searchs) is not did_harm
