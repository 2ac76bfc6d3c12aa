"""Where a resource is written, and how a hint gets there.

A site is a place in one use of a template. The members of a group share theirs, so they
get one expression for a hint, and only their indexes can tell them apart.
"""

from collections.abc import Sequence
from typing import Any

from nova_holistic.patterns.hot import editing, kinds
from nova_holistic.patterns.hot.resources import Resource
from nova_holistic.patterns.hot.unknowns import NotKnown

#: The resource's name at each level, with "" for the members of a group.
Site = tuple[str, ...]

#: The parameter that brings a member's index into its nested template.
INDEX_PARAMETER = "holistic_index"
#: A hold's token has 64 characters at most, with the index.
_LONGEST_INDEX = 31
_MEMBER_KEYS = {kinds.RESOURCE_GROUP: "resource_def", kinds.SCALING_GROUP: "resource"}


def of(resource: Resource | None) -> Site:
    return tuple(
        "" if each.is_member and not (_is_in_chain(each) and each.nested) else each.name
        for each in (resource.lineage if resource else ())
    )


def name(resource: Resource) -> str:
    return ".".join(filter(None, of(resource)))[-200:]


def index(resource: Resource | None) -> str | None:
    """Return the value of ``index_parts``: "" outside groups, None if it has none."""
    if not resource:
        return ""
    outer = index(resource.stack.owner)
    own = resource.properties.with_indexes("-".join(_placeholders(resource)))
    if outer is None or type(own) is not str:
        return None
    text = "-".join(filter(None, (outer, own)))
    for each in _in_file(resource):
        # A chain's members share their properties, so none can be given an index.
        is_alone = _is_in_chain(each) and each.nested and not text
        if each.is_member and not each.placeholder and not is_alone:
            return None
    return text if len(text) <= _LONGEST_INDEX else None


def index_parts(resource: Resource) -> list[Any]:
    """Return the expressions whose values, joined by "-", are its index."""
    function = "get_param" if resource.stack.dialect.is_hot else "Ref"
    outer = [{function: INDEX_PARAMETER}] if index(resource.stack.owner) else []
    return [*outer, *_placeholders(resource)]


def top(resource: Resource) -> Resource:
    """Return the entry of ``resources`` in which it is written."""
    return _in_file(resource)[0]


def with_property(resource: Resource, entry: Any, key: str, value: Any) -> Any:
    """Each of these takes the definition of ``top``, and returns a changed copy."""
    return _put(resource, entry, [*_properties_keys(resource), key], lambda _: value)


def with_hint(resource: Resource, entry: Any, key: str, value: Any) -> Any:
    keys = _properties_keys(resource)
    if resource.kind != kinds.INSTANCE:
        return _put(resource, entry, [*keys, kinds.HINTS, key], lambda _: value)

    def appended(pairs: Any) -> Any:
        if pairs and type(pairs) is not list:
            raise editing.cannot_edit(resource.properties.key_path)
        return [*(pairs or []), {"Key": key, "Value": value}]

    return _put(resource, entry, [*keys, kinds.INSTANCE_HINTS], appended)


def with_type(resource: Resource, entry: Any, kind: str) -> Any:
    if not _is_in_chain(resource):
        keys = [*_definition_keys(resource), str(resource.type.key_path[-1])]
        return _put(resource, entry, keys, lambda _: kind)

    def replaced(types: Any) -> Any:
        if type(types) is not list:
            types = resource.stack.evaluate(types, resource.type.key_path)
        position = resource.type.key_path[-1]
        return [kind if nth == position else each for nth, each in enumerate(types)]

    assert resource.parent
    keys = [*_properties_keys(resource.parent), "resources"]
    return _put(resource, entry, keys, replaced)


class Editability:
    """Tries the edits, since all the members of a group must need the same ones."""

    def __init__(self, resources: Sequence[Resource]) -> None:
        self._edits: dict[Site, Any] = {}
        self._obstacles: dict[Site, NotKnown] = {}
        for each in dict.fromkeys(step for x in resources for step in _steps(x)):
            site = of(each)
            try:
                edit = each.kind, _placeholders(each), _trial(each)
                if self._edits.setdefault(site, edit) != edit:
                    cause = "the members of its group are not built in the same way"
                    raise NotKnown(cause, each.definition.key_path)
            except NotKnown as error:
                self._obstacles.setdefault(site, error)

    def obstacle(self, resource: Resource) -> NotKnown | None:
        found = (self._obstacles.get(of(each)) for each in _steps(resource))
        return next(filter(None, found), None)


def _steps(resource: Resource) -> list[Resource]:
    """Return it, and the resources whose nested templates it is in."""
    return [each for each in resource.lineage if each.nested or each is resource]


def _trial(resource: Resource) -> Any:
    entry = top(resource).definition.expression
    if resource.must_keep_type:
        cause = "its template uses the type that the resource_registry maps to it"
        raise NotKnown(cause, resource.type.key_path)
    if resource.nested:
        if index(resource):
            entry = with_property(resource, entry, INDEX_PARAMETER, "")
        return with_type(resource, entry, "")
    chain = resource.parent if _is_in_chain(resource) else None
    if chain and {each.kind for each in chain.members} - {resource.kind, kinds.NONE}:
        cause = "other types in its chain would get its hints too"
        raise NotKnown(cause, resource.type.key_path)
    return with_hint(resource, entry, "", "")


def _put(
    resource: Resource, entry: Any, keys: list[str], change: editing.Change
) -> Any:
    return editing.put(
        resource.stack, entry, keys, change, resource.properties.key_path
    )


def _in_file(resource: Resource) -> list[Resource]:
    """Return it, after the groups around it in its own template."""
    if resource.parent and resource.is_member:
        return [*_in_file(resource.parent), resource]
    return [resource]


def _placeholders(resource: Resource) -> list[str]:
    return [each.placeholder for each in _in_file(resource) if each.placeholder]


def _is_in_chain(resource: Resource) -> bool:
    parent = resource.parent
    return bool(resource.is_member and parent and parent.kind == kinds.CHAIN)


def _definition_keys(resource: Resource) -> list[str]:
    if not (resource.parent and resource.is_member):
        return []
    return [*_properties_keys(resource.parent), _MEMBER_KEYS[resource.parent.kind]]


def _properties_keys(resource: Resource) -> list[str]:
    if resource.parent and _is_in_chain(resource):
        return [*_properties_keys(resource.parent), "resource_properties"]
    return [*_definition_keys(resource), str(resource.properties.key_path[-1])]
