"""Cutting a list of servers into pages."""

from unittest import mock

from nova_holistic.scheduler.rpc.listings import Listings


def pages(limit, **databases):
    """Each database has entries by id."""

    def source(entries):
        def read(below, most):
            ids = sorted((each for each in entries if each < below), reverse=True)
            return {each: entries[each] for each in ids[:most]}

        return read

    listings = Listings(mock.Mock(), mock.Mock())
    listings._sources = lambda what: {k: source(v) for k, v in databases.items()}
    page = listings.page("servers", None, limit)
    yield page["servers"]
    while page["next"]:
        page = listings.page("servers", page["next"], limit)
        yield page["servers"]


def test_neither_an_empty_database_nor_a_page_of_dropped_rows_ends_the_list():
    cell = {1: "a", 2: "b", 3: "c", 4: None, 5: None}

    assert list(pages(2, api={}, one=cell, two={9: "d"})) == [
        [],
        [],
        ["c", "b"],
        ["a"],
        ["d"],
    ]


def test_long_entries_make_short_pages():
    cell = {nth: str(nth) * 600_000 for nth in range(1, 6)}

    found = [[each[0] for each in page] for page in pages(1000, one=cell)]

    assert found == [["5", "4"], ["3", "2"], ["1"]]
