"""A server's explanation, worded for a table. Other formats get the API's fields."""

from collections.abc import Mapping
from typing import Any

_VERDICTS = {True: "holds", False: "BROKEN", None: "not judged"}


def in_words(reply: Mapping[str, Any]) -> dict[str, Any]:
    """Without the fields that are empty."""
    fields = {**reply, "rules": list(map(_rule, reply["rules"])) or ["none"]}
    if "destinations" in reply:
        # The first of the destinations is the same host.
        fields.pop("hosts", None)
    return _filled(fields)


def _filled(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _filled(value) if isinstance(value, dict) else value
        for key, value in fields.items()
        if value not in (None, [])
    }


def _rule(rule: Mapping[str, Any]) -> str:
    verdict = _VERDICTS[rule["holds"]] if rule["hard"] else "not a hard rule"
    words = [f"{rule['rule']} ({rule['source']}): {verdict}.", rule["note"]]
    words.append(rule.get("detail"))
    if rule["moves"]:
        words.append(f"At least {rule['moves']} must move.")
    if rule.get("repair"):
        words.append(f"Run: {rule['repair']}")
    return " ".join(filter(None, words))
