"""Sends and receives envelopes over ZeroMQ.

Every socket is encrypted with CURVE, on loopback too, and lets in only peers that have the cluster's secret.
A **line** is the outgoing socket to one address.
"""

import hashlib
import os
import struct
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from threading import Lock
from typing import NamedTuple

import msgspec
import zmq
from zmq.utils import z85

from framework.errors import ClusterError
from framework.protocol.messages import MAX_MESSAGE_BYTES, VERSION, Envelope, Send
from framework.system.limits import DESCRIPTORS, open_descriptors, raise_descriptor_limit

QUIET_S = 6.0  # A line is closed once its peer has been silent for this long.
QUEUE_ENVELOPES = 20_000
REFUSALS = 3  # So many failed handshakes in a row mean a wrong secret. A dying process can break one.
RECONNECT_MS = 25  # After a connection closes, the next one shows whether its process is dead.
# A process that is short of descriptors opens a line only if this many then remain free.
SPARE_FOR_FILES = 16  # for a line that a client opens, or one that answers a master or backup
SPARE_FOR_OTHERS = 48  # for a node's other lines, which must leave room for backups and clients too
DESCRIPTORS_PER_PEER = 7  # four for the line, and the rest for connections that the peer makes later
_ROUTE = "@"  # starts the address of a peer that can be answered but not dialled

_encode = msgspec.msgpack.encode
_decode = msgspec.msgpack.Decoder(Envelope).decode
Socket = zmq.Socket[bytes]


class HungUp(msgspec.Struct, frozen=True):
    """Says that the connection to an address closed, or that none could be made."""

    address: str
    refused: bool  # True if none could be made


class Refused(msgspec.Struct, frozen=True):
    """Says that an address cannot be talked to, because of a version, a secret or a limit on open files."""

    address: str
    reason: str


Arrival = Envelope | HungUp | Refused


class _Keys(NamedTuple):
    """A CURVE key pair, in ZeroMQ's Z85 text."""

    public: bytes
    private: bytes


@dataclass(eq=False, slots=True)
class _Line:
    """The outgoing socket to one address. ZeroMQ reconnects it by itself until it is hung up."""

    address: str
    socket: Socket
    monitor: Socket  # reports the socket's handshakes and disconnections
    heard_at: float
    secured: bool = False  # whether the present connection's handshake has succeeded
    refusals: int = 0  # failed handshakes in a row


