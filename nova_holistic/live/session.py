"""A session that outlasts a short outage, and never waits for ever."""

from typing import Any

from keystoneauth1 import session

#: Seconds, unless ``api_timeout`` is set. Nova itself waits 60 s for a cell.
TIMEOUT = 120
#: keystoneauth waits 0.5, 1, 2 and 4 s. It counts a time-out as a failure to connect,
#: so those get one more try only. A 504 is a time-out too.
_RETRIES = {
    "status_code_retries": 4,
    "retriable_status_codes": [429, 502, 503],
    "connect_retries": 1,
}


class RetryingSession(session.Session):
    def __init__(self, timeout: float | None = None, **options: Any) -> None:
        super().__init__(timeout=timeout or TIMEOUT, **options)

    def request(self, url: str, method: str, *args: Any, **options: Any) -> Any:
        # Any other POST may have taken effect although its answer was lost.
        is_sign_in = url.partition("?")[0].endswith("/auth/tokens")
        if method in ("GET", "HEAD", "PUT") or is_sign_in:
            options = _RETRIES | options
        return super().request(url, method, *args, **options)
