"""Envelopes over ZeroMQ. Every socket uses CURVE with an allow-list, on loopback too."""

import hashlib
import os
import struct
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from threading import Lock

import msgspec
import zmq
from zmq.utils import z85

from framework.errors import ClusterError
from framework.protocol.messages import MAX_MESSAGE_BYTES, VERSION, Envelope, Send
from framework.system.limits import DESCRIPTORS, open_descriptors, raise_descriptor_limit

QUIET_S = 6.0
QUEUE_ENVELOPES = 20_000
REFUSALS = 3  # a dying process can break one handshake
RECONNECT_MS = 25  # after a connection closes, the next one shows whether its process is dead
# Descriptors that a line to a member must leave for files, and any other line for backups and clients too.
SPARE_FOR_FILES, SPARE_FOR_OTHERS = 16, 48
DESCRIPTORS_PER_PEER = 7  # four for the line, and the rest for connections that the peer makes later
_ROUTE = "@"  # starts the address of a peer that can be answered but not dialled

_encode = msgspec.msgpack.encode
_decode = msgspec.msgpack.Decoder(Envelope).decode
Socket = zmq.Socket[bytes]


class HungUp(msgspec.Struct, frozen=True):
    """The connection closed, or none could be made."""

    address: str
    refused: bool  # none could be made


class Refused(msgspec.Struct, frozen=True):
    address: str
    reason: str


Arrival = Envelope | HungUp | Refused


@dataclass(eq=False, slots=True)
class _Line:
    address: str
    socket: Socket
    monitor: Socket
    heard_at: float
    secured: bool = False
    refusals: int = 0


