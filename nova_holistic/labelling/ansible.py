"""Reads the output of ``ansible-inventory --list``, and recognises inventories.

Only Ansible knows an inventory's ranges, group variables and their precedence. So an
inventory itself is refused.
"""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from nova_holistic.files import values
from nova_holistic.files.documents import KeyPath
from nova_holistic.labelling.host_list import HostEntry, HostList
from nova_holistic.model.hosts import RACK

USE_THE_LISTING = (
    "it looks like an Ansible inventory. Give the JSON output of "
    "ansible-inventory -i INVENTORY --list instead"
)

#: A group's heading, or a host with a variable.
_INI_LINE = re.compile(r"(?m)^(\[[\w.:-]+\]\s*([#;].*)?$|[\w.:\[\]-]*[\w\]][ \t]+\w+=)")
_GROUP_KEYS = {"hosts", "children", "vars"}
_TEMPLATE = re.compile(r"\{[{%]")
#: Ansible puts text from an inventory plugin under this key, so as not to expand it.
_LITERAL = "__ansible_unsafe"
_ENCRYPTED = "__ansible_vault"


def is_ini_inventory(text: str) -> bool:
    return bool(_INI_LINE.search(text))


def is_yaml_inventory(root: Any) -> bool:
    return isinstance(root, dict) and any(
        isinstance(group, dict)
        and any(isinstance(group.get(key), dict | list) for key in _GROUP_KEYS)
        and group.keys() <= _GROUP_KEYS
        for group in root.values()
    )


def is_listing(root: Any) -> bool:
    return isinstance(root, dict) and "_meta" in root


def add(host_list: HostList, root: dict[str, Any]) -> None:
    """Add the hosts that have a level's variable. Most variables are not levels."""
    host_list.wanted = host_list.wanted or [RACK]
    level_of: Callable[[str], str | None] = cache(lambda key: host_list.level(key, ()))
    for name, group in root.items():
        shared = group.get("vars") if isinstance(group, dict) else None
        if isinstance(shared, dict) and any(map(level_of, shared)):
            raise host_list.fault(
                "a group's variables are not given for each host; "
                "run ansible-inventory without --export",
                (name, "vars"),
            )
    hosts = _mapping(host_list, root, ("_meta", "hostvars"))
    for host in hosts:
        place = ("_meta", "hostvars", host)
        for key, value in _mapping(host_list, root, place).items():
            if (level := level_of(key)) and value not in (None, ""):
                domain = _domain(host_list, value, (*place, key))
                host_list.add(HostEntry(host, {level: domain}, (*place, key)))
    if missing := [each for each in host_list.wanted if each not in host_list.levels]:
        raise host_list.fault(
            f"no host has the variable {missing[0]}; name the levels with --levels", ()
        )
    host_list.check_complete()


def _mapping(host_list: HostList, value: Any, place: KeyPath) -> dict[str, Any]:
    for key in place:
        if not isinstance(value := value.get(key), dict):
            raise host_list.fault(f"expected a mapping under {key}", place)
    return dict(value)


def _domain(host_list: HostList, value: Any, place: KeyPath) -> str:
    if isinstance(value, dict):
        if _ENCRYPTED in value:
            raise host_list.fault(f"{place[-1]} is encrypted by Ansible Vault", place)
        value = value.get(_LITERAL, value)
    if isinstance(value, bool | float):
        # Ansible reads 1.1 and 1.10 as one number, and "no" and "off" as one truth
        # value. Two domains would become one.
        raise host_list.fault(
            f"Ansible read {place[-1]} as {json.dumps(value)}, which may not be what "
            f"was typed; quote it, in an INI file as {place[-1]}=\"'VALUE'\"",
            place,
        )
    try:
        domain = values.text(value)
    except values.Invalid as error:
        raise host_list.fault(str(error.under(place[-1])), place) from None
    if _TEMPLATE.search(domain):
        raise host_list.fault(
            f"{place[-1]} is a template, which ansible-inventory does not expand; "
            "set it with the inventory plugin constructed",
            place,
        )
    return domain
