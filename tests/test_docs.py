"""The docs name files and quote messages, which must still exist."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "nova_holistic"


def test_the_readme_links_to_every_page_and_to_no_missing_file():
    links = set(re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text()))
    pages = {f"doc/{page.name}" for page in ROOT.glob("doc/*.rst")} - {"doc/index.rst"}

    assert pages - links == set()
    assert [link for link in links if not (ROOT / link).exists()] == []


def test_every_message_under_troubleshooting_is_in_the_source():
    page = (ROOT / "doc" / "troubleshooting.rst").read_text()
    terms = re.findall(r"(?m)^(``.*``)\n   \S", page)
    quoted = re.findall(r"``(.+?)``", " ".join(terms))
    # From the syntax tree, which has joined the messages that span several lines.
    strings = "\n".join(
        node.value
        for file in SOURCE.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )

    assert quoted
    assert [message for message in quoted if message not in strings] == []
