"""Heat's own engine, with no cloud behind it.

Import it only in a process that has no Nova: both register the same options.
"""

import copy
import functools
import itertools
import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from unittest import mock

from heat.common import (
    context,
    environment_format,
    environment_util,
    grouputils,
    short_id,
    urlfetch,
)
from heat.engine import (
    constraints,
    environment,
    function,
    resource,
    resources,
    stack,
    stk_defn,
    template,
    translation,
)
from heat.engine.resources import stack_resource
from heat.objects import service
from oslo_config import cfg

_COMPUTED = ("OS::Heat::Value", "OS::Heat::None")


def start() -> None:
    """Replace what would ask a service or the database, or fetch a URL."""
    logging.disable(logging.CRITICAL)
    cfg.CONF([], default_config_files=[])
    cfg.CONF.set_override("max_resources_per_stack", -1)
    resources.initialise()
    shipped = Path(sys.prefix, "etc/heat/environment.d")
    environment.read_global_environment(resources.global_env(), str(shipped))
    names = (f"member{n:06}" for n in itertools.count())
    stubs: list[tuple[Any, str, Any]] = [
        (urlfetch, "get", mock.Mock(side_effect=OSError("it was not sent"))),
        (translation, "resolve_and_find", lambda value, *_, **__: value),
        (short_id, "generate_id", lambda: next(names)),
        (service.Service, "active_service_count", lambda _: 1),
        (context.RequestContext, "clients", mock.MagicMock()),
        (resource.Resource, "is_service_available", lambda *_: (True, None)),
        (resource.Resource, "rpc_client", mock.Mock()),
        (resource.Resource, "data", lambda _: {}),
        (grouputils, "get_member_definitions", lambda *_, **__: []),
        (stack.Stack, "db_resource_get", lambda *_: None),
        # Made-up values cannot meet these.
        (constraints.CustomConstraint, "_is_valid", lambda *_: True),
        (constraints.AllowedPattern, "_is_valid", lambda *_: True),
        (constraints.Length, "_is_valid", lambda *_: True),
    ]
    for owner, name, stub in stubs:
        mock.patch.object(owner, name, stub).start()


def validate(request: Mapping[str, Any]) -> None:
    """Do what ``openstack orchestration template validate`` does."""
    _stack(request).validate(validate_res_tmpl_only=True)


def create(request: Mapping[str, Any]) -> dict[str, Any]:
    """Return the type and the properties of each resource that Heat would create.

    Ids are made up, and so are the attributes that a cloud would give.
    """
    found: dict[str, Any] = {}
    _create(_stack(request), "", found)
    return found


def merge(request: Mapping[str, Any], environment_files: list[str]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    environment_format.default_for_missing(merged)
    files = request["files"]
    schemata = template.Template(request["template"]).all_param_schemata(files)
    environment_util.merge_environments(environment_files, files, merged, schemata)
    return {section: content for section, content in merged.items() if content}


def _stack(request: Mapping[str, Any]) -> Any:
    request = copy.deepcopy(request)
    merged = request.get("environment", {})
    environment_format.default_for_missing(merged)
    merged["parameters"].update(request.get("parameters", {}))
    parsed = template.Template(
        request["template"], files=request["files"], env=environment.Environment(merged)
    )
    user = context.RequestContext(project_id="project", is_admin=True)
    return stack.Stack(user, "stack", parsed, strict_validate=False)


def _create(parsed: Any, prefix: str, found: dict[str, Any]) -> None:
    members = sorted(name for name in parsed if name.startswith("member0"))
    for each in parsed.dependencies:
        path = prefix + (f"#{members.index(each.name)}" if members else each.name)
        each.reparse()
        kind = parsed.env.get_resource_info(each.type(), each.name).name
        if isinstance(each, stack_resource.StackResource) and _is_read(each, kind):
            _create_nested(each, path, found)
        elif each.external_id:
            each.get_attribute = lambda *_: None
            each.get_reference_id = lambda each=each: each.external_id
        else:
            properties = function.resolve(each.t._properties) or {}
            found[path] = {"type": kind, "properties": properties}
            if kind not in _COMPUTED:
                each.get_attribute = functools.partial(_made_up_attribute, each)
            each.get_reference_id = lambda path=path: f"id of {path}"
        each.resource_id = path
        each.action, each.status = each.CREATE, each.COMPLETE
        each._update_stored_properties()
        data = each.node_data(for_outputs=True)
        stk_defn.update_resource_data(parsed.defn, each.name, data)


def _made_up_attribute(each: Any, key: str, *path: Any) -> str | None:
    schema = each.attributes_schema.get(key)
    return key if path or getattr(schema, "type", None) == "String" else None


def _is_read(each: Any, kind: str) -> bool:
    groups = ("ResourceGroup", "AutoScalingGroup", "ResourceChain")
    return hasattr(each, "template_data") or kind.removeprefix("OS::Heat::") in groups


def _create_nested(each: Any, path: str, found: dict[str, Any]) -> None:
    child = each.child_template()
    nested = each._parse_nested_stack("nested", child, each.child_params())
    _create(nested, f"{path}/", found)
    outputs = nested.outputs

    def output(key: str) -> Any:
        return outputs[key].get_value() if key in outputs else None

    each.get_output = output
    each.nested = lambda: nested
    each._group_data = lambda *_: mock.Mock(member_names=lambda _: sorted(nested))
    each.get_reference_id = lambda: output("OS::stack_id") or f"id of {path}"
