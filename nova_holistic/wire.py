"""The names by which the API, its clients and the scheduler find one another."""

SERVICE_TYPE = "holistic"

#: The scheduler's RPC endpoints beside Nova's own.
NAMESPACE = "holistic"
RPC_VERSION = "1.2"


class RequestError(Exception):
    """Why the scheduler will not answer a question, in words fit for a tenant."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
