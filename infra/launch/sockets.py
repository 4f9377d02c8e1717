"""Connections between worker 0 and each other worker, made only once both ends have proved the run's secret."""

import contextlib
import hmac
import ipaddress
import secrets
import socket
import threading
import time
from collections.abc import Sequence

Address = tuple[str, int]

NONCE_BYTES = PROOF_BYTES = 32
RANK_BYTES = 4
GREETING_SECONDS = 30
RETRY_SECONDS = 0.02


class PeerLostError(ConnectionError):
    """Another worker has gone, or could not be reached."""


def connect_workers(addresses: Sequence[Address], rank: int, secret: bytes) -> dict[int, socket.socket]:
    """Returns this worker's connections by the peer's rank, once all are made. Only worker 0 listens, until then."""
    if len(addresses) == 1:
        return {}
    peers = _admit_all(addresses, secret) if rank == 0 else {0: _join(addresses[0], rank, secret)}
    for connection in peers.values():
        connection.settimeout(None)  # From here on the watchdog judges silence.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return peers


def read_exactly(connection: socket.socket, size: int) -> bytearray:
    content = bytearray(size)
    unfilled = memoryview(content)
    while unfilled:
        if not (count := connection.recv_into(unfilled)):
            raise PeerLostError("the connection was closed")
        unfilled = unfilled[count:]
    return content


def _admit_all(addresses: Sequence[Address], secret: bytes) -> dict[int, socket.socket]:
    peers: dict[int, socket.socket] = {}

    def admit(connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError):
            rank = _challenge(connection, secret)
            if 0 < rank < len(addresses):
                peers.setdefault(rank, connection.dup())

    with _listen(addresses) as listener:
        listener.settimeout(RETRY_SECONDS)
        while len(peers) < len(addresses) - 1:
            with contextlib.suppress(TimeoutError, ConnectionError):
                # Each caller gets a thread, so that one that says nothing holds nobody up.
                threading.Thread(target=admit, args=[listener.accept()[0]], daemon=True).start()
    return dict(sorted(peers.items()))


def _listen(addresses: Sequence[Address]) -> socket.socket:
    """Listens on loopback if every worker is there. Else on every interface: Debian maps its own name to loopback."""
    found = [socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0] for host, port in addresses]
    is_local = all(ipaddress.ip_address(entry[4][0]).is_loopback for entry in found)
    family, own = found[0][0], str(found[0][4][0])
    try:
        return socket.create_server((own if is_local else "", addresses[0][1]), family=family)
    except OSError as error:
        raise PeerLostError(f"worker 0 cannot listen: {error.strerror}") from error


def _challenge(connection: socket.socket, secret: bytes) -> int:
    """Worker 0's side of the greeting. Returns the caller's rank."""
    connection.settimeout(GREETING_SECONDS)
    challenge = secrets.token_bytes(NONCE_BYTES)
    connection.sendall(challenge)
    claim = read_exactly(connection, RANK_BYTES + NONCE_BYTES)
    if not hmac.compare_digest(read_exactly(connection, PROOF_BYTES), _proof(secret, b"join", challenge + claim)):
        raise PermissionError("The caller lacks the secret.")
    connection.sendall(_proof(secret, b"welcome", challenge + claim))
    return int.from_bytes(claim[:RANK_BYTES])


def _join(address: Address, rank: int, secret: bytes) -> socket.socket:
    """The other workers' side of the greeting."""
    connection = _connect_when_up(address)
    try:
        challenge = bytes(read_exactly(connection, NONCE_BYTES))
        claim = rank.to_bytes(RANK_BYTES) + secrets.token_bytes(NONCE_BYTES)
        connection.sendall(claim + _proof(secret, b"join", challenge + claim))
        if not hmac.compare_digest(
            read_exactly(connection, PROOF_BYTES), _proof(secret, b"welcome", challenge + claim)
        ):
            raise PermissionError("The listener lacks the secret.")
    except OSError as error:
        connection.close()
        raise PeerLostError(f"no worker with the same secret answered at {address[0]}:{address[1]}") from error
    return connection


def _connect_when_up(address: Address) -> socket.socket:
    while True:
        with contextlib.suppress(ConnectionError, TimeoutError):
            return socket.create_connection(address, GREETING_SECONDS)
        time.sleep(RETRY_SECONDS)


def _proof(secret: bytes, role: bytes, nonces: bytes) -> bytes:
    """The role keeps one side's proof from serving as the other's."""
    return hmac.digest(secret, role + nonces, "sha256")
