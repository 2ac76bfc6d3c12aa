"""Which refusals of the benchmarks' replay need no check of their own."""

import pytest

from benchmarks.replay import Call, RequestRow


def call(row, servers=2):
    return Call(RequestRow(*row.split(",")), servers)


@pytest.mark.parametrize(
    ("refused", "later", "servers", "is_implied"),
    [
        ("8,16,1,,,", "8,16,1,,,", 2, True),
        ("8,16,1,,,", "16,32,1,affinity,1,", 3, True),
        ("8,16,1,affinity,1,", "8,16,1,affinity,1,", 2, True),
        ("8,16,1,,,", "8,16,1,,,", 1, False),
        ("8,16,1,,,", "4,32,1,,,", 2, False),
        ("8,16,1,,,", "16,8,1,,,", 2, False),
        ("8,16,1,,,", "8,16,2,,,", 2, False),
        ("8,16,1,affinity,1,", "8,16,1,,,", 2, False),
        ("8,16,1,affinity,1,", "8,16,1,affinity,2,", 2, False),
        ("8,16,1,fault_domain,1,0", "8,16,1,fault_domain,1,1", 2, False),
    ],
)
def test_a_refusal_implies_only_those_of_calls_that_ask_no_less(
    refused, later, servers, is_implied
):
    assert call(later, servers).asks_no_less_than(call(refused)) is is_implied
