"""Calling one of a cloud's APIs."""

from collections.abc import Iterator
from typing import Any

from keystoneauth1 import adapter, exceptions

from nova_holistic.model.errors import InputError

#: The status of a call that timed out, whether at a proxy or here.
TIMED_OUT = 504


class CloudError(InputError):
    """The cloud cannot be reached, or refuses a call."""

    def __init__(
        self,
        message: str,
        status: int | None = None,
        reason: str = "",
        service: str = "",
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.status = status
        self.service = service

    @property
    def is_denial(self) -> bool:
        """Whether the user lacks the rights."""
        return self.status in (401, 403)


class NotInCatalog(CloudError):
    pass


class Service:
    """A JSON client for one service of the catalog. It raises CloudError."""

    def __init__(
        self, title: str, config: Any, kind: str, microversion: str | None = None
    ) -> None:
        """``config`` is openstacksdk's, for one cloud."""
        self.title = title
        self._client = adapter.Adapter(
            config.get_session(),
            service_type=kind,
            interface=config.get_interface(kind),
            region_name=config.get_region_name(kind),
            endpoint_override=config.get_endpoint(kind),
            default_microversion=microversion,
        )
        self._base_url: str | None = None

    @property
    def endpoint(self) -> str:
        try:
            return str(self._client.get_endpoint())
        except exceptions.ClientException as error:
            raise self._unreachable(error) from None

    def call(self, method: str, path: str, body: Any = None, **query: Any) -> Any:
        try:
            response = self._client.request(
                path,
                method,
                endpoint_override=self._find_base_url(),
                json=body,
                params=query,
                raise_exc=False,
            )
        except exceptions.ClientException as error:
            # The service may have moved.
            self._base_url = None
            raise self._unreachable(error) from None
        if not response.ok:
            status, reason = response.status_code, _reason(response)
            refusal = f"{self.title} refused {method} {path}: {reason} (HTTP {status})"
            raise CloudError(refusal, status, reason, self.title)
        return response.json() if response.content else None

    def _unreachable(self, error: Exception) -> CloudError:
        is_absent = isinstance(error, exceptions.EndpointNotFound)
        has_timed_out = isinstance(error, exceptions.ConnectTimeout)
        return (NotInCatalog if is_absent else CloudError)(
            f"cannot reach {self.title}: {error}",
            TIMED_OUT if has_timed_out else None,
            service=self.title,
        )

    def _find_base_url(self) -> str:
        """keystoneauth copies the whole catalog at each look-up, so this keeps one."""
        # It takes an override to be a format string.
        self._base_url = url = (
            self._base_url
            or self._client.endpoint_override
            or (self._client.get_endpoint() or "").replace("%", "%%")
        )
        return url

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, **query)

    def find(self, path: str) -> Any:
        """As ``get``, but returns None for a 404."""
        try:
            return self.get(path)
        except CloudError as error:
            if error.status != 404:
                raise
            return None

    def pages(
        self, path: str, key: str, marker: str = "id", **query: Any
    ) -> Iterator[Any]:
        """Yields every entry of a paged list once.

        Nova links to the next page only from a full one, and may drop entries after
        it has cut a page. So the end is a page that has nothing new.
        """
        seen: set[str] = set()
        markers: list[str] = []
        while True:
            try:
                page = self.get(path, **query, marker=markers[-1] if markers else None)
            except CloudError as error:
                if error.status not in (400, 404) or not markers:
                    raise
                # That entry has been deleted since. Go on from the one before it.
                markers.pop()
                continue
            if not (new := [each for each in page[key] if each[marker] not in seen]):
                if any(link["rel"] == "next" for link in page.get(f"{key}_links", ())):
                    raise CloudError(f"{self.title} gives no next page of {path}")
                return
            markers += (each[marker] for each in new)
            seen.update(markers[-len(new) :])
            yield from new


def _reason(response: Any) -> str:
    try:
        body = response.json()
        # Heat has more keys beside it.
        (fault,) = [body["error"]] if "error" in body else body.values()
        message = fault[0]["detail"] if isinstance(fault, list) else fault["message"]
    except (ValueError, LookupError, TypeError, AttributeError):
        message = response.reason
    return " ".join(str(message).split())
