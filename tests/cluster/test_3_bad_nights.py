"""Later nights, by `fadecast run`, on a cluster that is busy, short of memory, or losing a node."""

import contextlib
import re
from datetime import timedelta

import psutil
import pytest

from tests.cluster.deployments import run_own_job, wait_for
from tests.small_fleet import FIRST_DAY, write_inbox

pytestmark = [pytest.mark.cluster_faults, pytest.mark.usefixtures("diagnosis")]

DAY = FIRST_DAY + timedelta(days=3)
CHECKPOINT_STEPS = 100


def planned_workers(deployment, **settings):
    return int(re.search(r"^train, .*?: (\d+) worker", deployment.succeed("plan", **settings), re.MULTILINE)[1])


@contextlib.contextmanager
def another_application(deployment, cores, memory_mb):
    name = deployment.yarn("apps/new-application", "POST")["application-id"]
    application = {
        "application-id": name,
        "application-name": "someone else's",
        "application-type": "YARN",
        "am-container-spec": {"commands": {"command": "sleep 3600"}},
        "resource": {"memory": memory_mb, "vCores": cores},
    }
    deployment.yarn("apps", "POST", application)
    try:
        wait_for(lambda: deployment.containers(name), "the other application's container")
        yield name
    finally:
        deployment.yarn(f"apps/{name}/state", "PUT", {"state": "KILLED"})
        wait_for(lambda: deployment.final_status(name), "the other application to end")


def test_with_part_of_the_cluster_taken_a_client_mode_night_fits_what_is_left(deployment):
    deployment.configure({"train.workers": None, "state.enabled": False})
    settings = {"spark__deploy_mode": "client", "plan__objective": "fastest"}
    run_id = f"night-{DAY}"
    write_inbox(deployment.inbox, DAY)
    assert planned_workers(deployment, **settings, train__steps=10_000) > 1

    with another_application(deployment, cores=2, memory_mb=4096) as other:
        deployment.succeed("run", deployment.inbox, "--date", DAY, **settings)
        assert not deployment.final_status(other)
    plans = deployment.rows(f"select * from plans where run_id = '{run_id}'")

    assert [(p["mode"], p["executors"], p["executor_cores"], p["outcome"]) for p in plans] == [
        ("yarn-client", 1, 1, "succeeded")
    ] * 3
    assert deployment.rows(f"select state, workers from runs where run_id = '{run_id}'") == [
        {"state": "finished", "workers": 1}
    ]


def test_a_container_killed_for_memory_is_named_and_the_retry_asks_for_more(deployment):
    deployment.configure({"train.workers": 1, "train.seed": 1, "spark.executor_overhead_mb": None})
    step = ("train", "--run-id", "starved", "--date", DAY)
    code, output = deployment.run("job", *step, spark__executor_overhead_mb=128)
    application = deployment.applications("fadecast train")[-1]["id"]

    assert code == 1
    assert re.search(rf"^fadecast: YARN killed an executor for using too much memory.*{application}", output, re.M), (
        output
    )
    assert deployment.rows("select outcome from plans where run_id = 'starved'") == [
        {"outcome": "executor_out_of_memory"}
    ]
    retry = deployment.succeed("submission", *step)
    assert "killed for memory, so this one gets more" in retry
    assert int(re.search(r'"spark.executor.memoryOverhead": "(\d+)m"', retry)[1]) >= 256


def test_a_users_own_job_runs_in_our_environment(deployment):
    printed = run_own_job(deployment, "import fadecast; print(len(fadecast.query('from cell_status')), 'cells')")

    assert "note: a task wrote it's here\nnote: 18 cells\n" in printed


def test_when_the_airflow_worker_dies_the_driver_stops_and_frees_the_lake(deployment):
    deployment.configure({"train.workers": 1, "train.steps": 1_000_000, "train.patience_steps": 1_000_000})
    with deployment.spawn("job", "train", "--run-id", "orphan", "--date", DAY) as worker:
        next(line for line in worker.stdout if "worker" in line and "Planned" not in line)
        submitters = psutil.Process(worker.pid).children(recursive=True)
        worker.kill()
        for process in submitters:
            process.kill()
    application = deployment.applications("fadecast train")[-1]["id"]

    assert wait_for(lambda: deployment.final_status(application), "the application to end", 300) == "FAILED"
    (run,) = deployment.rows("select claim, error from runs where run_id = 'orphan'")
    assert (run["claim"], "has died" in run["error"]) == (None, True)


def lose_a_node_without_the_driver(deployment):
    """As when a machine fails: its NodeManager and containers are gone, without a word to anyone."""
    driver, *workers = deployment.containers(deployment.applications("fadecast train")[-1]["id"])
    port = int(next(node for node in workers if node != driver).rpartition(":")[2])
    name, nodemanager = next(
        (name, process)
        for name, process in deployment.cluster.daemons().items()
        if any(c.laddr.port == port and c.status == "LISTEN" for c in process.net_connections())
    )
    for process in [nodemanager, *deployment.cluster.containers(name)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def test_a_nodemanager_killed_mid_training_costs_at_most_one_checkpoint_interval(deployment):
    deployment.configure({"train.steps": 1000, "train.checkpoint_steps": CHECKPOINT_STEPS})
    run, output = ("--run-id", "bereaved", "--date", DAY), ""
    with deployment.spawn("job", "train", *run) as night:
        for line in night.stdout:
            output += line
            if line.startswith(f"train: Step {2 * CHECKPOINT_STEPS} of"):
                lose_a_node_without_the_driver(deployment)

    assert night.returncode == 0, output
    before, resumed, after = re.split(r"Resuming from the checkpoint at step (\d+)", output)
    reached = max(map(int, re.findall(r"Step (\d+) of", before)))
    assert 2 * CHECKPOINT_STEPS <= reached < 1000
    assert reached - int(resumed) <= CHECKPOINT_STEPS, output
    assert "Step 1000 of 1000" in after
    assert deployment.yarn("metrics")["clusterMetrics"]["lostNodes"] == 1
    for step in ("forecast", "publish"):
        deployment.succeed("job", step, *run)
    assert deployment.rows("select state from runs where run_id = 'bereaved' and published_at is not null") == [
        {"state": "finished"}
    ]
