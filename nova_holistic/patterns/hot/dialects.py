"""The versions of Heat's template formats: their words, and their functions."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from nova_holistic.files.values import Invalid
from nova_holistic.model.text import quoted

HOT, AWS, HEAT_CFN = VERSION_KEYS = (
    "heat_template_version",
    "AWSTemplateFormatVersion",
    "HeatTemplateFormatVersion",
)

_RELEASES = {
    "newton": "2016-10-14",
    "ocata": "2017-02-24",
    "pike": "2017-09-01",
    "queens": "2018-03-02",
    "rocky": "2018-08-31",
    "wallaby": "2021-04-16",
}
_OLD = "Ref Fn::Select Fn::Join Fn::Split Fn::Replace Fn::Base64 Fn::GetAZs"
_OLD += " Fn::MemberListToMap Fn::ResourceFacade"
#: The functions that each version adds. In an earlier one, such a name is a plain key.
#: Heat itself refuses a function that has been removed.
_ADDED = {
    "2013-05-23": f"get_param get_resource get_attr get_file resource_facade {_OLD} "
    "list_join str_replace",
    "2014-10-16": "",
    "2015-04-30": "repeat digest",
    "2015-10-15": "str_split",
    "2016-04-08": "map_merge",
    "2016-10-14": "if map_replace yaql",
    "2017-02-24": "filter str_replace_strict",
    "2017-09-01": "make_url list_concat list_concat_unique contains "
    "str_replace_vstrict",
    "2018-03-02": "",
    "2018-08-31": "",
    "2021-04-16": "",
}
_CFN_FUNCTIONS = frozenset(f"{_OLD} Fn::FindInMap Fn::GetAtt Fn::If".split())


class Dialect(NamedTuple):
    #: A date, or "" for CloudFormation's format.
    version: str
    functions: frozenset[str]

    @property
    def is_hot(self) -> bool:
        return bool(self.version)

    def key(self, word: str) -> str:
        """Spell one of HOT's keys, such as ``resources``, as this format does."""
        return word if self.is_hot else word.capitalize()

    def call(self, expression: Any) -> tuple[str | None, Any]:
        """Return a function's name and arguments, if the expression calls one."""
        if type(expression) is dict and len(expression) == 1:
            ((name, arguments),) = expression.items()
            if name in self.functions:
                return name, arguments
        return None, None


def is_template(root: Any) -> bool:
    return type(root) is dict and any(key in root for key in VERSION_KEYS)


def of(template: Mapping[str, Any]) -> Dialect:
    if HOT not in template:
        return Dialect("", _CFN_FUNCTIONS)
    version = _RELEASES.get(str(template[HOT]), str(template[HOT]))
    if version not in _ADDED:
        known = ", ".join([*_ADDED, *_RELEASES])
        raise Invalid(f"expected one of {known}, not {quoted(version)}", HOT)
    added = (names for since, names in _ADDED.items() if since <= version)
    return Dialect(version, frozenset(" ".join(added).split()))
