"""The tree of resources that Heat will create, through nested stacks and groups."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from nova_holistic.files.values import Invalid
from nova_holistic.model.text import quoted
from nova_holistic.patterns.hot import functions, kinds
from nova_holistic.patterns.hot.files import ENDINGS
from nova_holistic.patterns.hot.inputs import MOST_NESTING
from nova_holistic.patterns.hot.registry import Registry, Resolved
from nova_holistic.patterns.hot.terms import ABSENT, Term
from nova_holistic.patterns.hot.unknowns import EMPTY, NotKnown, Unknown
from nova_holistic.patterns.pattern import MOST_SERVERS

if TYPE_CHECKING:
    from nova_holistic.patterns.hot.stacks import Stack

#: Setting up a member takes about as long as evaluating this many values.
_STEPS_PER_MEMBER = 40
#: The output by which a nested stack passes for one of its resources.
_STACK_ID = "OS::stack_id"
#: The attributes that repeat the id in one of these properties.
_ID_ATTRIBUTES = {
    (kinds.SUBNET, "network_id"): ("network", "network_id"),
    (kinds.PORT, "network_id"): ("network", "network_id"),
    (kinds.TRUNK, "port_id"): ("port",),
}


@dataclass(frozen=True)
class Reference(Unknown):
    """The id of a resource that the stack will create."""

    resource: "Resource"


@dataclass(kw_only=True, eq=False)
class Resource:
    """A resource of a template, or a member of a group."""

    #: The stack in whose template it is written.
    stack: "Stack"
    name: str
    #: The group that it is a member of, or else the owner of its stack.
    parent: "Resource | None"
    is_member: bool = False
    registry: Registry
    definition: Term
    type: Term
    properties: Term
    #: Why it is not known whether it will exist, or how many times.
    doubt: NotKnown | None = None
    #: Of a member of a resource group, the placeholder for its name.
    placeholder: str | None = None
    #: Whether its template would mean something else under another name.
    must_keep_type: bool = False

    @classmethod
    def declared(cls, stack: "Stack", name: str) -> Self:
        entry, key = stack.entry("resources", name), stack.dialect.key
        return cls(
            stack=stack,
            name=name,
            parent=stack.owner,
            registry=stack.registry,
            definition=entry,
            type=entry[key("type")],
            properties=entry[key("properties")],
        )

    def field(self, word: str) -> Term:
        return self.definition[word if self.is_member else self.stack.dialect.key(word)]

    @cached_property
    def lineage(self) -> Sequence["Resource"]:
        """The resources from the top stack down to this one."""
        return (*self.parent.lineage, self) if self.parent else (self,)

    @cached_property
    def _resolved(self) -> Resolved:
        if not (written := self.type.text()):
            raise Invalid("it is no resource with a type", *self.definition.key_path)
        resolved = self.registry.resolve(written, self.name, self.type.key_path)
        for outer in self.lineage[:-1] if resolved.skipped else ():
            outer.must_keep_type |= outer._resolved.entry in resolved.skipped
        return resolved

    @property
    def kind(self) -> str:
        return self._resolved.kind

    @cached_property
    def nested(self) -> "Stack | None":
        if not self.kind.endswith(ENDINGS):
            return None
        template = self.stack.context.files.template(self.kind, self.type.key_path)
        return self.stack.nested(template, self._inner_registry(), self)

    def passed(self, name: str) -> Any:
        """Return the value that it gives to a parameter of its template."""
        term = self.properties[name]
        # A resource group drops its members' null properties.
        is_dropped = self.placeholder and term.value is None
        return ABSENT if term.is_absent or is_dropped else term.value

    def walk(self, doubt: NotKnown | None = None) -> Iterator["Resource"]:
        """Yield it and what is in it, if they will be created and bear on placement."""
        self.doubt = doubt or self.doubt
        try:
            if self.kind not in kinds.READ and not self.kind.endswith(ENDINGS):
                return
            is_enabled = self.is_member or self.stack.is_enabled(self.definition)
            if not is_enabled or self._is_external:
                return
            if isinstance(is_enabled, Unknown):
                key_path = self.field("condition").key_path
                self._add_doubt(NotKnown.of(is_enabled, key_path))
            inner = self.nested.resources() if self.nested else self.members
        except NotKnown as error:
            # It may be anything, so it is reported as a server would be.
            self._add_doubt(error)
            self._resolved, inner = Resolved(kinds.UNKNOWN), []
        yield self
        for each in inner:
            yield from each.walk(self.doubt)

    @cached_property
    def members(self) -> Sequence["Resource"]:
        """A group's members. If their number is unknown, one stands for them all."""
        if self.kind not in kinds.GROUPS:
            return []
        registry, properties = self._inner_registry(), self.properties

        def member(name: str, definition: Term, **fields: Any) -> Resource:
            self.stack.budget.spend(_STEPS_PER_MEMBER, definition.key_path)
            stated = fields.pop("properties", None) or definition["properties"]
            return Resource(
                stack=self.stack,
                name=name,
                parent=self,
                is_member=True,
                registry=registry,
                definition=definition,
                type=fields.pop("type", None) or definition["type"],
                properties=dataclasses.replace(stated, is_of_member=True),
                **fields,
            )

        if self.kind == kinds.CHAIN:
            shared = properties["resource_properties"]
            nothing = Term(self.stack, None, shared.key_path)
            return [
                member(str(nth), nothing, type=each, properties=shared)
                for nth, each in enumerate(properties["resources"].items())
            ]
        is_scaling = self.kind == kinds.SCALING_GROUP
        definition = properties["resource" if is_scaling else "resource_def"]
        try:
            names, doubt = self._scaling_names() if is_scaling else self._names(), None
        except NotKnown as error:
            names, doubt = [""], error
        if not names and type(definition["type"].value) is str:
            # Heat validates a member of an empty group, and may fetch its template.
            _ = member("0", definition).nested
        if is_scaling:
            return [member(name, definition, doubt=doubt) for name in names]
        placeholder = properties["index_var"].known() or "%index%"
        if type(placeholder) is not str:
            raise Invalid("expected text", *properties["index_var"].key_path)
        return [
            member(
                name,
                definition,
                doubt=doubt,
                placeholder=placeholder,
                properties=definition["properties"].with_index(
                    placeholder, name or Unknown("it depends on the member's index")
                ),
            )
            for name in names
        ]

    def reference(self) -> Any:
        """Evaluate ``get_resource``."""
        try:
            if self._is_external:
                return self.field("external_id").value
            if self.nested and _STACK_ID in self.nested.template.section("outputs"):
                return self.nested.output(_STACK_ID)
        except NotKnown as error:
            return Unknown(error.reason)
        return Reference(f"the stack creates {quoted(self.name)}", self)

    def attribute(self, path: Sequence[Any]) -> Any:
        """Evaluate ``get_attr``."""
        unknown = Unknown(f"it depends on an attribute of {quoted(self.name)}")
        self.stack.budget.spend(1, self.definition.key_path)
        if not path or type(path[0]) is not str:
            return unknown
        key, *rest = path
        try:
            if self.kind == kinds.NONE:
                return None
            if keys := _ID_ATTRIBUTES.get((self.kind, key)):
                value = self.properties.either(*keys).value
                return value if isinstance(value, Reference) else unknown
            if self.kind == kinds.VALUE and key == "value":
                return functions.select(self._value, rest, None)
            if self.nested and key in self.nested.template.section("outputs"):
                return functions.select(self.nested.output(key), rest, None)
            if self.nested or self.kind in (kinds.RESOURCE_GROUP, kinds.CHAIN):
                return self._inner_attribute(key, rest, unknown)
        except NotKnown:
            pass
        return unknown

    def _inner_attribute(self, key: str, rest: list[Any], unknown: Unknown) -> Any:
        resources = self.nested.resources() if self.nested else self.members
        self.stack.budget.spend(len(resources), self.definition.key_path)
        inner = {each.name: each for each in resources}
        if "" in inner:
            return unknown
        if key.startswith("resource."):
            _, name, *attribute = key.split(".", 2)
            path = [*attribute, *rest]
            return inner[name].attribute(path) if path else inner[name].reference()
        if self.nested or key in ("removed_rsrc_list", "show"):
            return unknown
        if key == "refs":
            return functions.select([x.reference() for x in resources], rest, None)
        if key == "refs_map" and not rest:
            return {name: each.reference() for name, each in inner.items()}
        if key == "attributes":
            return {name: each.attribute(rest) for name, each in inner.items()}
        return [each.attribute([key, *rest]) for each in resources]

    @cached_property
    def _value(self) -> Any:
        """Heat checks it against its ``type``, but does not convert it."""
        return self.properties["value"].value

    @property
    def _is_external(self) -> bool:
        return not self.is_member and self.field("external_id").is_set

    def _add_doubt(self, error: NotKnown | Invalid) -> None:
        if isinstance(error, Invalid):
            raise error
        self.doubt = self.doubt or error

    def _inner_registry(self) -> Registry:
        key_path = self.type.key_path
        if len(self.lineage) > MOST_NESTING:
            cause = f"stacks are nested more than {MOST_NESTING} deep"
            if self.kind in (x.kind for x in self.lineage[:-1] if x.nested):
                cause += f", and {quoted(self.kind)} includes itself"
            raise Invalid(cause, *key_path)
        return self.registry.within(self.name, self._resolved.entry, key_path)

    def _names(self) -> list[str]:
        count = _size(self.properties["count"])
        removed = {
            each.text()
            for policy in self.properties["removal_policies"].items()
            for each in policy["resource_list"].items()
        }
        names = (name for name in map(str, itertools.count()) if name not in removed)
        return list(itertools.islice(names, 1 if count is None else count))

    def _scaling_names(self) -> list[str]:
        """Heat's names are random, so no entry of the registry may match these."""
        size = _size(self.properties["desired_capacity"])
        return [f"#{n}" for n in range(size or _size(self.properties["min_size"]) or 0)]


def _size(term: Term) -> int | None:
    if term.value == "":
        raise NotKnown.of(EMPTY, term.key_path)
    if (size := term.whole()) and size > MOST_SERVERS:
        raise Invalid(f"the limit is {MOST_SERVERS:,}", *term.key_path)
    return size
