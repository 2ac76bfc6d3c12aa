"""The docs name files and quote messages, which must still exist."""

import re
import textwrap
from pathlib import Path
from types import CodeType

from nova_holistic.solver import registry
from tests.solver import test_plugins

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "nova_holistic"
GUIDE = (ROOT / "CONTRIBUTING.md").read_text()


def test_every_path_in_the_contributors_guide_exists():
    paths = re.findall(r"`([\w./]+(?:/|\.(?:py|rst|md|cfg|toml|yaml)))`", GUIDE)
    paths += re.findall(r"\]\(([^)#]+)", GUIDE)

    assert paths
    assert [
        p for p in paths if not ((ROOT / p).exists() or (SOURCE / p).exists())
    ] == []


def test_every_class_and_function_in_the_contributors_guide_exists():
    files = [*SOURCE.rglob("*.py"), ROOT / "tests/plugins/example/example_plugins.py"]
    source = "\n".join(file.read_text() for file in files)
    defined = set(re.findall(r"(?m)(?:class |def |^ *(?=\w+:))(\w+)", source))
    quoted = re.findall(r"`(_?[A-Z]\w+(?:\.(?!md)\w+)?|\w+(?=\(\)))(?:\(\))?`", GUIDE)
    names = {name for each in quoted for name in each.split(".")}

    assert names
    assert names - defined == set()


def test_the_constraint_in_the_contributors_guide_passes_its_test(monkeypatch):
    scope = dict(vars(test_plugins))
    for block in re.findall(r"(?s)```python\n(.*?) *```", GUIDE):
        exec(textwrap.dedent(block), scope)
    load = registry.load_class
    # In place of the entry point that the guide adds to setup.cfg.
    monkeypatch.setattr(
        registry,
        "load_class",
        lambda *args: scope["BootBurst"] if "boot_burst" in args else load(*args),
    )

    scope["test_no_host_gets_more_than_four_servers_at_once"]()


def test_the_readme_links_to_every_page_and_to_no_missing_file():
    links = set(re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text()))
    pages = {f"doc/{page.name}" for page in ROOT.glob("doc/*.rst")} - {"doc/index.rst"}

    assert pages - links == set()
    assert [link for link in links if not (ROOT / link).exists()] == []


def strings_in(constants):
    for each in constants:
        if isinstance(each, str):
            yield each
        elif isinstance(each, CodeType):
            yield from strings_in(each.co_consts)
        elif isinstance(each, tuple | frozenset):
            yield from strings_in(each)


def test_every_message_under_troubleshooting_is_in_the_source():
    page = (ROOT / "doc" / "troubleshooting.rst").read_text()
    terms = re.findall(r"(?m)^(``.*``)\n   \S", page)
    quoted = re.findall(r"``(.+?)``", " ".join(terms))
    # The compiler joins the messages that span several lines. Not ast.parse, which
    # in Python 3.11 fails if another thread parses at the same time.
    codes = [compile(file.read_text(), file, "exec") for file in SOURCE.rglob("*.py")]
    strings = "\n".join(strings_in(codes))

    assert quoted
    assert [message for message in quoted if message not in strings] == []
