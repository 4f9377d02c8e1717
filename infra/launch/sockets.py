"""TCP connections between worker 0 and each other worker, which are kept only if both ends prove the run's secret.

The handshake never sends the secret:

1. Worker 0 sends a random challenge.
2. The caller sends its rank, a random nonce, and an HMAC of all three under the secret.
3. Worker 0 checks that HMAC, and answers with another over the same bytes, which the caller checks.
"""

import contextlib
import hmac
import ipaddress
import secrets
import socket
import threading
import time
from collections.abc import Sequence

Address = tuple[str, int]
"""A host and a port."""

NONCE_BYTES = 32
PROOF_BYTES = 32
RANK_BYTES = 4
HANDSHAKE_SECONDS = 30
RETRY_SECONDS = 0.02
# Each side's proof includes its role, so that it cannot be replayed as the other side's.
CALLER_ROLE = b"join"
LISTENER_ROLE = b"welcome"


class PeerLostError(ConnectionError):
    """Another worker has gone, or could not be reached."""


def connect_workers(addresses: Sequence[Address], rank: int, secret: bytes) -> dict[int, socket.socket]:
    """Make this worker's connections, and return them by the peer's rank, in that order.

    Worker 0 gets one to every other worker, and listens only until they have all come. The others get one to worker 0.
    """
    if len(addresses) == 1:
        return {}
    if rank == 0:
        connections = _accept_workers(addresses, secret)
    else:
        connections = {0: _connect_to_worker_0(addresses[0], rank, secret)}
    for connection in connections.values():
        connection.settimeout(None)  # From here on, the watchdog decides when a silence is too long.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connections


def read_exactly(connection: socket.socket, size: int) -> bytearray:
    """Read exactly `size` bytes, or raise `PeerLostError` if the connection closes first."""
    content = bytearray(size)
    unfilled = memoryview(content)
    while unfilled:
        received = connection.recv_into(unfilled)
        if received == 0:
            raise PeerLostError("the connection was closed")
        unfilled = unfilled[received:]
    return content


def _accept_workers(addresses: Sequence[Address], secret: bytes) -> dict[int, socket.socket]:
    """Listen as worker 0 until every other worker has proved the secret, and return their connections by rank."""
    connections: dict[int, socket.socket] = {}

    def admit(connection: socket.socket) -> None:
        """Keep the connection if the caller proves the secret and has a valid rank, and otherwise close it."""
        with connection, contextlib.suppress(OSError):
            rank = _authenticate_caller(connection, secret)
            if 0 < rank < len(addresses):
                connections.setdefault(rank, connection.dup())

    with _open_listener(addresses) as listener:
        listener.settimeout(RETRY_SECONDS)
        while len(connections) < len(addresses) - 1:
            with contextlib.suppress(TimeoutError, ConnectionError):
                caller, _ = listener.accept()
                # Each caller gets a thread, so that a silent one does not delay the others.
                threading.Thread(target=admit, args=[caller], daemon=True).start()
    return dict(sorted(connections.items()))


def _open_listener(addresses: Sequence[Address]) -> socket.socket:
    """Return a socket that listens on worker 0's port: on loopback if every worker is there, else on all interfaces.

    It does not bind to the host's name, because Debian maps a machine's own name to loopback.
    """
    resolved = [_resolve(address) for address in addresses]
    all_on_loopback = all(ipaddress.ip_address(ip).is_loopback for _, ip in resolved)
    family, worker_0_ip = resolved[0]
    _, port = addresses[0]
    try:
        return socket.create_server((worker_0_ip if all_on_loopback else "", port), family=family)
    except OSError as error:
        raise PeerLostError(f"worker 0 cannot listen: {error.strerror}") from error


def _resolve(address: Address) -> tuple[socket.AddressFamily, str]:
    """Return the address family and the IP address of a worker's host."""
    family, _, _, _, socket_address = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)[0]
    return family, str(socket_address[0])


def _authenticate_caller(connection: socket.socket, secret: bytes) -> int:
    """Do worker 0's side of the handshake, and return the caller's rank. A wrong proof raises `PermissionError`."""
    connection.settimeout(HANDSHAKE_SECONDS)
    challenge = secrets.token_bytes(NONCE_BYTES)
    connection.sendall(challenge)
    rank_and_nonce = read_exactly(connection, RANK_BYTES + NONCE_BYTES)
    transcript = challenge + rank_and_nonce
    caller_proof = read_exactly(connection, PROOF_BYTES)
    if not hmac.compare_digest(caller_proof, _proof(secret, CALLER_ROLE, transcript)):
        raise PermissionError("The caller lacks the secret.")
    connection.sendall(_proof(secret, LISTENER_ROLE, transcript))
    return int.from_bytes(rank_and_nonce[:RANK_BYTES])


def _connect_to_worker_0(address: Address, rank: int, secret: bytes) -> socket.socket:
    """Connect to worker 0, do the caller's side of the handshake, and return the connection.

    If the handshake fails, it raises `PeerLostError`.
    """
    connection = _connect_when_listening(address)
    try:
        challenge = bytes(read_exactly(connection, NONCE_BYTES))
        rank_and_nonce = rank.to_bytes(RANK_BYTES) + secrets.token_bytes(NONCE_BYTES)
        transcript = challenge + rank_and_nonce
        connection.sendall(rank_and_nonce + _proof(secret, CALLER_ROLE, transcript))
        listener_proof = read_exactly(connection, PROOF_BYTES)
        if not hmac.compare_digest(listener_proof, _proof(secret, LISTENER_ROLE, transcript)):
            raise PermissionError("The listener lacks the secret.")
    except OSError as error:
        connection.close()
        host, port = address
        raise PeerLostError(f"no worker with the same secret answered at {host}:{port}") from error
    return connection


def _connect_when_listening(address: Address) -> socket.socket:
    """Connect to the address, retrying until something listens there. The watchdog ends a wait that is too long."""
    while True:
        with contextlib.suppress(ConnectionError, TimeoutError):
            return socket.create_connection(address, HANDSHAKE_SECONDS)
        time.sleep(RETRY_SECONDS)


def _proof(secret: bytes, role: bytes, transcript: bytes) -> bytes:
    """Return the HMAC-SHA256 by which the side with this role proves that it knows the secret."""
    return hmac.digest(secret, role + transcript, "sha256")
