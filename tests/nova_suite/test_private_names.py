"""Nova's private names: that ours still exist, and that no others are used."""

import ast
import importlib
import inspect
from pathlib import Path

import pytest
from nova.limit import placement as unified_limits
from nova.network import neutron
from nova.objects.compute_node import ComputeNode
from nova.objects.request_spec import RequestSpec
from nova.scheduler.host_manager import HostManager
from nova.scheduler.manager import SchedulerManager

import nova_holistic.scheduler

PACKAGE = Path(nova_holistic.scheduler.__file__).parent

_INTERNALS = "compat/nova_internals.py"
_SCHEDULING = (
    "self, context, spec_obj, instance_uuids, alloc_reqs_by_rp_uuid, "
    "provider_summaries, allocation_request_version=None, return_alternates=False"
)
#: For each name: Nova's class, the parameters, and the one module that may use it.
USED = {
    "_schedule": (SchedulerManager, _SCHEDULING, "manager.py"),
    "_select_destinations": (SchedulerManager, _SCHEDULING, _INTERNALS),
    "_consume_selected_host": (
        SchedulerManager,
        "selected_host, spec_obj, instance_uuid=None",
        _INTERNALS,
    ),
    "_init_aggregates": (HostManager, "self", _INTERNALS),
    "_init_instance_info": (
        HostManager,
        "self, computes_by_cell=None",
        _INTERNALS,
    ),
    "_get_computes_for_cells": (
        HostManager,
        "self, context, cells, compute_uuids",
        _INTERNALS,
    ),
    "_get_instance_info": (HostManager, "self, context, compute", _INTERNALS),
    "_from_db_object": (
        ComputeNode,
        "context, compute, db_compute",
        _INTERNALS,
    ),
    "_get_available_networks": (
        neutron.API,
        "self, context, project_id, net_ids=None, neutron=None, auto_allocate=False",
        _INTERNALS,
    ),
    "_get_port_vnic_info": (
        neutron.API,
        "self, context, neutron, port_id",
        "compat/planned_ports.py",
    ),
    "_get_physnet_tunneled_info": (
        neutron.API,
        "self, context, neutron, net_id",
        "compat/planned_ports.py",
    ),
    "_get_enforcer": (unified_limits, "context, project_id", _INTERNALS),
    "_get_by_instance_uuids_from_db": (
        RequestSpec,
        "context, instance_uuids",
        _INTERNALS,
    ),
}


@pytest.mark.parametrize("name", USED)
def test_nova_still_has_the_name_and_its_parameters(name):
    owner, expected, user = USED[name]
    advice = f"Adapt nova_holistic/scheduler/{user}."

    assert hasattr(owner, name), f"Nova has no {owner.__name__}.{name}. {advice}"
    parameters = inspect.signature(getattr(owner, name)).parameters.values()
    found = ", ".join(str(each.replace(annotation=each.empty)) for each in parameters)
    assert found == expected, f"{owner.__name__}.{name} now takes ({found}). {advice}"


@pytest.mark.parametrize(
    ("caller", "hook"),
    [
        ("select_destinations", "_select_destinations"),
        ("_select_destinations", "_schedule"),
    ],
)
def test_nova_still_calls_what_we_override(caller, hook):
    (manager,) = ast.parse(inspect.getsource(SchedulerManager)).body
    calls = [
        (len(node.args), node.keywords)
        for method in manager.body
        if isinstance(method, ast.FunctionDef) and method.name == caller
        for node in ast.walk(method)
        if isinstance(node, ast.Call) and ast.unparse(node.func) == f"self.{hook}"
    ]

    assert calls == [(7, [])], (
        f"SchedulerManager.{caller} no longer calls {hook} once, with seven "
        f"positional arguments. Adapt nova_holistic/scheduler/{USED[hook][2]}."
    )


def test_each_private_name_is_used_in_its_own_module_alone():
    used = {
        (name, str(path.relative_to(PACKAGE)))
        for path in PACKAGE.rglob("*.py")
        for name in borrowed_private_names(path.read_text(), inherited(path))
    }

    expected = {(name, user) for name, (*_, user) in USED.items()}
    assert used == expected | {("_schedule", _INTERNALS)}, (
        "Use Nova's private names in compat/ alone, and list them in USED."
    )


@pytest.mark.parametrize(
    ("source", "borrowed"),
    [
        ("from nova.scheduler.utils import _get_group_details", {"_get_group_details"}),
        ("hosts._instance_info.clear()", {"_instance_info"}),
        ("getattr(hosts, '_instance_info')", {"_instance_info"}),
        ("class M(Nova):\n def _get_sorted_hosts(s): ...", {"_get_sorted_hosts"}),
        ("class M:\n def _own(self): self._field = self._own, self.__class__", set()),
    ],
)
def test_the_search_finds_each_way_of_borrowing(source, borrowed):
    assert borrowed_private_names(source) == borrowed


def inherited(path):
    """The names that a module's classes get from base classes of ours."""
    parts = path.relative_to(PACKAGE).with_suffix("").parts
    module = importlib.import_module(".".join(("nova_holistic.scheduler", *parts)))
    bases = {
        base
        for _, each in inspect.getmembers(module, inspect.isclass)
        if each.__module__ == module.__name__
        for base in each.__mro__[1:]
        if base.__module__.startswith("nova_holistic.")
    }
    return {name for base in bases for name in names_in(inspect.getsource(base))[1]}


def borrowed_private_names(source, own=frozenset()):
    """Those that a module uses without defining, or overrides in Nova's classes."""
    used, defined = names_in(source)
    names = used - defined - own
    names |= defined & {*dir(SchedulerManager), *dir(HostManager), *dir(neutron.API)}
    # Public on a named tuple.
    names -= {"_asdict", "_replace"}
    return {name for name in names if name[0] == "_" and not name.endswith("__")}


def names_in(source):
    used, defined = set(), set()
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(attr=name, ctx=ast.Store(), value=ast.Name("self")):
                defined.add(name)
            case ast.FunctionDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
                defined.add(name)
            case ast.Attribute(attr=name) | ast.alias(name=name):
                used.update(name.split("."))
            case ast.Call(
                func=ast.Name("getattr" | "setattr"), args=[_, ast.Constant(name), *_]
            ):
                used.add(name)
    return used, defined
