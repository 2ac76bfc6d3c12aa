"""Adds the hints to a stack's templates.

Each use of a nested template that needs hints gets a copy of it, since another use has
other holds. All else stays as it was written, so that the stack can be updated.
"""

import json
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from nova_holistic.files.values import Invalid
from nova_holistic.model.hints import HOLD
from nova_holistic.model.rules import hint_name
from nova_holistic.patterns.hot import further, sites
from nova_holistic.patterns.hot.files import ROOT, Files
from nova_holistic.patterns.hot.resources import Resource
from nova_holistic.patterns.hot.roles import ServerSite
from nova_holistic.patterns.hot.stacks import Stack
from nova_holistic.patterns.pattern import (
    OTHER_MEMBER,
    PoolTokens,
    Role,
    RoleGroup,
    Volume,
)
from nova_holistic.patterns.tokens import FURTHER, POOL_HINT

#: The parameter of a member's template that has its volumes' hints, by index.
POOLS_PARAMETER = "holistic_pools"
#: The parameter that says whose pools each member uses, as ``further.lenders`` does.
LENDERS_PARAMETER = "holistic_lenders"


class _Steered(NamedTuple):
    """A volume for which the plan has chosen a pool."""

    resource: Resource
    volume: Volume
    server: Resource
    token: str
    zone: str | None


class Rewriting:
    """Builds the changed templates. Those that were read are not changed."""

    def __init__(
        self,
        files: Files,
        server_sites: Sequence[ServerSite],
        holds: Mapping[str, str],
        pools: PoolTokens,
    ) -> None:
        self._files, self._holds = files, holds
        self._templates = {sites.of(None): dict(files.template(ROOT).root)}
        self._keys: dict[sites.Site, str] = {}
        self._given_index: set[sites.Site] = set()
        self._group_tokens: dict[RoleGroup | None, str] = {
            role.group: token
            for site in server_sites
            for role in _roles(site)
            if role.group and (token := self._token(role))
        }
        #: By the site of the servers, if any of their volumes has a pool.
        self._lenders = {
            sites.of(site.servers[0].resource): further.lenders(site)
            for site in server_sites
            if any(_with_pools([site], pools))
        }
        for site in server_sites:
            self._add_server_hints(site)
        self._add_pool_hints(server_sites, pools)

    @property
    def template(self) -> dict[str, Any]:
        return self._templates[sites.of(None)]

    @property
    def copies(self) -> dict[str, dict[str, Any]]:
        return {key: self._templates[site] for site, key in self._keys.items()}

    def _token(self, role: Role) -> str | None:
        return self._holds.get(role.shares_token_of or role.name)

    def _add_server_hints(self, site: ServerSite) -> None:
        resource = site.servers[0].resource
        hints: dict[str, Any] = _inherited(site)
        groups = {each.hints.group for each in site.servers}
        if token := next(map(self._token, _roles(site)), None):
            hints[hint_name(HOLD)] = token
            if site.has_indexes:
                index = self._lender_or_index(resource, resource) or ["0"]
                hints[hint_name(HOLD)] = _joined(resource.stack, f"{token}.", index)
        elif len(groups) == 1 and (token := self._group_tokens.get(groups.pop())):
            # So that it leaves the held hosts to the members that have yet to boot.
            hints[hint_name(HOLD)] = f"{token}.{OTHER_MEMBER}"
        for key, value in hints.items():
            self._edit(resource, sites.with_hint, key, value)

    def _add_pool_hints(
        self, server_sites: Sequence[ServerSite], pools: PoolTokens
    ) -> None:
        by_site = defaultdict(list)
        for each in _with_pools(server_sites, pools):
            by_site[sites.of(each.resource)].append(each)
        for found in by_site.values():
            resource, volume, _, token, zone = found[0]
            is_by_index = bool(sites.index(resource))
            if is_by_index:
                token, zone = self._looked_up(found)
            # A member that has no lender gets no token. Cinder then refuses its volume,
            # which is right only if that volume has a rule of its own.
            if any(each.volume.relations for each in found) or not is_by_index:
                self._edit(resource, sites.with_hint, POOL_HINT, token)
            # Otherwise Cinder would look only in its default zone.
            if zone and not volume.zone:
                self._edit(resource, sites.with_property, "availability_zone", zone)

    def _looked_up(self, found: Sequence[_Steered]) -> tuple[Any, Any]:
        """Return expressions that take a member's token and zone from a table."""
        volume, _, server, _, zone = found[0]
        table = {
            f"{sites.index(each.resource)}{ending}": [each.token, each.zone]
            for each in found
            for ending in ("", FURTHER)
        }
        (key,) = self._lender_or_index(volume, server)
        path = [
            *self._add_table(volume.stack, POOLS_PARAMETER, volume.name, table),
            key,
        ]
        return {"get_param": [*path, 0]}, zone and {"get_param": [*path, 1]}

    def _lender_or_index(self, resource: Resource, server: Resource) -> list[Any]:
        """For a server or its volume. Both read one table, so that they agree."""
        index = self._index(resource)
        if not (lenders := self._lenders.get(sites.of(server))):
            return index
        name = sites.name(server)
        path = self._add_table(resource.stack, LENDERS_PARAMETER, name, lenders)
        return [{"get_param": [*path, *index]}]

    def _add_table(
        self, stack: Stack, parameter: str, name: str, table: Any
    ) -> list[str]:
        """Return the path to it, for ``get_param``."""
        declared = self._template(stack).get("parameters") or {}
        tables = declared.get(parameter, {}).get("default", {})
        self._declare(stack, parameter, "json", {**tables, name: table})
        return [parameter, name]

    def _index(self, resource: Resource) -> list[Any]:
        """Return the parts of its index, and pass down those of the outer groups."""
        owner = resource.stack.owner
        if owner and sites.index(owner) and sites.of(owner) not in self._given_index:
            self._given_index.add(sites.of(owner))
            index = _joined(owner.stack, "", self._index(owner))
            self._edit(owner, sites.with_property, sites.INDEX_PARAMETER, index)
            self._declare(resource.stack, sites.INDEX_PARAMETER, "string", "")
        return sites.index_parts(resource)

    def _declare(self, stack: Stack, name: str, kind: str, default: Any) -> None:
        key, template = stack.dialect.key, self._template(stack)
        declared = {key("type"): key(kind), key("default"): default}
        others = template.get(key("parameters")) or {}
        template[key("parameters")] = {**others, name: declared}

    def _edit(self, resource: Resource, edit: Any, *arguments: Any) -> None:
        template = self._template(resource.stack)
        section, name = (
            resource.stack.dialect.key("resources"),
            sites.top(resource).name,
        )
        changed = edit(resource, template[section][name], *arguments)
        template[section] = {**template[section], name: changed}

    def _template(self, stack: Stack) -> dict[str, Any]:
        """Return the template of this use, which is copied when it is first needed."""
        if (site := sites.of(stack.owner)) not in self._templates:
            assert stack.owner
            self._templates[site] = dict(stack.template.root)
            self._keys[site] = self._new_key(stack.template.key)
            self._edit(stack.owner, sites.with_type, self._keys[site])
        return self._templates[site]

    def _new_key(self, original: str) -> str:
        stem, ending = posixpath.splitext(original)
        number = len(self._keys) + 1
        while (key := f"{stem}.holistic-{number}{ending}") in self._files.texts:
            number += len(self._files.texts) + 1000
        return key


