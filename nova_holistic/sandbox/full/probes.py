"""Tell whether a server or one of Nova's services is up."""

import socket

import amqp

from nova_holistic.sandbox.state import SERVER_USER, State


def accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def listeners(state: State, queue: str) -> int:
    """How many workers take messages from an RPC queue."""
    broker = f"127.0.0.1:{state.ports['rabbitmq']}"
    try:
        with amqp.Connection(broker, SERVER_USER, state.password) as connection:
            declared = connection.channel().queue_declare(queue, passive=True)
            return int(declared.consumer_count)
    except (amqp.AMQPError, OSError):
        return 0
