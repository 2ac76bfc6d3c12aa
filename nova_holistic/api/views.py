"""What a tenant sees of the scheduler's answers. Whatever is not named here is not."""

import hmac
import json
from collections.abc import Iterable, Mapping
from typing import Any

Answer = Mapping[str, Any]


class Disguise:
    """Ids that within a project are equal exactly when the domain is."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()

    def id(self, project: str, level: str, domain: str) -> str:
        message = json.dumps([project, level, domain]).encode()
        return hmac.new(self._secret, message, "sha256").hexdigest()[:32]

    def locality(self, project: str, answer: Answer) -> Any:
        return answer["locality"] and {
            level: domain and self.id(project, level, domain)
            for level, domain in answer["locality"].items()
        }

    def resident(self, project: str, answer: Answer) -> dict[str, Any]:
        return resident(answer) | {"locality": self.locality(project, answer)}


def resident(answer: Answer) -> dict[str, Any]:
    return _only(answer, "server", "locality", "hostname", "addresses")


def of_project(project: str, members: Iterable[Answer]) -> list[Answer]:
    """An admin can boot into another project's group."""
    return [each for each in members if each["project"] == project]


def rule(answer: Answer, in_full: bool) -> dict[str, Any]:
    shown = _only(answer, "rule", "level", "source", "server", "hard", "holds")
    return shown | (
        _only(answer, "detail") if in_full else {"rule": answer["for_tenant"]}
    )


def outcome(answer: Answer, in_full: bool) -> dict[str, Any]:
    shown = _only(answer, "fits", "reason", "conflict")
    if "suggestions" in answer:
        shown["suggestions"] = [
            _only(each, "key", "value", "text")
            if in_full
            else {"key": each["key"], "text": each["vague"]}
            for each in answer["suggestions"]
        ]
    return shown | (_only(answer, "hosts", "stages", "detail") if in_full else {})


def _only(answer: Answer, *keys: str) -> dict[str, Any]:
    return {key: answer[key] for key in keys if key in answer}
