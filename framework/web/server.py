"""The process that serves the dashboard."""

import logging
import socket
from collections.abc import Iterable

from waitress.server import create_server

from framework.net.client import Client
from framework.protocol.token import Token
from framework.web.access import token_of
from framework.web.app import create_app
from framework.web.master_client import MasterClient

MAX_REQUEST_BYTES = 64 << 10


def serve(join_token: str, descriptors: Iterable[int]) -> None:
    """Serve the cluster's dashboard for ever, on the listening sockets that the master has handed down."""
    cluster = Token.parse(join_token)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It would warn of each request that waits.
    create_server(
        create_app(MasterClient(Client(cluster)), token_of(cluster.secret)),
        sockets=[socket.socket(fileno=descriptor) for descriptor in descriptors],
        max_request_header_size=MAX_REQUEST_BYTES,
        max_request_body_size=MAX_REQUEST_BYTES,
        asyncore_use_poll=True,  # A master of many workers hands down descriptors too high for select().
        ident="mapreduce",
    ).run()
