"""The first night: a running scheduler, cluster mode, and PostgreSQL down until the morning."""

import json
import os
import signal
import subprocess
from types import SimpleNamespace
from unittest import mock

import pandas as pd
import pytest

from fadecast.infra.storage import Location
from fadecast.jobs.catalog import SPARK_STEPS
from fadecast.lstm.fade.signals import CURVE_SHIFT
from tests.cluster.deployments import SERVICE_USER, query, wait_for
from tests.cluster.site_airflow import MailServer, SiteAirflow, install_airflow
from tests.postgres_server import PASSWORD
from tests.recipes import BLOCKS, patched
from tests.small_fleet import FIRST_DAY

pytestmark = pytest.mark.cluster

SOH_TOLERANCE = 1e-4


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def edit_as_a_site_would(dags):
    (added_task,) = (text for _, _, text in BLOCKS if 'task_id="export"' in text)
    nightly = dags / "fadecast_nightly.py"
    nightly.write_text(patched(nightly.read_text(), added_task))
    edit(dags / "fadecast_site.py", '"0 1 * * *"', "None")
    edit(dags / "fadecast_ingest.py", '"0 8-20/4 * * *"', "None")
    edit(dags / "fadecast_operators.py", '"retries": 2', '"retries": 0')
    edit(dags / "fadecast_site.py", "ALERT_TO: list[str] = []", 'ALERT_TO = ["on-call@lab.example"]')
    edit(dags / "fadecast_site.py", "timedelta(hours=5)", "timedelta(seconds=30)")


