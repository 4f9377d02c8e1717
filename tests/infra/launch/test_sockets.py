"""The workers' own connections, between threads on loopback."""

import contextlib
import pickle
import socket
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from benchmarks.train_workers import tf_configs
from fadecast.infra.launch.socket_group import SocketGroup
from fadecast.infra.launch.sockets import PeerLostError, connect_workers
from fadecast.infra.launch.standalone import SECRET_FILE, home_secret
from fadecast.infra.launch.tf_config import TfConfig
from fadecast.infra.launch.worker_failure import WorkerFailure, classify_error
from fadecast.lstm.training.collectives import Collectives

SECRET = b"the run's secret"


def configs(workers):
    return [TfConfig.parse(text) for text in tf_configs(workers)]


def joined(workers):
    with ThreadPoolExecutor(workers) as threads:
        return list(threads.map(lambda config: SocketGroup(config, SECRET, print), configs(workers)))


def listening_on(port):
    return [c.laddr.ip for c in psutil.Process().net_connections() if c.status == "LISTEN" and c.laddr.port == port]


def test_three_workers_each_get_the_sum_of_a_vector_larger_than_a_sockets_buffer():
    groups = joined(3)
    with ThreadPoolExecutor(3) as threads:
        sums = list(threads.map(lambda group: Collectives(group).sum([10.0**group.rank] * 2_000_000), groups))
    for group in groups:
        group.leave()

    assert all((total == 111).all() for total in sums)


def test_worker_0_waits_on_loopback_and_admits_only_a_caller_with_the_secret():
    addresses = configs(2)[0].addresses
    with ThreadPoolExecutor(1) as thread, contextlib.ExitStack() as stack:
        first = thread.submit(connect_workers, addresses, 0, SECRET)
        while not (interfaces := listening_on(addresses[0][1])):
            time.sleep(0.01)
        _silent, talker = (stack.enter_context(socket.create_connection(addresses[0])) for _ in range(2))
        talker.sendall(pickle.dumps("not a proof").ljust(68))
        received = stack.enter_context(talker.makefile("rb")).read()
        with pytest.raises(PeerLostError, match="no worker with the same secret"):
            connect_workers(addresses, 1, b"another run's secret")
        was_waiting = not first.done()
        stack.enter_context(connect_workers(addresses, 1, SECRET)[0]).sendall(b"!")

        assert stack.enter_context(first.result(30)[1]).recv(1) == b"!"
    assert interfaces == ["127.0.0.1"]
    assert len(received) == 32  # The challenge, and nothing after it.
    assert was_waiting
    assert not listening_on(addresses[0][1])


def test_a_worker_does_not_join_a_listener_that_lacks_the_secret():
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        joining = thread.submit(connect_workers, [listener.getsockname(), ("127.0.0.1", 0)], 1, SECRET)
        with listener.accept()[0] as connection:
            connection.sendall(bytes(32))
            greeting = connection.recv(68, socket.MSG_WAITALL)
            connection.sendall(greeting[-32:])  # The worker's own proof.
            with pytest.raises(PeerLostError):
                joining.result(30)

    assert SECRET not in greeting


def test_a_peer_that_goes_during_a_sum_is_a_loss_and_not_an_error_of_this_worker():
    first, second = joined(2)
    second.leave()
    with pytest.raises(Exception, match="worker 1 has gone") as raised:
        Collectives(first).sum([1.0])
    first.leave()

    assert classify_error(raised.value) == WorkerFailure(
        "lost touch with another (worker 1 has gone)", is_retryable=True
    )


def test_workers_that_start_together_in_a_home_share_one_secret_that_only_its_user_can_read(tmp_path):
    (tmp_path / "other").mkdir()
    with ThreadPoolExecutor(8) as threads:
        (secret,) = set(threads.map(home_secret, [tmp_path] * 8))

    assert secret != home_secret(tmp_path / "other")
    assert stat.S_IMODE((tmp_path / SECRET_FILE).stat().st_mode) == 0o600
