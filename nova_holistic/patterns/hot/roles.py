"""Sorts a stack's servers into roles, and into those that are not held."""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from nova_holistic.files.values import Invalid
from nova_holistic.patterns.hot import kinds, servers, sites, volumes
from nova_holistic.patterns.hot.created import Created
from nova_holistic.patterns.hot.files import Files
from nova_holistic.patterns.hot.resources import Resource
from nova_holistic.patterns.hot.unknowns import NotKnown
from nova_holistic.patterns.pattern import MOST_SERVERS, NotHeld, Role, Volume

_NO_INDEX = "the members of its group differ, and have no index of their own"


@dataclass(eq=False)
class Server:
    resource: Resource
    hints: servers.Hints
    index: str | None
    #: A role of one at first, and then the role or the entry that it is part of.
    part_of: Role | NotHeld | None = None
    nth: int = 0
    why_not_held: NotKnown | None = None
    volumes: dict[Resource, Volume] = field(default_factory=dict)


@dataclass
class ServerSite:
    """The servers that one definition creates, and that can be given hints."""

    servers: list[Server]
    has_indexes: bool


class Roles:
    def __init__(self, files: Files, resources: Sequence[Resource]) -> None:
        self.roles: dict[str, Role] = {}
        self.not_held: list[NotHeld] = []
        self.unattached_volumes: list[Volume] = []
        self.sites: list[ServerSite] = []
        self._files, self._created = files, Created(resources)
        kinds_of_server = (*kinds.SERVERS, *kinds.OPAQUE, kinds.UNKNOWN)
        found = [each for each in resources if each.kind in kinds_of_server]
        if len(found) > MOST_SERVERS:
            cause = f"there are {len(found):,} servers; the limit is {MOST_SERVERS:,}"
            raise Invalid(cause, *found[-1].lineage[0].definition.key_path)
        self._editability = sites.Editability(
            [x for x in resources if x.kind in (*kinds.SERVERS, kinds.VOLUME)]
        )
        by_site = defaultdict(list)
        self._servers = {each: self._server(each) for each in found}
        for server in self._servers.values():
            by_site[sites.of(server.resource)].append(server)
        for members in by_site.values():
            self._require_indexes(members)
        self._attach_volumes(
            {x for m in by_site.values() if _has_indexes(m) for x in m}
        )
        for members in by_site.values():
            self._add_roles(members)
            self._add_not_held(members)
            first = members[0].resource
            is_server = all(each.resource.kind in kinds.SERVERS for each in members)
            if is_server and not self._editability.obstacle(first):
                self.sites.append(ServerSite(members, _has_indexes(members)))

    def _server(self, resource: Resource) -> Server:
        server = Server(resource, servers.hints(resource), sites.index(resource))
        try:
            name = sites.name(resource)
            role = servers.role(self._created, resource, name, server.hints)
            if obstacle := self._editability.obstacle(resource):
                raise obstacle
            server.part_of = role
        except NotKnown as error:
            server.why_not_held = error
        if not resource.doubt and resource.kind == kinds.SERVER:
            self.unattached_volumes += volumes.made_by_nova(resource)
        return server

    def _require_indexes(self, members: list[Server]) -> None:
        """Without indexes any member may take any hold, so they must be alike."""
        if not _has_indexes(members) and len({repr(x.part_of) for x in members}) > 1:
            for each in (each for each in members if each.part_of):
                each.part_of = None
                each.why_not_held = NotKnown(
                    _NO_INDEX, each.resource.definition.key_path
                )

    def _attach_volumes(self, with_indexes: set[Server]) -> None:
        attachers = volumes.attachers(self._created)
        resources = self._created.of_kind(kinds.VOLUME)
        by_site = defaultdict(list)
        for each in resources:
            by_site[sites.of(each)].append(sites.index(each))
        steerable = {site for site, found in by_site.items() if _are_distinct(found)}
        for each in resources:
            if not (volume := volumes.read(self._created, each, sites.name(each))):
                continue
            server = self._servers.get(attachers.get(each, each))
            if not server:
                obstacle = "no single server here attaches it"
            elif server.why_not_held:
                obstacle = f"its server is not held: {server.why_not_held.reason}"
            elif (
                server not in with_indexes
                or sites.of(each) not in steerable
                or self._editability.obstacle(each)
                or volume.name in (other.name for other in server.volumes.values())
                # Its token is looked up by get_param, in the member's template.
                or (
                    sites.index(each)
                    and (each.is_member or not each.stack.dialect.is_hot)
                )
            ):
                obstacle = "it cannot be given a hint of its own"
            else:
                server.volumes[each] = volume
                continue
            if volume.relations:
                raise volumes.cannot_keep_rule(each, obstacle)
            self.unattached_volumes.append(volume)

    def _add_roles(self, members: list[Server]) -> None:
        alike = defaultdict(list)
        for each in members:
            if isinstance(each.part_of, Role):
                each.part_of.volumes = list(each.volumes.values())
                alike[repr(each.part_of)].append((each, each.part_of))
        first: Role | None = None
        has_indexes = _has_indexes(members) and members[0].index != ""
        for pairs in alike.values():
            role = dataclasses.replace(
                pairs[0][1],
                name=self._unused(pairs[0][1].name),
                count=None if members[0].index == "" else len(pairs),
                indexes=[x.index or "" for x, _ in pairs] if has_indexes else (),
                shares_token_of=first.name if first else None,
            )
            self.roles[role.name], first = role, first or role
            for nth, (each, _) in enumerate(pairs):
                each.part_of, each.nth = role, nth

    def _add_not_held(self, members: list[Server]) -> None:
        alike = defaultdict(list)
        for each in members:
            if why := each.why_not_held:
                hints = each.hints
                alike[why.reason, why.key_path, hints.group, repr(hints.values)].append(
                    each
                )
        for (reason, key_path, group, _), some in alike.items():
            resource, hints = some[0].resource, some[0].hints
            is_counted = not any(
                each.resource.doubt or each.resource.kind in kinds.OPAQUE
                for each in some
            )
            file, line = self._files.place(key_path)
            entry = NotHeld(
                name=sites.name(resource),
                count=len(some) if is_counted else None,
                reason=reason,
                file=file,
                line=line,
                key_path=resource.properties.key_path,
                group=group,
                hints=hints.values,
                hint_paths=hints.paths,
            )
            self.not_held.append(entry)
            for each in some:
                each.part_of = entry

    def _unused(self, name: str) -> str:
        names = (f"{name}#{n}" if n > 1 else name for n in range(1, MOST_SERVERS + 1))
        return next(each for each in names if each not in self.roles)


def _has_indexes(members: Sequence[Server]) -> bool:
    return _are_distinct([each.index for each in members])


def _are_distinct(indexes: Sequence[str | None]) -> bool:
    """A group inside a group repeats an index, if both have the same ``index_var``."""
    return None not in indexes and len(set(indexes)) == len(indexes)