@pytest.fixture(scope="module")
def mail():
    with MailServer() as server:
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def airflow(deployment, diagnosis, mail, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    install_airflow(site / "venv")
    deployment.succeed("init", "--dags", site / "dags")
    edit_as_a_site_would(site / "dags")
    server = SiteAirflow.on_a_free_port(site / "venv", site, site / "dags")
    plain_smtp = json.dumps({"disable_tls": True, "disable_ssl": True})
    smtp = {"conn_type": "smtp", "host": "127.0.0.1", "port": mail.server_address[1], "extra": plain_smtp}
    with mock.patch.dict(os.environ, deployment.variables), server.running():
        server.api("connections", "POST", {"connection_id": "smtp_default", **smtp})
        server.api(
            "connections", "POST", {"connection_id": "fadecast_postgres", "conn_type": "generic", "password": PASSWORD}
        )
        wait_for(lambda: server.api("dags")["total_entries"] == 5, "the DAGs to be parsed", 180)
        yield server


def recorded_outcome(deployment, run_id):
    """A stopped task writes this after it has killed its application, and holds the lake meanwhile."""
    outcomes = f"select outcome from plans where run_id like '{run_id}%'"
    return wait_for(lambda: deployment.rows(outcomes), "the attempt to be recorded", 120)[0]["outcome"]


def final_state(airflow, run):
    return (state := airflow.api(run)["state"]) in ("success", "failed") and state


@pytest.fixture(scope="module")
def night(deployment, airflow):
    deployment.postgres.stop()
    run, training_nodes = airflow.trigger("fadecast_nightly", date=str(FIRST_DAY)), []

    def watch():
        for application in deployment.applications("fadecast train"):
            if application["state"] == "RUNNING" and len(nodes := deployment.containers(application["id"])) == 3:
                training_nodes[:] = nodes[1:]
        return final_state(airflow, run)

    state = wait_for(watch, "the night to end", 1800)
    deployment.postgres.start()
    return SimpleNamespace(run=run, state=state, tasks=airflow.task_states(run), training_nodes=training_nodes)


@pytest.fixture(scope="module")
def morning(deployment, airflow, night):
    """Whoever is on call has started PostgreSQL, and clears the task that failed."""
    applications = len(deployment.applications())
    wait_for(deployment.postgres.pool_answers, "PgBouncer to find PostgreSQL again", 60)
    clearing = {"dag_run_id": "by-test", "task_ids": ["publish"], "include_downstream": True, "only_failed": False}
    airflow.api("dags/fadecast_nightly/clearTaskInstances", "POST", clearing | {"dry_run": False})
    state = wait_for(lambda: final_state(airflow, night.run), "the cleared tasks to end")
    return SimpleNamespace(state=state, new_applications=len(deployment.applications()) - applications)


def test_the_sites_airflow_has_no_fadecast(airflow):
    trial = subprocess.run([airflow.program.with_name("python"), "-I", "-c", "import fadecast"], capture_output=True)

    assert b"No module named 'fadecast'" in trial.stderr


def test_the_spark_steps_finish_in_cluster_mode(deployment, airflow, night):
    for step in ("stage", *SPARK_STEPS, "check"):
        assert night.tasks[step] == "success", airflow.task_log("fadecast_nightly", step)
    plans = deployment.rows("select * from plans order by planned_at")

    assert sorted(plan["step"] for plan in plans) == sorted(SPARK_STEPS)
    assert {(plan["mode"], plan["error"]) for plan in plans} == {("yarn-cluster", None)}
    assert all(deployment.yarn(f"apps/{plan['application_id']}")["app"]["finalStatus"] == "SUCCEEDED" for plan in plans)
    assert all(plan["seconds"] and plan["predicted_seconds"] for plan in plans)
    assert all(plan["outcome"] == "succeeded" and plan["executor_peak_mb"] for plan in plans if "train" in plan["step"])


def test_containers_act_as_the_submitting_user(deployment, night):
    files = Location(deployment.cluster.hdfs).filesystem.client.list_status("/fadecast", recursive=True)

    assert {file.owner for file in files} == {SERVICE_USER}
    assert {application["user"] for application in deployment.applications()} == {SERVICE_USER}


def test_the_state_model_trains_on_two_workers_from_hdfs(deployment, night):
    assert deployment.rows("select workers from models where model_name = 'state'") == [{"workers": 2}]
    assert deployment.rows("select 1 from state_forecast limit 1")


def test_counts_and_the_model_version_reach_xcom(airflow, night):
    def pushed(task):
        return airflow.api(f"{night.run}/taskInstances/{task}/xcomEntries/return_value")["value"]

    assert pushed("ingest")["cells_rows"] == 18
    assert pushed("check")["model_version"] == pushed("train")["model_version"] > 0


def test_the_workers_train_on_two_nodemanagers(deployment, night):
    assert len(set(night.training_nodes)) == 2
    assert deployment.rows("select workers from models where model_name = 'fade'") == [{"workers": 2}]


def test_the_task_log_names_the_application_and_follows_the_training(deployment, airflow, night):
    log = airflow.task_log("fadecast_nightly", "train")

    assert deployment.applications("fadecast train")[0]["id"] in log
    assert "train: Step 100 of 100" in log


def test_with_postgresql_down_the_night_fails_clearly_and_is_still_reported(airflow, night):
    assert (night.state, night.tasks["publish"], night.tasks["report"]) == ("failed", "failed", "success")
    assert "fadecast: Cannot publish to PostgreSQL" in airflow.task_log("fadecast_nightly", "publish")


def test_the_failure_and_the_missed_deadline_are_mailed(mail, night):
    (failure,) = wait_for(lambda: mail.bodies("fadecast_nightly failed at publish"), "the failure's mail", 60)
    (late,) = wait_for(lambda: mail.bodies("fadecast_nightly has missed its deadline"), "the deadline's mail", 60)

    assert "Cannot publish to PostgreSQL" in failure
    assert "Run by-test has not finished" in late


def test_a_retry_publishes_without_retraining(deployment, morning):
    with deployment.postgres.connect() as session:
        published = session.execute("select count(*), max(model_version) from fadecast.cell_status").fetchone()
    (trained,) = deployment.rows("select model_version from models where model_name = 'fade'")

    assert (morning.state, morning.new_applications, published) == ("success", 0, (18, trained["model_version"]))


def test_the_published_forecasts_use_the_discharge_curves_and_the_backtest_shows_their_gain(deployment, morning):
    moved = "select rests_on from fadecast.cell_status where abs(signals_change) > 0.01"
    scores = """
        select accuracy.method, error from fadecast.accuracy join fadecast.models using (model_version)
        where source = 'backtest' and measure = 'rul' and cohort = 'all'
        and accuracy.method in (models.method, models.method || '_without_signals') order by 1
    """
    with deployment.postgres.connect() as session:
        sentences = [sentence for (sentence,) in session.execute(moved)]
        (_, with_signals), (_, on_capacity_alone) = session.execute(scores).fetchall()

    assert any(CURVE_SHIFT in sentence for sentence in sentences)
    assert 0 < with_signals < on_capacity_alone
    assert "discharge curve and resistance lowered the error" in (deployment.home / "report.html").read_text()


def test_the_task_added_as_the_docs_describe_has_run(deployment, morning):
    assert len(pd.read_csv(deployment.home / "cell_status.csv")) == 18


def test_the_password_is_in_no_log_and_no_table(deployment, airflow, morning):
    folders = (
        airflow.home / "logs",
        airflow.home / "airflow" / "logs",
        deployment.home / "logs",
        *deployment.cluster.folder.glob("*/containers"),
    )
    logs = [file for folder in folders for file in folder.rglob("*") if file.is_file()]

    assert len(logs) > 20
    assert not [file for file in logs if PASSWORD.encode() in file.read_bytes()]
    assert PASSWORD not in str(deployment.rows("select * from runs") + deployment.rows("select * from plans"))


def test_cycles_and_forecasts_are_those_of_a_local_run(deployment, night, first_night):
    cycles = "select * from cycles order by cell_id, cycle"
    forecasts = "select cell_id, cycle, soh_p10, soh_p50, soh_p90 from forecast order by cell_id, cycle"

    assert len(query(deployment.home, forecasts)) > 100
    pd.testing.assert_frame_equal(query(deployment.home, cycles), query(first_night, cycles), check_exact=True)
    pd.testing.assert_frame_equal(
        query(deployment.home, forecasts), query(first_night, forecasts), rtol=0, atol=SOH_TOLERANCE
    )


def test_stopping_a_task_kills_its_application(deployment, airflow, morning):
    known = {application["id"] for application in deployment.applications()}
    run = airflow.trigger("fadecast_ingest")
    (started,) = wait_for(
        lambda: {application["id"] for application in deployment.applications()} - known, "its application"
    )
    airflow.api(run, "PATCH", {"state": "failed"})

    assert wait_for(lambda: deployment.final_status(started), "the application to end") == "KILLED"
    assert recorded_outcome(deployment, "ingest-") == "stopped"


def test_a_task_killed_with_its_whole_process_group_leaves_no_application(deployment, morning):
    """That is what Airflow does to a task that has not ended 5 s after SIGTERM."""
    known = {application["id"] for application in deployment.applications()}
    task = ["sh", "-c", '"$@"; true', "task", *deployment.submit("ingest", "--run-id", "killed")]
    with subprocess.Popen(
        task, env=os.environ | deployment.variables, start_new_session=True, stdout=subprocess.PIPE
    ) as shell:
        (started,) = wait_for(lambda: {app["id"] for app in deployment.applications()} - known, "its application")
        os.killpg(shell.pid, signal.SIGKILL)

    assert wait_for(lambda: deployment.final_status(started), "the application to end") == "KILLED"
    assert recorded_outcome(deployment, "killed") == "stopped"
