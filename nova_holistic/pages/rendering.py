"""Filling in a page's template."""

import base64
import hashlib
from importlib import resources

import jinja2

from nova_holistic.model.text import plain

#: Browsers are slow to show a table with more rows than this.
MAX_ROWS = 2000


def render(template: str, **values: object) -> str:
    script = (resources.files(__package__) / "search.js").read_text()
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    pages.globals["most_rows"] = MAX_ROWS
    pages.filters["number"] = "{:,}".format
    return pages.get_template(template).render(
        values, script=script, script_digest=digest
    )
