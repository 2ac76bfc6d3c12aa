"""Wording a refusal for the tenant."""

from nova_holistic.model.plan import Refusal, Verdict

#: Nova cuts a fault at 255 characters, and puts these words first.
ROOM = 255 - len("No valid host was found. ")

NO_ROOM = "There are not enough hosts available."
_WITHOUT_CAUSE = {
    Verdict.NO_ROOM: NO_ROOM,
    Verdict.OUT_OF_TIME: (
        "The scheduler ran out of time before it found a placement; there may be "
        "room. Try again, or with fewer servers at once."
    ),
    Verdict.SOLVER_FAILED: (
        "The scheduler's solver failed and a simpler search found no placement; "
        "there may be room. Try again, or ask the operator."
    ),
}
_PIN = "in the availability zone that the server is pinned to"


def describe(refusal: Refusal) -> str:
    if refusal.verdict is not Verdict.RULE:
        return _WITHOUT_CAUSE[refusal.verdict]

    rules = list(dict.fromkeys(cause.rule for cause in refusal.causes))
    where = f" {_PIN}" if refusal.pinned_to_zone else ""
    advice = next((cause.advice for cause in refusal.causes if cause.advice), "")
    if len(rules) > 1:
        advice = "Loosen one of them."
    for shown in range(len(rules), 0, -1):
        named = rules[:shown] + ["other rules"] * (shown < len(rules))
        fault = f"Cannot satisfy {_listed(named)}{where}. {advice}".strip()
        if len(fault) <= ROOM:
            break
    return shorten(fault)


def shorten(fault: str) -> str:
    return fault if len(fault) <= ROOM else fault[: ROOM - 3] + "..."


def _listed(names: list[str]) -> str:
    *others, last = names
    return f"{', '.join(others)} together with {last}" if others else last