class Endpoint:
    """One thread's sockets: a line to each address that it sends to and, for a node, a listener.

    Sending never blocks and may lose the envelope. The roles and clients recover from that.
    """

    def __init__(self, secret: bytes) -> None:
        self._descriptors = raise_descriptor_limit()
        self._unsent: list[Arrival] = []  # refusals of our own, for the next poll to return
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
        """Accept connections on this interface, and return the port. For port 0 a free one is chosen."""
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
        """Queue an envelope, and open a line to its address if there is none."""
        frames = [VERSION.encode(), _encode(send.envelope)]
        with suppress(zmq.ZMQError):  # The peer is gone or far behind.
            if send.address.startswith(_ROUTE):
                if self._listener:
                    self._listener.send_multipart([bytes.fromhex(send.address[1:]), *frames], zmq.NOBLOCK)
            elif send.address in self._lines or self._has_descriptors(self._spare):
                line = self._lines.get(send.address) or self._dial(send.address)
                line.socket.send_multipart(frames, zmq.NOBLOCK)
            else:
                self._unsent.append(Refused(send.address, f"this process {self._describe_limit()}"))

    @property
    def _spare(self) -> int:
        return SPARE_FOR_OTHERS if self._listener else SPARE_FOR_FILES

    def _has_descriptors(self, spare: int) -> bool:
        """Return whether another line would leave `spare` descriptors free."""
        # A process with as high a limit as it asked for does not count its descriptors.
        if self._descriptors >= DESCRIPTORS:
            return True
        promised = DESCRIPTORS_PER_PEER * len(self._lines) if self._listener else 0
        return max(open_descriptors(), promised) + spare < self._descriptors

    def _describe_limit(self) -> str:
        """Return the rest of a sentence about a process that is out of descriptors."""
        return (
            f"is at its limit of {self._descriptors} open files. Raise that with `ulimit -n`, or systemd's "
            "LimitNOFILE"
        )

    def post(self, action: Callable[[], object]) -> None:
        """Have the polling thread run `action`. Other threads may call only this and `wake`."""
        self._posted.append(action)
        self.wake()

    def wake(self) -> None:
        """Make the present or the next `poll` return at once. Any thread may call this."""
        with self._wake_lock, suppress(BlockingIOError):
            if self._wake_out >= 0:
                os.write(self._wake_out, b"!")

    def poll(self, timeout_s: float) -> list[Arrival]:
        """Wait at most so long for something to happen, run what was posted, and return the arrivals."""
        arrivals, self._unsent = self._unsent, []
        for ready, _ in self._poller.poll(max(0, int(timeout_s * 1000) + 1)):
            if isinstance(ready, int):  # It is the pipe that `wake` writes to.
                os.read(ready, 4096)
                continue
            with suppress(zmq.Again):
                for _ in range(64):  # With no bound, one busy peer could hold up the heartbeats.
                    if arrival := self._readers[ready](ready.recv_multipart(zmq.NOBLOCK)):
                        arrivals.append(arrival)
        # The next envelope dials afresh, so nothing retries or queues up for a node that is gone.
        for arrival in arrivals:
            if isinstance(arrival, HungUp) and arrival.refused and arrival.address in self._lines:
                self._hang_up(self._lines[arrival.address], linger_s=0)
        for _ in range(len(self._posted)):
            self._posted.popleft()()
        self._prune()
        return arrivals

    def close(self, linger_s: float = 0) -> None:
        """Close every socket, and give the queued envelopes `linger_s` to leave."""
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
        # After a break in the network heals, a new connection is made long before TCP would retransmit.
        socket.tcp_maxrt, socket.connect_timeout = int(QUIET_S * 1000), 2000
        return socket

    def _watch(self, socket: Socket, reader: Callable[[list[bytes]], Arrival | None]) -> None:
        """Have `poll` pass each message of this socket to `reader`."""
        self._readers[socket] = reader
        self._poller.register(socket, zmq.POLLIN)

    def _dial(self, address: str) -> _Line:
        """Open a line to an address. It connects in the background."""
        socket = self._socket(zmq.DEALER)
        socket.reconnect_ivl, socket.reconnect_ivl_max = RECONNECT_MS, 8 * RECONNECT_MS
        socket.curve_serverkey = self._server_keys.public
        socket.curve_publickey, socket.curve_secretkey = self._client_keys
        events = zmq.EVENT_CLOSED | zmq.EVENT_DISCONNECTED | zmq.EVENT_HANDSHAKE_SUCCEEDED
        monitor = socket.get_monitor_socket(events, f"inproc://monitor-{os.urandom(8).hex()}")
        line = self._lines[address] = _Line(address, socket, monitor, time.monotonic())
        self._watch(socket, lambda frames: self._from_line(line, frames))
        self._watch(monitor, lambda frames: self._from_monitor(line, frames))
        socket.connect(f"tcp://{address}")
        return line

    def _prune(self) -> None:
        """Hang up the lines that have long been silent. It looks at most once a second."""
        now = time.monotonic()
        since_s = now - self._pruned_at
        if since_s <= 1:
            return
        self._pruned_at = now
        silent = [line for line in self._lines.values() if now - line.heard_at > QUIET_S]
        for line in silent:
            if since_s > QUIET_S / 2:  # This process was paused, so the silence says nothing of the peer.
                line.heard_at = now
            else:
                self._hang_up(line, linger_s=0)

    def _hang_up(self, line: _Line, linger_s: float) -> None:
        del self._lines[line.address]
        line.socket.disable_monitor()
        for socket in (line.monitor, line.socket):
            self._poller.unregister(socket)
            del self._readers[socket]
            socket.close(int(linger_s * 1000))

    def _authenticate(self, gate: Socket, request: list[bytes]) -> None:
        """Answer ZeroMQ's question (ZAP) whether a peer may connect: only with the cluster's client key."""
        version, request_id, _, _, _, mechanism, *credentials = request
        allowed = mechanism == b"CURVE" and credentials == [z85.decode(self._client_keys.public)]
        gate.send_multipart([version, request_id, b"200" if allowed else b"400", b"", b"", b""])

    def _from_listener(self, frames: list[bytes]) -> Envelope | None:
        """Return the envelope that a peer has sent to this node, or None if it is damaged or turned away."""
        route, version, *rest = frames
        if version != VERSION.encode():
            self._refuse(route, "")
            return None
        envelope = _decode_envelope(rest)
        if not envelope:
            return None
        sender = envelope.sender
        if sender.kind == "client":  # A client does not listen, so replies go back by this route.
            routed = msgspec.structs.replace(sender, address=_ROUTE + route.hex())
            return msgspec.structs.replace(envelope, sender=routed)
        if line := self._lines.get(sender.address):
            line.heard_at = time.monotonic()
        elif self._descriptors < DESCRIPTORS:
            spare = self._spare if sender.kind == "worker" else SPARE_FOR_FILES
            if not self._has_descriptors(spare):
                self._refuse(route, f"it {self._describe_limit()}")
                return None
            # Dial at once, so that the next peer to arrive finds these descriptors taken.
            self._dial(sender.address)
        return envelope

    def _refuse(self, route: bytes, reason: str) -> None:
        """Turn a peer away. The reply carries our version, which is reason enough for a peer with another."""
        assert self._listener
        with suppress(zmq.ZMQError):
            self._listener.send_multipart([route, VERSION.encode(), b"", reason.encode()], zmq.NOBLOCK)

    def _from_line(self, line: _Line, frames: list[bytes]) -> Arrival | None:
        """Return the reply or the refusal that has come back over a line, or None if it is damaged."""
        line.heard_at = time.monotonic()
        if frames[0] != VERSION.encode():
            theirs = frames[0][:80].decode(errors="replace")
            return Refused(line.address, f"it runs {theirs}, and this process runs {VERSION}")
        if len(frames) == 3:  # Only `_refuse` sends so many.
            return Refused(line.address, frames[2].decode(errors="replace"))
        return _decode_envelope(frames[1:])

    def _from_monitor(self, line: _Line, frames: list[bytes]) -> Arrival | None:
        """Note a change in a line's connection, and return what the endpoint's owner must know, if any."""
        (event,) = struct.unpack_from("=H", frames[0])
        if event == zmq.EVENT_CLOSED:
            return HungUp(line.address, refused=True)
        if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
            line.secured, line.refusals = True, 0
            return None
        if line.secured:
            line.secured = False
            return HungUp(line.address, refused=False)
        line.refusals += 1  # The connection closed during its handshake.
        if line.refusals == REFUSALS:
            return Refused(line.address, "it does not accept this secret, so the token is another cluster's")
        return None


def _decode_envelope(frames: list[bytes]) -> Envelope | None:
    """Return the envelope in the first frame, or None if there is no valid one."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, IndexError):
        return _decode(frames[0])
    return None


def _keys(secret: bytes, purpose: bytes) -> _Keys:
    """Derive the key pair of the servers or of the clients from the cluster's secret."""
    private = z85.encode(hashlib.blake2b(purpose, key=secret, digest_size=32).digest())
    return _Keys(public=zmq.curve_public(private), private=private)
