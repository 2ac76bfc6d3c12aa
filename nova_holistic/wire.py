"""The names by which the API, its clients and the scheduler find one another."""

SERVICE_TYPE = "holistic"

#: The scheduler's RPC endpoints beside Nova's own.
NAMESPACE = "holistic"
RPC_VERSION = "1.3"
#: The detail of the API's 503 if a scheduler answers that it has no such endpoints. The
#: tools tell a stock scheduler from an outage by it.
UNSUPPORTED = "The scheduler does not support this API. Ask the operator."

#: A server's metadata keys that turn rebalancing off, in any case. The API lists no
#: others. Watcher honours the second one too.
OPT_OUT_KEYS = ("holistic:rebalance", "optimize")


class RequestError(Exception):
    """An HTTP error for the API's caller. The message must be safe for a tenant."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
