"""What a tenant sees of the scheduler's answers. A key not named here is hidden."""

import hmac
import json
from collections.abc import Iterable, Mapping
from typing import Any

Answer = Mapping[str, Any]


class OpaqueIds:
    """Replaces domain names by ids, which cannot be compared between projects."""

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

    def server_locality(self, project: str, answer: Answer) -> dict[str, Any]:
        return server_locality(answer) | {"locality": self.locality(project, answer)}


def server_locality(answer: Answer) -> dict[str, Any]:
    return _only(answer, "server", "locality", "partition", "hostname", "addresses")


def of_project(project: str, members: Iterable[Answer]) -> list[Answer]:
    """Drops the servers that an admin has booted into this project's group."""
    return [each for each in members if each["project"] == project]


def rule(answer: Answer, sees_hardware: bool) -> dict[str, Any]:
    shown = _only(answer, "rule", "level", "source", "server", "hard", "holds")
    shown |= _only(answer, "moves", "note")
    if sees_hardware:
        return shown | _only(answer, "detail", "repair")
    moves = None if answer["has_secret_number"] else answer["moves"]
    return shown | {"rule": answer["for_tenant"], "moves": moves}


def group_rules(answer: Answer, sees_hardware: bool) -> dict[str, Any]:
    rules = [rule(each, sees_hardware) for each in answer["rules"]]
    return {"rules": rules, **_only(answer, "invalid", "enforced")}


def outcome(answer: Answer, sees_hardware: bool) -> dict[str, Any]:
    shown = _only(answer, "fits", "reason", "conflict")
    if "suggestions" in answer:
        shown["suggestions"] = [
            _only(each, "key", "value", "text")
            if sees_hardware
            else {"key": each["key"], "text": each["vague"]}
            for each in answer["suggestions"]
            if sees_hardware or each["vague"]
        ]
    if sees_hardware:
        shown |= _only(answer, "hosts", "destinations", "stages", "detail")
    return shown


def server_explanation(answer: Answer, sees_hardware: bool) -> dict[str, Any]:
    shown = _only(answer, "status", *(["host"] if sees_hardware else []), "partition")
    shown["rules"] = [rule(each, sees_hardware) for each in answer["rules"]]
    failure = answer["failure"]
    if failure and not sees_hardware:
        failure = _only(failure, "action", "request_id", "started_at", "cause")
    shown |= {"failure": failure, "tried": answer["tried"]}
    return shown | outcome(answer, sees_hardware)


def _only(answer: Answer, *keys: str) -> dict[str, Any]:
    return {key: answer[key] for key in keys if key in answer}