class Endpoint:
    """One thread's sockets: a line to each address that it sends to and, for a node, a listener.

    Sending never blocks and may lose the envelope. The roles and clients recover from that.
    """

    def __init__(self, secret: bytes) -> None:
        self._descriptors = raise_descriptor_limit()
        self._unsent: list[Arrival] = []
        self._server_keys, self._client_keys = _keys(secret, b"server"), _keys(secret, b"client")
        self._context: zmq.Context[Socket] = zmq.Context()
        self._context.set(zmq.MAX_SOCKETS, self._context.get(zmq.SOCKET_LIMIT))
        self._poller = zmq.Poller()
        self._readers: dict[object, Callable[[list[bytes]], Arrival | None]] = {}
        self._lines: dict[str, _Line] = {}
        self._pruned_at = time.monotonic()
        self._listener: Socket | None = None
        self._posted: deque[Callable[[], object]] = deque()
        self._wake_lock = Lock()
        self._wake_in, self._wake_out = os.pipe()
        os.set_blocking(self._wake_out, False)
        self._poller.register(self._wake_in, zmq.POLLIN)

    def listen(self, host: str, port: int) -> int:
        """Returns the port, which is chosen when it is 0."""
        if self._listener is None:
            # Without an authenticator, a CURVE server lets in any client key.
            gate = self._socket(zmq.REP)
            gate.bind("inproc://zeromq.zap.01")
            self._watch(gate, lambda request: self._authenticate(gate, request))
            self._listener = self._socket(zmq.ROUTER)
            self._listener.curve_server = True
            self._listener.curve_publickey, self._listener.curve_secretkey = self._server_keys
            self._listener.zap_domain = b"mapreduce"
            self._listener.router_mandatory = True
            self._watch(self._listener, self._from_listener)
        try:
            self._listener.bind(f"tcp://{host}:{port or '*'}")
        except zmq.ZMQError as error:
            raise ClusterError(f"Cannot listen on {host}:{port}: {zmq.strerror(error.errno or 0)}.") from None
        return int(self._listener.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])

    def send(self, send: Send) -> None:
        frames = [VERSION.encode(), _encode(send.envelope)]
        with suppress(zmq.ZMQError):  # the peer is gone or far behind
            if send.address.startswith(_ROUTE):
                if self._listener:
                    self._listener.send_multipart([bytes.fromhex(send.address[1:]), *frames], zmq.NOBLOCK)
            elif send.address in self._lines or self._has_descriptors(self._spare):
                line = self._lines.get(send.address) or self._dial(send.address)
                line.socket.send_multipart(frames, zmq.NOBLOCK)
            else:
                self._unsent.append(Refused(send.address, f"this process {self._limit()}"))

    @property
    def _spare(self) -> int:
        return SPARE_FOR_OTHERS if self._listener else SPARE_FOR_FILES

    def _has_descriptors(self, spare: int) -> bool:
        if self._descriptors >= DESCRIPTORS:
            return True
        promised = DESCRIPTORS_PER_PEER * len(self._lines) if self._listener else 0
        return max(open_descriptors(), promised) + spare < self._descriptors

    def _limit(self) -> str:
        return (
            f"is at its limit of {self._descriptors} open files. Raise that with `ulimit -n`, or systemd's "
            "LimitNOFILE"
        )

    def post(self, action: Callable[[], object]) -> None:
        """Have the polling thread run `action`. The only method that other threads may call."""
        self._posted.append(action)
        with self._wake_lock, suppress(BlockingIOError):
            if self._wake_out >= 0:
                os.write(self._wake_out, b"!")

    def poll(self, timeout_s: float) -> list[Arrival]:
        arrivals, self._unsent = self._unsent, []
        for ready, _ in self._poller.poll(max(0, int(timeout_s * 1000) + 1)):
            if isinstance(ready, int):
                os.read(ready, 4096)
                continue
            with suppress(zmq.Again):
                for _ in range(64):  # bounded, so that one busy peer cannot hold up the heartbeats
                    if arrival := self._readers[ready](ready.recv_multipart(zmq.NOBLOCK)):
                        arrivals.append(arrival)
        # The next envelope dials afresh, so nothing retries or queues up for a node that is gone.
        for arrival in arrivals:
            if isinstance(arrival, HungUp) and arrival.refused and (line := self._lines.get(arrival.address)):
                self._hang_up(line, 0)
        for _ in range(len(self._posted)):
            self._posted.popleft()()
        self._prune()
        return arrivals

    def close(self, linger_s: float = 0) -> None:
        for line in list(self._lines.values()):
            self._hang_up(line, linger_s if line.secured else 0)
        self._context.destroy(linger=int(linger_s * 1000))
        with self._wake_lock:
            os.close(self._wake_in)
            os.close(self._wake_out)
            self._wake_out = -1

    def _socket(self, kind: int) -> Socket:
        socket = self._context.socket(kind)
        socket.linger = 0
        socket.maxmsgsize = MAX_MESSAGE_BYTES
        socket.sndhwm = socket.rcvhwm = QUEUE_ENVELOPES
        socket.tcp_keepalive, socket.tcp_keepalive_idle = 1, 60
        # After a split heals, a new connection is much sooner than TCP's next retransmission.
        socket.tcp_maxrt, socket.connect_timeout = int(QUIET_S * 1000), 2000
        return socket

    def _watch(self, socket: Socket, reader: Callable[[list[bytes]], Arrival | None]) -> None:
        self._readers[socket] = reader
        self._poller.register(socket, zmq.POLLIN)

    def _dial(self, address: str) -> _Line:
        socket = self._socket(zmq.DEALER)
        socket.reconnect_ivl, socket.reconnect_ivl_max = RECONNECT_MS, 8 * RECONNECT_MS
        socket.curve_serverkey = self._server_keys[0]
        socket.curve_publickey, socket.curve_secretkey = self._client_keys
        events = zmq.EVENT_CLOSED | zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED
        monitor = socket.get_monitor_socket(events, f"inproc://monitor-{os.urandom(8).hex()}")
        line = self._lines[address] = _Line(address, socket, monitor, time.monotonic())
        self._watch(socket, lambda frames: self._from_line(line, frames))
        self._watch(monitor, lambda frames: self._from_monitor(line, frames))
        socket.connect(f"tcp://{address}")
        return line

    def _prune(self) -> None:
        now = time.monotonic()
        if now - self._pruned_at > 1:
            paused, self._pruned_at = now - self._pruned_at > QUIET_S / 2, now
            for line in [line for line in self._lines.values() if now - line.heard_at > QUIET_S]:
                if paused:  # This process was paused, so the silence says nothing of the peer.
                    line.heard_at = now
                else:
                    self._hang_up(line, 0)

    def _hang_up(self, line: _Line, linger_s: float) -> None:
        del self._lines[line.address]
        line.socket.disable_monitor()
        for socket in (line.monitor, line.socket):
            self._poller.unregister(socket)
            del self._readers[socket]
            socket.close(int(linger_s * 1000))

    def _authenticate(self, gate: Socket, request: list[bytes]) -> None:
        version, request_id, _, _, _, mechanism, *credentials = request
        allowed = mechanism == b"CURVE" and credentials == [z85.decode(self._client_keys[0])]
        gate.send_multipart([version, request_id, b"200" if allowed else b"400", b"", b"", b""])

    def _from_listener(self, frames: list[bytes]) -> Envelope | None:
        route, version, *rest = frames
        if version != VERSION.encode():
            self._refuse(route, "")
            return None
        envelope = _open(rest)
        if envelope and envelope.sender.kind == "client":
            sender = msgspec.structs.replace(envelope.sender, address=_ROUTE + route.hex())
            return msgspec.structs.replace(envelope, sender=sender)
        if envelope and (line := self._lines.get(envelope.sender.address)):
            line.heard_at = time.monotonic()
        elif envelope and self._descriptors < DESCRIPTORS:
            if not self._has_descriptors(
                self._spare if envelope.sender.kind == "worker" else SPARE_FOR_FILES
            ):
                self._refuse(route, f"it {self._limit()}")
                return None
            self._dial(envelope.sender.address)  # at once, so that the next to arrive finds the room taken
        return envelope

    def _refuse(self, route: bytes, reason: str) -> None:
        """The reply carries this version, which is reason enough for a peer that has another."""
        assert self._listener
        with suppress(zmq.ZMQError):
            self._listener.send_multipart([route, VERSION.encode(), b"", reason.encode()], zmq.NOBLOCK)

    def _from_line(self, line: _Line, frames: list[bytes]) -> Arrival | None:
        line.heard_at = time.monotonic()
        if frames[0] != VERSION.encode():
            theirs = frames[0][:80].decode(errors="replace")
            return Refused(line.address, f"it runs {theirs}, and this process runs {VERSION}")
        if len(frames) == 3:
            return Refused(line.address, frames[2].decode(errors="replace"))
        return _open(frames[1:])

    def _from_monitor(self, line: _Line, frames: list[bytes]) -> Arrival | None:
        (event,) = struct.unpack_from("=H", frames[0])
        if event == zmq.EVENT_CLOSED:
            return HungUp(line.address, refused=True)
        was_secured, line.secured = line.secured, event == zmq.EVENT_HANDSHAKE_SUCCEEDED
        line.refusals = 0 if line.secured or was_secured else line.refusals + 1
        if line.refusals == REFUSALS:
            return Refused(line.address, "it does not accept this secret, so the token is another cluster's")
        return HungUp(line.address, refused=False) if was_secured and not line.secured else None


def _open(frames: list[bytes]) -> Envelope | None:
    with suppress(msgspec.DecodeError, UnicodeDecodeError, IndexError):
        return _decode(frames[0])
    return None


def _keys(secret: bytes, purpose: bytes) -> tuple[bytes, bytes]:
    private = z85.encode(hashlib.blake2b(purpose, key=secret, digest_size=32).digest())
    return zmq.curve_public(private), private
