"""Failures that no step records, in a real Airflow: each must reach the status, the banner and `freshness`."""

import pytest

from fadecast.infra.airflow.dag_files import copy_dags, installed_program
from fadecast.infra.airflow.environment import airflow_environment
from tests.cluster.airflow_session import airflow_session
from tests.cycler import write
from tests.made_up_runs import published

pytestmark = pytest.mark.cluster

SITE_TASK = """\
    from airflow.providers.standard.operators.bash import BashOperator

    publish >> BashOperator(task_id="export", bash_command=f"test ! -e {lab.home}/share-is-full")
    check >> publish >> report
"""
LOGS = "cell_id,cycle,discharge_capacity_ah\n" + "".join(f"a,{n},{1 - n / 2000}\n" for n in range(1, 40))


@pytest.fixture
def trigger(home, tmp_path):
    dags = tmp_path / "dags"
    copy_dags(dags, home)
    program = tmp_path / "fadecast"  # It hides Java while the file `no-java` is there.
    environment = airflow_environment(home, dags)
    hide_java = f"test -e {home}/no-java && export JAVA_HOME=/nonexistent"
    program.write_text(f'#!/bin/sh\n{hide_java}\nexec {installed_program("fadecast")} "$@"\n')
    program.chmod(0o755)
    for file, old, new in (
        ("operators", '"retries": 2', '"retries": 0'),
        ("nightly", '"retries": 1', '"retries": 0'),
        ("nightly", "deadline_alerts() or None", "None"),  # Airflow 3.3 keeps deadlines only under a scheduler.
        ("nightly", "    check >> publish >> report\n", SITE_TASK),
    ):
        path = dags / f"fadecast_{file}.py"
        path.write_text(path.read_text().replace(old, new))
    write(home / "inbox", {"a.csv": LOGS})
    with airflow_session(environment | {"FADECAST_EXECUTABLE": str(program)}) as call:
        yield lambda **parameters: call("fadecast_nightly", **parameters)[0]


def test_whatever_fails_the_dag_shows_with_its_cause(trigger, fadecast, home):
    def assert_shown(task, cause):
        code, status, _ = fadecast("status")
        ((state, step, error),) = published(home, "select last_state, last_step, last_error from freshness")
        page = (home / "report.html").read_text()
        assert (code, state, step) == (1, "failed", task)
        assert cause in status
        assert cause in error
        assert cause in page
        assert "Last night finished." not in page

    (home / "share-is-full").touch()
    assert trigger() == {"export"}
    assert_shown("export", "Bash command failed")
    (home / "share-is-full").unlink()

    assert "confirm" in trigger(confirm=["typo"])
    assert_shown("confirm", "awaits no confirmation")

    (home / "no-java").touch()
    assert "train" in trigger()
    assert_shown("train", "Java")
    (home / "no-java").unlink()

    assert trigger() == set()
    assert fadecast("status")[0] == 0
    assert published(home, "select last_state, failed_runs from freshness") == [("finished", 0)]
