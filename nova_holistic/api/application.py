"""The WSGI application."""

import contextlib
from http import HTTPStatus
from typing import Any

import webob
import webob.dec
from keystonemiddleware import auth_token
from oslo_config import cfg
from oslo_context.context import RequestContext
from oslo_log import log as logging
from oslo_middleware import request_id, sizelimit

from nova_holistic import conf as options
from nova_holistic.access import PolicyEnforcer
from nova_holistic.api import policy
from nova_holistic.api.limits import RETRY_AFTER, RequestLimits
from nova_holistic.api.openapi import OpenApiDocument, Route
from nova_holistic.api.patterns.cloud import UserCloud
from nova_holistic.api.patterns.operations import PatternOperations
from nova_holistic.api.scheduler import SchedulerClient
from nova_holistic.api.views import OpaqueIds
from nova_holistic.model.errors import ConfigurationError
from nova_holistic.patterns import native
from nova_holistic.patterns.hot.inputs import MOST_TOTAL_MEGABYTES
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)

_MIN_SECRET_LENGTH = 32
#: JSON's escapes can make a text three times as long, and parameters come on top.
_MOST_BYTES_WITH_FILES = 4 * MOST_TOTAL_MEGABYTES * 2**20
_ROUTE = "holistic.route"
_TRY_AGAIN = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)


def create(conf: cfg.ConfigOpts) -> Any:
    """Builds the application from a ``conf`` that has read nova.conf."""
    options.register_opts(conf)
    return request_id.RequestId(_Application(conf), conf)


class _Application:
    def __init__(self, conf: cfg.ConfigOpts) -> None:
        secret = conf.holistic_api.locality_secret or ""
        if len(secret) < _MIN_SECRET_LENGTH:
            raise ConfigurationError(
                f"[holistic_api] locality_secret needs {_MIN_SECRET_LENGTH} characters "
                "or more. Make one with: openssl rand -hex 32"
            )
        self._conf = conf
        self._opaque_ids = OpaqueIds(secret)
        self._openapi = OpenApiDocument()
        self._limits = RequestLimits(conf.holistic_api.threads)
        self._scheduler = SchedulerClient(conf, self._limits.max_wait)
        self._access = PolicyEnforcer(conf, policy.list_rules())
        operate, shared = webob.dec.wsgify(self._operate), {"oslo_config_config": conf}
        self._with_small_body = sizelimit.RequestBodySizeLimiter(operate, conf)
        self._with_files = sizelimit.RequestBodySizeLimiter(
            operate, shared | {"max_request_body_size": _MOST_BYTES_WITH_FILES}
        )
        self._guarded = auth_token.AuthProtocol(self._limit_size, shared)

    def __call__(self, environ: Any, start_response: Any) -> Any:
        request = webob.Request(environ)
        # So that every log line from here on carries the request's id.
        context = RequestContext(request_id=environ[request_id.ENV_REQUEST_ID])
        try:
            response = self._respond(request)
        except RequestError as error:
            response = _error(request, error.status, str(error))
        except Exception:
            LOG.exception("Cannot answer")
            response = _error(
                request, HTTPStatus.INTERNAL_SERVER_ERROR, "Ask the operator."
            )
        if response.status_code >= 400 and not response.body.startswith(b'{"errors"'):
            # Put the middleware's errors in the same form as ours.
            status = HTTPStatus(response.status_code)
            _error(request, status, f"{status.description}.", response)
        path = environ.get("PATH_INFO", "")[:200]
        LOG.info("%s %r: %s", request.method, path, response.status, context=context)
        return response(environ, start_response)

    def _respond(self, request: Any) -> Any:
        methods = self._openapi.methods(request.environ.get("PATH_INFO", ""))
        if not methods:
            raise RequestError(HTTPStatus.NOT_FOUND, "There is no such resource.")
        if request.method not in methods:
            refusal = webob.Response(allow=list(methods))
            return _error(request, HTTPStatus.METHOD_NOT_ALLOWED, "See Allow.", refusal)
        route = request.environ[_ROUTE] = methods[request.method]
        if not route.is_public:
            return request.get_response(self._guarded)
        if route.name == "show_openapi":
            return webob.Response(json=self._openapi.document)
        if route.name == "show_pattern_schema":
            return webob.Response(json=native.schema())
        link = {"rel": "self", "href": f"{request.application_url}/"}
        version = {"id": "v1.0", "status": "CURRENT", "links": [link]}
        return webob.Response(json={"versions": [version]})

    def _limit_size(self, environ: Any, start_response: Any) -> Any:
        takes_files = environ[_ROUTE].takes_files
        limited = self._with_files if takes_files else self._with_small_body
        return limited(environ, start_response)

    def _operate(self, request: Any) -> Any:
        # With delay_auth_decision, the middleware lets anyone through.
        if request.headers.get("X-Identity-Status") != "Confirmed":
            raise RequestError(HTTPStatus.UNAUTHORIZED, "It needs a valid token.")
        route: Route = request.environ[_ROUTE]
        context = RequestContext.from_environ(request.environ)
        # A token for the system or a domain has no project.
        project = context.project_id or context.user_id or ""
        with self._limits.admit(route.limit, project):
            return self._serve(request, route, context)

    def _serve(self, request: Any, route: Route, context: RequestContext) -> Any:
        arguments: dict[str, Any] = dict(route.parameters)
        if "requestBody" in route.operation:
            arguments["body"] = self._openapi.body(route, request.body)
        if route.query_schemas:
            # A body would be ignored, and an update would then do more than was meant.
            if request.body and "body" not in arguments:
                raise RequestError(HTTPStatus.BAD_REQUEST, "This route takes no body.")
            arguments["query"] = self._openapi.query(route, request.query_string)
        cloud = UserCloud(self._conf, request.environ["keystone.token_auth"])
        operations = PatternOperations(
            cloud, context, self._scheduler, self._access, self._opaque_ids
        )
        with contextlib.closing(cloud):
            return webob.Response(json=getattr(operations, route.name)(**arguments))


def _error(request: Any, status: int, detail: str, response: Any = None) -> Any:
    """Builds an error response in the form of OpenStack's API guidelines."""
    response = response or webob.Response()
    error = {
        "status": int(status),
        "title": HTTPStatus(status).phrase,
        "detail": detail,
    }
    error["request_id"] = request.environ[request_id.ENV_REQUEST_ID]
    response.status, response.content_type = int(status), "application/json"
    response.json = {"errors": [error]}
    if status in _TRY_AGAIN:
        response.retry_after = RETRY_AFTER
    return response
