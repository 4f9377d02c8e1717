"""A cluster with a real KDC, whose web pages want a Kerberos login over HTTPS with a private CA."""

import os
import re
import subprocess
import time
from unittest import mock

import pytest

from fadecast.infra.local_cluster.security import USER_PRINCIPAL
from fadecast.infra.storage import Location
from tests.cluster.deployments import run_own_job, wait_for
from tests.s3_server import BUCKET, s3_server
from tests.small_fleet import FIRST_DAY

NO_KEYTAB = {"spark.keytab": None, "spark.principal": None}


@pytest.fixture
def own_ticket(secure_deployment, tmp_path, monkeypatch):
    """Takes the keytab out of the settings, and returns a `kinit` of the user's own."""
    security = secure_deployment.cluster.security
    monkeypatch.setitem(secure_deployment.variables, "KRB5CCNAME", f"FILE:{tmp_path / 'ticket'}")
    secure_deployment.configure(NO_KEYTAB)

    def kinit(lifetime):
        command = ["kinit", "-l", lifetime, "-k", "-t", security.user_keytab, USER_PRINCIPAL]
        subprocess.run(command, env=os.environ | security.environment | secure_deployment.variables, check=True)

    yield kinit
    secure_deployment.configure({})


@pytest.fixture
def inbox_on_s3(secure_deployment, tmp_path):
    """The lab's logs in a bucket, whose keys only the submitting process is given."""
    with s3_server(tmp_path) as client_variables, mock.patch.dict(os.environ, client_variables):
        inbox = Location(f"s3://{BUCKET}/inbox")
        for log in Location(secure_deployment.inbox).walk():
            (inbox / log.path).write_bytes((secure_deployment.inbox / log.path).read_bytes())
        yield inbox


def failures(doctors_output):
    return dict(re.findall(r"^FAIL +(\w+) +(.*)", doctors_output, re.MULTILINE))


@pytest.mark.cluster
def test_a_whole_night_runs_from_a_keytab_and_an_inbox_on_s3(secure_deployment, inbox_on_s3):
    secure_deployment.succeed("run", inbox_on_s3, "--date", FIRST_DAY)
    plans = secure_deployment.rows("select * from plans")

    assert secure_deployment.cluster.hdfs.startswith("hdfs://localhost:")  # Its tokens are labelled 127.0.0.1.
    assert {(plan["mode"], plan["error"]) for plan in plans} == {("yarn-cluster", None)}
    assert not [plan for plan in plans if "configured sizes" in plan["reason"]]
    assert {application["user"] for application in secure_deployment.applications()} == {"fadecast"}
    assert secure_deployment.rows("select state, step_errors from runs where published_at is not null") == [
        {"state": "finished", "step_errors": None}
    ]
    assert secure_deployment.rows("select count(*) as cells from cell_status") == [{"cells": 18}]


@pytest.mark.cluster
def test_an_expired_ticket_gives_a_sentence_with_the_fix(secure_deployment, own_ticket):
    own_ticket("1s")
    time.sleep(2)
    code, output = secure_deployment.run("job", "stage")

    assert code == 1
    assert re.fullmatch(r"fadecast: .* missing or has expired\. Run `kinit`, or set `spark.keytab`.*\n", output)
    assert "has expired" in failures(secure_deployment.run("doctor")[1])["login"]
    own_ticket("1h")
    secure_deployment.succeed("job", "stage")


@pytest.mark.cluster
def test_doctor_names_a_wrong_principal_and_an_untrusted_certificate(secure_deployment):
    secure_deployment.configure({"spark.principal": "nobody@FADECAST.LOCAL", "spark.ca_file": None})
    found = failures(secure_deployment.run("doctor")[1])
    secure_deployment.configure({})

    assert "gives nobody@FADECAST.LOCAL no ticket" in found["login"]
    assert "set `spark.ca_file`" in found["cluster"]


@pytest.mark.cluster_faults
def test_a_client_mode_job_runs_from_the_users_own_ticket(secure_deployment, own_ticket):
    own_ticket("1h")

    assert "note: a task wrote it's here" in run_own_job(secure_deployment, spark__deploy_mode="client")


@pytest.mark.cluster_faults
def test_a_retry_ends_a_leftover_application_even_if_the_web_pages_are_closed_to_it(secure_deployment):
    known = {application["id"] for application in secure_deployment.applications()}
    with secure_deployment.spawn("job", "ingest", "--run-id", "cut-off") as worker:
        (left,) = wait_for(lambda: {app["id"] for app in secure_deployment.applications()} - known, "its application")
        worker.kill()
    secure_deployment.configure({"spark.ca_file": None})
    retry = secure_deployment.succeed("submission", "ingest", "--run-id", "cut-off")
    secure_deployment.configure({})

    assert f"Stopped {left}" in retry
    assert secure_deployment.final_status(left) == "KILLED"
