"""Reads openapi.yaml, which gives the routes and validates each request."""

import json
import re
from collections.abc import Mapping
from http import HTTPStatus
from importlib import resources
from typing import Any, NamedTuple
from urllib import parse

import jsonschema
import yaml

from nova_holistic.model.typos import quote_input
from nova_holistic.wire import RequestError

_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"


class Route(NamedTuple):
    operation: Mapping[str, Any]
    #: The UUIDs in the path, by their names.
    parameters: dict[str, str]

    @property
    def name(self) -> str:
        return str(self.operation["operationId"])

    @property
    def limit(self) -> str:
        """The name of the per-project limit that the route counts against."""
        return str(self.operation["x-limit"])

    @property
    def query_schemas(self) -> dict[str, Any]:
        """The schema of each parameter in the query, by its name."""
        listed = self.operation.get("parameters", ())
        return {p["name"]: p["schema"] for p in listed if p.get("in") == "query"}

    @property
    def takes_files(self) -> bool:
        return bool(self.operation.get("x-files"))

    @property
    def is_public(self) -> bool:
        return self.operation.get("security") == []


class OpenApiDocument:
    def __init__(self) -> None:
        text = (resources.files(__package__) / "openapi.yaml").read_text()
        self.document: dict[str, Any] = yaml.safe_load(text)
        self._paths = {
            re.compile(
                re.sub(r"{(\w+)}", lambda m: f"(?P<{m[1]}>{_UUID})", path.rstrip("/"))
            ): methods
            for path, methods in self.document["paths"].items()
        }

    def methods(self, path: str) -> dict[str, Route]:
        for pattern, methods in self._paths.items():
            if match := pattern.fullmatch(path.rstrip("/")):
                found = {name: uuid.lower() for name, uuid in match.groupdict().items()}
                return {m.upper(): Route(each, found) for m, each in methods.items()}
        return {}

    def body(self, route: Route, data: bytes) -> Any:
        try:
            body = json.loads(data)
            # A lone surrogate is valid JSON, but nothing can store it.
            json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
        except (ValueError, RecursionError):
            raise RequestError(
                HTTPStatus.BAD_REQUEST, "The body is not JSON, or is nested too deep."
            ) from None
        schema = route.operation["requestBody"]["content"]["application/json"]["schema"]
        self._check(schema, body, "body")
        defaults = {
            name: each["default"]
            for name, each in schema.get("properties", {}).items()
            if "default" in each
        }
        return defaults | body

    def query(self, route: Route, text: str) -> dict[str, list[str]]:
        """Each parameter's values. A mistyped name is refused, not ignored."""
        query = parse.parse_qs(text, keep_blank_values=True)
        schema = {"properties": route.query_schemas, "additionalProperties": False}
        self._check(schema, query, "query")
        return query

    def _check(self, schema: Mapping[str, Any], given: Any, whole: str) -> None:
        if error := jsonschema.exceptions.best_match(
            self.validator(schema).iter_errors(given)
        ):
            where = (
                quote_input(".".join(map(str, error.absolute_path)))
                if error.absolute_path
                else whole
            )
            cause = (
                error.message
                if len(error.message) < 200
                else f"it fails {error.validator}"
            )
            raise RequestError(HTTPStatus.BAD_REQUEST, f"Invalid {where}: {cause}.")

    def validator(self, schema: Mapping[str, Any]) -> Any:
        return jsonschema.Draft202012Validator(
            {**schema, "components": self.document["components"]}
        )
