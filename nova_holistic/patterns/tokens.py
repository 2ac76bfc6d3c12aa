"""Tokens that send a volume to a pool, without revealing the pool to the tenant."""

import hmac
import json
import secrets

from nova_holistic.model.rules import PREFIX

POOL_HINT = f"{PREFIX}:pool"
#: The filter that asks our host manager in Cinder about a volume type, by its id.
TYPE_FILTER = "holistic_volume_type"
#: The capability that holds the answer: ``zone``, and ``free_gb`` if the pool suits.
ROOM_CAPABILITY = "holistic_verdict"


def for_pool(secret: str, project: str, pool: str, salt: str | None = None) -> str:
    salt = secrets.token_hex(8) if salt is None else salt
    message = json.dumps([POOL_HINT, salt, project, pool]).encode()
    return f"{salt}.{hmac.new(secret.encode(), message, 'sha256').hexdigest()[:32]}"


def is_for_pool(token: str, secret: str, project: str, pool: str) -> bool:
    expected = for_pool(secret, project, pool, token.partition(".")[0])
    return token.isascii() and hmac.compare_digest(token, expected)
