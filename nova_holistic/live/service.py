"""Calling one of a cloud's APIs."""

from collections.abc import Iterator
from typing import Any

from keystoneauth1 import adapter, exceptions

from nova_holistic.model.errors import InputError


class CloudError(InputError):
    """The cloud cannot be reached, or refuses a call."""

    def __init__(
        self, message: str, status: int | None = None, reason: str = ""
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.status = status


class NotInCatalog(CloudError):
    pass


class Service:
    def __init__(
        self, title: str, config: Any, kind: str, microversion: str | None = None
    ) -> None:
        """``config`` is openstacksdk's, for one cloud."""
        self._title = title
        self._client = adapter.Adapter(
            config.get_session(),
            service_type=kind,
            interface=config.get_interface(kind),
            region_name=config.get_region_name(kind),
            endpoint_override=config.get_endpoint(kind),
            default_microversion=microversion,
        )

    def call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        try:
            response = self._client.request(
                path, method, json=body, params=query, raise_exc=False
            )
        except exceptions.ClientException as error:
            is_absent = isinstance(error, exceptions.EndpointNotFound)
            raise (NotInCatalog if is_absent else CloudError)(
                f"cannot reach {self._title}: {error}"
            ) from None
        if not response.ok:
            status, reason = response.status_code, _reason(response)
            refusal = f"{self._title} refused {method} {path}: {reason} (HTTP {status})"
            raise CloudError(refusal, status, reason)
        return response.json() if response.content else None

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, **query)

    def find(self, path: str) -> Any:
        """None if there is no such thing."""
        try:
            return self.get(path)
        except CloudError as error:
            if error.status != 404:
                raise
            return None

    def pages(
        self, path: str, key: str, marker: str = "id", **query: Any
    ) -> Iterator[Any]:
        while True:
            page = self.get(path, **query)
            yield from page[key]
            if not (page[key] and page.get(f"{key}_links")):
                return
            query["marker"] = page[key][-1][marker]


def _reason(response: Any) -> str:
    try:
        body = response.json()
        # Heat has more keys beside it.
        (fault,) = [body["error"]] if "error" in body else body.values()
        words = fault[0]["detail"] if isinstance(fault, list) else fault["message"]
    except (ValueError, LookupError, TypeError, AttributeError):
        words = response.reason
    return " ".join(str(words).split())
