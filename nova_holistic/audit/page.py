"""The audit as one self-contained page."""

import base64
import hashlib
from collections import Counter, defaultdict
from importlib import resources
from typing import NamedTuple

import jinja2

from nova_holistic.audit.checks import Audit
from nova_holistic.model.hosts import ZONE
from nova_holistic.model.text import natural_key, plain

#: Browsers are slow to show a table with more rows than this.
MAX_ROWS = 2000


class _Tile(NamedTuple):
    """One host's square on the map."""

    name: str
    fill: float
    state: str
    findings: list[str]


def render(audit: Audit) -> str:
    files = resources.files(__package__)
    script = (files / "page.js").read_text()
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    pages = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    return pages.from_string((files / "page.html").read_text()).render(
        audit=audit,
        counts=Counter(finding.check for finding in audit.findings),
        zones=_map(audit),
        servers=sum(bool(server.host) for server in audit.state.cloud.servers),
        most_rows=MAX_ROWS,
        script=script,
        script_digest=digest,
    )


def _map(audit: Audit) -> dict[str, dict[str, list[_Tile]]]:
    """Hosts by zone, then by domain. Unlabelled hosts come first, with no name."""
    marks: dict[str, set[str]] = defaultdict(set)
    for finding in audit.findings:
        for name in finding.hosts:
            marks[name].add(finding.check)
    zones: dict[str, dict[str, list[_Tile]]] = defaultdict(lambda: defaultdict(list))
    placed = (
        (host.labels.get(ZONE, ""), host.labels.get(audit.level, ""), host.node, node)
        for node, host in audit.state.hosts.items()
    )
    for zone, domain, name, node in sorted(
        placed, key=lambda p: [*map(natural_key, p[:3])]
    ):
        state = "down" if not node.up else "" if node.enabled else "disabled"
        fill = node.fill(audit.usage[node])
        zones[zone][domain].append(_Tile(name, fill, state, sorted(marks[node.name])))
    return zones
