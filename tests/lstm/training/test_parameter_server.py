from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from fadecast.lstm.training.parameter_server import NO_ROUND_LEFT, ParameterServer

ONE = np.ones(1, np.float32)


def test_a_fast_worker_runs_ahead_only_as_far_as_the_staleness_allows():
    server = ParameterServer(np.zeros(1, np.float32), workers=2, rounds=10, max_staleness=3)
    assert [server.exchange(0, ONE)[0] for _ in range(2)] == [1, 1]
    with ThreadPoolExecutor(1) as thread:
        third = thread.submit(server.exchange, 0, ONE)
        assert not wait([third], 0.2).done
        server.exchange(1, 10 * ONE)
        assert third.result(10)[1] == 13


def test_the_group_runs_the_same_number_of_rounds_whoever_is_fast():
    server = ParameterServer(np.zeros(1, np.float32), workers=2, rounds=3, max_staleness=100)
    assert [server.exchange(0, ONE)[0] for _ in range(5)] == [1, 1, 2, 2, NO_ROUND_LEFT]
    assert server.exchange(1, ONE) == (NO_ROUND_LEFT, 6)