def as_text(template: Mapping[str, Any]) -> str:
    return json.dumps(template, ensure_ascii=False)


def _roles(site: ServerSite) -> list[Role]:
    return [each.part_of for each in site.servers if isinstance(each.part_of, Role)]


def _with_pools(
    server_sites: Sequence[ServerSite], pools: PoolTokens
) -> Iterator[_Steered]:
    for server in (each for site in server_sites for each in site.servers):
        for resource, volume in server.volumes.items():
            assert server.part_of
            if pool := pools.get((server.part_of.name, server.nth, volume.name)):
                yield _Steered(resource, volume, server.resource, *pool)


def _inherited(site: ServerSite) -> dict[str, str]:
    parts = dict.fromkeys(each.part_of for each in site.servers if each.part_of)
    hints = {key: text for each in parts for key, text in each.inherited.items()}
    for each in parts:
        for key, text in hints.items():
            if list(each.all_hints.get(key, ())) != [text]:
                cause = f"only some of these servers have {key} from their groups"
                raise Invalid(f"{cause}; state it in their own hints", *each.key_path)
    return hints


def _joined(stack: Stack, start: str, parts: Sequence[Any]) -> Any:
    """Return an expression for the start, and then the parts with "-" between them."""
    first, *rest = parts
    if type(first) is str:
        return start + "-".join(parts)
    items = list(filter(None, (start, first, "".join(f"-{each}" for each in rest))))
    function = "list_join" if stack.dialect.is_hot else "Fn::Join"
    return {function: ["", items]} if len(items) > 1 else first
