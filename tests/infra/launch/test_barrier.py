"""Real workers, in Spark barrier tasks, launched by MirroredStrategyRunner."""

import ipaddress

import numpy as np
import psutil
import pytest

from fadecast.infra.launch.barrier import train_on_spark
from fadecast.infra.storage import Location
from fadecast.lstm.training.collectives import SingleWorkerGroup
from fadecast.schemas.errors import FadecastError
from tests.infra.launch.jobs import OneAfterAnother, listening_ports, toy_job, worker_1_fails


def on_spark(spark, job, scratch, log=print):
    return train_on_spark(spark, job, workers=2, scratch=Location(scratch), timeout_seconds=120, log=log)


@pytest.fixture(scope="module")
def by_two_workers(spark, tmp_path_factory):
    jobs = OneAfterAnother((toy_job(sync="all_reduce"), toy_job(sync="parameter_server"), listening_ports))
    scratch, logged = tmp_path_factory.mktemp("scratch"), []
    return *on_spark(spark, jobs, scratch, logged.append), logged, scratch


def test_two_workers_end_with_identical_weights_and_match_one_given_the_same_global_batches(by_two_workers):
    two, one = by_two_workers[0], toy_job()(SingleWorkerGroup())
    first, second = two.workers
    assert first.weights_checksum == second.weights_checksum
    assert max(first.cells, second.cells) < one.workers[0].cells
    assert two.curve[-1].held_out_loss < two.curve[0].held_out_loss / 5
    for name, wanted in one.weights.items():
        np.testing.assert_allclose(two.weights[name], wanted, atol=1e-4)


def test_the_parameter_server_learns(by_two_workers):
    served = by_two_workers[1]
    assert served.workers[0].weights_checksum == served.workers[1].weights_checksum
    assert served.curve[-1].held_out_loss < served.curve[0].held_out_loss / 3


def test_a_worker_listens_on_no_port_once_its_peers_have_joined(by_two_workers):
    assert by_two_workers[2] == []


def test_spark_listens_on_loopback_only_and_asks_for_its_secret(spark):
    processes = psutil.Process().children(recursive=True)
    listening = [c.laddr.ip for process in processes for c in process.net_connections() if c.status == "LISTEN"]

    assert listening
    assert all(ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening)
    assert spark.sparkContext.getConf().get("spark.authenticate") == "true"


def test_the_driver_hears_each_checkpoint_once_and_leaves_nothing_behind(by_two_workers):
    *_, logged, scratch = by_two_workers
    assert [line.partition(":")[0] for line in logged] == 2 * ["Step 30 of 90", "Step 60 of 90", "Step 90 of 90"]
    assert not list(scratch.iterdir())


def test_a_workers_own_error_is_reported_rather_than_its_peers_and_is_not_retried(spark, tmp_path):
    logged = []
    with pytest.raises(FadecastError, match=r"^Training worker 1 failed: ValueError: cell-7 has no cycles$"):
        on_spark(spark, worker_1_fails, tmp_path, logged.append)
    assert not logged


def test_a_lone_worker_trains_as_this_process_would(spark, tmp_path):
    lone = train_on_spark(spark, toy_job(), workers=1, scratch=Location(tmp_path), timeout_seconds=120, log=print)

    np.testing.assert_equal(lone.weights, toy_job()(SingleWorkerGroup()).weights)
