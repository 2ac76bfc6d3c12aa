"""One use of a template: its parameters, conditions, resources and outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nova_holistic.files.documents import KeyPath
from nova_holistic.model.text import quoted
from nova_holistic.patterns.hot import functions, parameters
from nova_holistic.patterns.hot.files import Files, Template
from nova_holistic.patterns.hot.registry import Registry
from nova_holistic.patterns.hot.resources import Resource
from nova_holistic.patterns.hot.terms import ABSENT, Term
from nova_holistic.patterns.hot.unknowns import Budget, Mistake, Unknown

_IF = ("if", "Fn::If")
_OPERATORS = {
    spelling: name
    for name in ("equals", "not", "and", "or")
    for spelling in (name, f"Fn::{name.capitalize()}")
}


@dataclass(kw_only=True)
class Context:
    """What all the nested stacks of one reading share."""

    files: Files
    budget: Budget
    #: The values of the top template's parameters, and ``parameter_defaults``.
    given: Mapping[str, Any]
    defaults: Mapping[str, Any]
    #: Whether a parameter without a value is a mistake, or just unknown.
    needs_values: bool
    #: Those of the above that have been looked up, with None if there was no value.
    read_given: dict[str, Any] = field(default_factory=dict)
    read_defaults: dict[str, Any] = field(default_factory=dict)
    #: Of those, the ones that a template marks as hidden.
    hidden: set[str] = field(default_factory=set)


class Stack:
    def __init__(
        self,
        context: Context,
        template: Template,
        registry: Registry,
        owner: Resource | None = None,
    ) -> None:
        self.context, self.budget = context, context.budget
        self.template, self.dialect = template, template.dialect
        self.registry = registry
        #: The resource whose type is this template. The top stack has none.
        self.owner = owner
        self._parameters: dict[str, Any] = {}
        self._conditions: dict[str, bool | Unknown] = {}
        self._outputs: dict[str, Any] = {}
        self._resources: dict[str, Resource] = {}

    def nested(
        self, template: Template, registry: Registry, owner: Resource
    ) -> "Stack":
        return Stack(self.context, template, registry, owner)

    def resources(self) -> list[Resource]:
        return list(map(self.resource, self.template.section("resources")))

    def resource(self, name: str) -> Resource:
        if name not in self._resources:
            self._resources[name] = Resource.declared(self, name)
        return self._resources[name]

    def entry(self, section: str, name: str) -> Term:
        key_path = (self.template.key, self.dialect.key(section), name)
        self.budget.spend(1, key_path)
        return Term(self, self.template.section(section)[name], key_path)

    def output(self, name: str) -> Any:
        if name not in self._outputs:
            entry = self.entry("outputs", name)
            value: Any = self.is_enabled(entry)
            if not isinstance(value, Unknown):
                value = entry[self.dialect.key("value")].value if value else None
            self._outputs[name] = value
        return self._outputs[name]

    def is_enabled(self, entry: Term) -> bool | Unknown:
        """Evaluate the condition of a resource or an output."""
        term = entry[self.dialect.key("condition")]
        if term.expression in (ABSENT, None):
            return True
        return self._condition(term.expression, term.key_path)

    def chosen(self, expression: Any, key_path: KeyPath) -> Any:
        """Return the expression or, if it is an ``if``, the branch that applies."""
        branch = self.branch(expression, key_path)
        if not isinstance(branch, int):
            return branch or expression
        (arguments,) = expression.values()
        return self.chosen([*arguments, ABSENT][branch], key_path)

    def branch(self, expression: Any, key_path: KeyPath) -> int | Unknown | None:
        """Return the position of an ``if``'s branch, or None if it is no ``if``."""
        name, arguments = self.dialect.call(expression)
        if name not in _IF:
            return None
        if type(arguments) is not list or len(arguments) not in (2, 3):
            return Mistake(f"{name} takes a condition and two values", key_path)
        is_true = self._condition(arguments[0], key_path)
        return is_true if isinstance(is_true, Unknown) else 1 if is_true else 2

    def evaluate(self, expression: Any, key_path: KeyPath) -> Any:
        self.budget.spend(1, key_path)
        expression = self.chosen(expression, key_path)
        name, arguments = self.dialect.call(expression)
        if name and name not in functions.NAMES and name not in _LOOKUPS:
            # A yaql expression can run for ever, and the others ask the cloud.
            return Unknown(f"it depends on {name}")
        if name:
            return self._call(name, self.evaluate(arguments, key_path), key_path)
        if type(expression) is list:
            items = (self.evaluate(each, key_path) for each in expression)
            return [each for each in items if each is not ABSENT]
        if type(expression) is dict:
            pairs = ((k, self.evaluate(v, key_path)) for k, v in expression.items())
            return {key: value for key, value in pairs if value is not ABSENT}
        return expression

    def _call(self, name: str, arguments: Any, key_path: KeyPath) -> Any:
        try:
            if name not in _LOOKUPS:
                return functions.Call(self.budget, key_path).result(name, arguments)
            first, *path = arguments if type(arguments) is list else [arguments]
            if isinstance(first, Unknown):
                return first if isinstance(first, Mistake) else Unknown(first.reason)
            return _LOOKUPS[name](self, first, path, key_path)
        except functions.BAD_ARGUMENTS:
            return Mistake(f"Heat cannot evaluate {name} of these arguments", key_path)

    def _get_param(self, name: str, path: list[Any], key_path: KeyPath) -> Any:
        if name not in self._parameters:
            self._parameters[name] = self._parameter(name, key_path)
        return functions.select(self._parameters[name], path, "")

    def _parameter(self, name: str, key_path: KeyPath) -> Any:
        if name not in (section := self.template.section("parameters")):
            if name.startswith(("OS::", "AWS::")):
                return Unknown(f"it depends on {quoted(name)}")
            return Mistake(f"no parameter is named {quoted(name)}", key_path)
        if type(section[name]) is not dict:
            return Mistake(
                "expected a mapping", self.entry("parameters", name).key_path
            )
        context, kind = self.context, parameters.type_of(section[name])
        value, convert = None, parameters.converted
        if parameters.is_hidden(section[name]):
            context.hidden.add(name)
        if not self.owner:
            value = context.read_given[name] = context.given.get(name)
        elif (passed := self.owner.passed(name)) is not ABSENT:
            value, convert = passed, parameters.from_property
        if value is None and convert is parameters.converted:
            value = context.read_defaults[name] = context.defaults.get(name)
            if value is None:
                value = section[name].get(self.dialect.key("default"))
            if value is None:
                cause = f"the parameter {quoted(name)} has no value"
                return (
                    Mistake(cause, key_path) if context.needs_values else Unknown(cause)
                )
        self.budget.scan(value, key_path)
        try:
            return convert(value, kind)
        except functions.BAD_ARGUMENTS:
            cause = f"the value of the parameter {quoted(name)} is not of its type"
            return Mistake(cause, key_path)

    def _get_resource(self, name: str, path: list[Any], key_path: KeyPath) -> Any:
        if name not in self.template.section("resources"):
            return Mistake(f"no resource is named {quoted(name)}", key_path)
        return self.resource(name).reference()

    def _get_attr(self, name: str, path: list[Any], key_path: KeyPath) -> Any:
        if name not in self.template.section("resources"):
            return Mistake(f"no resource is named {quoted(name)}", key_path)
        return self.resource(name).attribute(path)

    def _get_file(self, key: str, path: list[Any], key_path: KeyPath) -> Any:
        return self.context.files.texts[key]

    def _ref(self, name: str, path: list[Any], key_path: KeyPath) -> Any:
        is_resource = name in self.template.section("resources")
        return (self._get_resource if is_resource else self._get_param)(
            name, [], key_path
        )

    def _find_in_map(self, name: str, path: list[Any], key_path: KeyPath) -> Any:
        return functions.select(self.template.section("mappings")[name], path, None)

    def _facade(self, name: str, path: list[Any], key_path: KeyPath) -> Any:
        if not self.owner or name.lower() != "metadata":
            return Unknown("it depends on resource_facade")
        return self.owner.field("metadata").value or {}

    def _condition(self, expression: Any, key_path: KeyPath) -> bool | Unknown:
        result = self._operand(expression, key_path)
        if isinstance(result, bool | Unknown):
            return result
        if type(result) is not str or result not in self.template.section("conditions"):
            return Mistake(f"no condition is named {quoted(result)}", key_path)
        if result not in self._conditions:
            entry = self.entry("conditions", result)
            cause = "the condition depends on itself"
            self._conditions[result] = Mistake(cause, entry.key_path)
            self._conditions[result] = self._condition(entry.expression, entry.key_path)
        return self._conditions[result]

    def _operand(self, expression: Any, key_path: KeyPath) -> Any:
        """Evaluate an expression in which a condition's own functions may stand."""
        self.budget.spend(1, key_path)
        is_call = type(expression) is dict and len(expression) == 1
        if not is_call or not (name := _OPERATORS.get(next(iter(expression)))):
            return self.evaluate(expression, key_path)
        (arguments,) = expression.values()
        arguments = arguments if type(arguments) is list else [arguments]
        if name == "equals":
            pair = [self._operand(each, key_path) for each in arguments]
            return self._call(name, pair, key_path)
        results = [self._condition(each, key_path) for each in arguments]
        unknown = next((each for each in results if isinstance(each, Unknown)), None)
        if name == "not":
            return unknown or not any(results)
        # One operand may settle it, even if another is unknown.
        settling = name == "or"
        return settling if settling in results else unknown or not settling


#: The functions that look something up in the stack.
_LOOKUPS = {
    "get_attr": Stack._get_attr,
    "get_file": Stack._get_file,
    "get_param": Stack._get_param,
    "get_resource": Stack._get_resource,
    "resource_facade": Stack._facade,
    "Fn::FindInMap": Stack._find_in_map,
    "Fn::GetAtt": Stack._get_attr,
    "Fn::ResourceFacade": Stack._facade,
    "Ref": Stack._ref,
}
