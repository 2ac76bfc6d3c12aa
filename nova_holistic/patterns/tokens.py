"""Tokens that send a server to its hold and a volume to its pool, and reveal neither.

Each role of a pattern has a random token. ``TOKEN.INDEX`` is for the hold of that
index, and ``TOKEN`` alone for any hold of the role that is still free. ``TOKEN.INDEX+``
is for a server with no hold, whose volumes are in the same pools as that index's.
"""

import hmac
import json
import secrets

from nova_holistic.model.rules import PREFIX

FURTHER = "+"
POOL_HINT = f"{PREFIX}:pool"
#: The filter that asks our host manager in Cinder about a volume type, by its id.
TYPE_FILTER = "holistic_volume_type"
#: The capability that holds the answer: ``zone``, and ``free_gb`` if the pool suits.
ROOM_CAPABILITY = "holistic_verdict"


def of_role(token: str) -> str:
    return token.partition(".")[0]


def may_take(token: str | None, hold_token: str) -> bool:
    """Whether a boot that brings ``token`` may take this hold, if that is free."""
    return token in (hold_token, of_role(hold_token))


def for_pool(secret: str, project: str, pool: str, salt: str | None = None) -> str:
    salt = secrets.token_hex(8) if salt is None else salt
    message = json.dumps([POOL_HINT, salt, project, pool]).encode()
    return f"{salt}.{hmac.new(secret.encode(), message, 'sha256').hexdigest()[:32]}"


def is_for_pool(token: str, secret: str, project: str, pool: str) -> bool:
    expected = for_pool(secret, project, pool, token.partition(".")[0])
    return token.isascii() and hmac.compare_digest(token, expected)
