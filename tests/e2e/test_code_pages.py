"""``topology sync`` with a spreadsheet's CSV in a Windows code page."""

from tests.e2e.test_tools import feeds, sync

__all__ = ["sync"]


def test_a_misread_list_relabels_nothing(cloud, command, sync, tmp_path):
    def send(feed, encoding, *words):
        path = tmp_path / "windows.csv"
        path.write_text(f"host,power\nr1-h1,{feed}\n", encoding)
        return command("topology", "sync", path, *words)

    western = send("süd", "cp1252")
    assert western.status == 0 and "read as Western text: süd" in western.err

    misread = send("юг", "cp1251")
    assert misread.status == 2 and "line 2" in misread.err
    assert feeds(cloud) == {"süd": ["r1-h1"]}

    assert send("юг", "cp1251", "--encoding", "cp1251").status == 0
    assert feeds(cloud) == {"юг": ["r1-h1"]}
