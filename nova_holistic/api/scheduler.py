"""Calls a scheduler, over the queue that Nova's conductors use."""

import time
from http import HTTPStatus
from typing import Any

import oslo_messaging as messaging
from oslo_config import cfg
from oslo_log import log as logging

from nova_holistic import wire
from nova_holistic.conf import queues
from nova_holistic.wire import RequestError

LOG = logging.getLogger(__name__)

#: Seconds to wait for a scheduler that keeps sending heartbeats.
_TIMEOUT = 300
_POLL_SECONDS = 0.5


class SchedulerClient:
    def __init__(self, conf: cfg.ConfigOpts, wait: float = 0) -> None:
        """A call may ``wait`` this many seconds for its project's earlier ones."""
        self._wait = wait
        messaging.set_transport_defaults("nova")
        queues.name_service(conf, "nova-holistic-api")
        target = messaging.Target(
            topic="scheduler", namespace=wire.NAMESPACE, version=wire.RPC_VERSION
        )
        client = messaging.get_rpc_client(messaging.get_rpc_transport(conf), target)
        self._client = client.prepare(
            timeout=_TIMEOUT, call_monitor_timeout=conf.rpc_response_timeout, retry=2
        )

    def ask(self, context: Any, method: str, **question: Any) -> Any:
        deadline = time.monotonic() + self._wait
        while True:
            try:
                return self._ask_once(context, method, question)
            except RequestError as error:
                # The scheduler is solving for this project through another process.
                is_busy = error.status == HTTPStatus.TOO_MANY_REQUESTS
                if not is_busy or time.monotonic() >= deadline:
                    raise
            time.sleep(_POLL_SECONDS)

    def _ask_once(self, context: Any, method: str, question: dict[str, Any]) -> Any:
        caller = context.to_dict() | {"user_id": context.user_id, "auth_token": None}
        try:
            reply = self._client.call(caller, method, **question)
        except messaging.MessagingException as error:
            LOG.error("The scheduler did not answer %s: %s", method, error)
            # A stock scheduler knows no such call.
            if getattr(error, "exc_type", type(error).__name__) == "UnsupportedVersion":
                status = HTTPStatus.SERVICE_UNAVAILABLE
                raise RequestError(status, wire.UNSUPPORTED) from None
            raise RequestError(
                HTTPStatus.SERVICE_UNAVAILABLE,
                "The scheduler gave no answer. Ask the operator.",
            ) from None
        if "objection" in reply:
            raise RequestError(*reply["objection"])
        return reply["answer"]
