"""A lab's good and bad nights, handled through DAG parameters alone, as analysts see them in PostgreSQL."""

import json

import pytest

from fadecast.infra.airflow.dag_files import copy_dags
from fadecast.infra.airflow.environment import airflow_environment
from tests.cluster.airflow_session import airflow_session
from tests.cluster.site_airflow import MailServer
from tests.cycler import write
from tests.postgres_server import PASSWORD, PostgresServer

pytestmark = pytest.mark.cluster

CELLS = "abc"


def soh(cycle):
    return 1 - cycle / 2500


def logs(cycles, too_low_from=None):
    """With `too_low_from`, the cycler reads 1 % too little from that cycle on."""
    readings = [(n, 2 * soh(n) * (0.99 if n >= (too_low_from or 1e9) else 1)) for n in range(1, cycles + 1)]
    rows = (f"{cell},{n},{ah:.5f}\n" for cell in CELLS for n, ah in readings)
    return {"cycles.csv": "".join(["cell_id,cycle,discharge_capacity_ah\n", *rows])}


def sheet(nominal_of_a):
    return {"cells.csv": f"cell_id,nominal_capacity_ah,lot\na,{nominal_of_a},L1\nb,2,L1\nc,2,L2\n"}


@pytest.fixture
def database():
    with PostgresServer().running() as server:
        yield server


@pytest.fixture
def mail():
    with MailServer() as server:
        yield server
        server.shutdown()


@pytest.fixture
def trigger(database, mail, home, tmp_path):
    """Of an Airflow in which `home` is the second lab."""
    dags = tmp_path / "dags"
    copy_dags(dags, tmp_path / "first lab")
    for file, old, new in (
        ("site", "HOME),\n", f'HOME),\n    Lab("aachen", {str(home)!r}, schema="aachen"),\n'),
        ("site", "ALERT_TO: list[str] = []", 'ALERT_TO = ["on-call@lab.example"]'),
        ("operators", '"retries": 2', '"retries": 0'),
        ("nightly", "deadline_alerts() or None", "None"),  # Airflow 3.3 keeps deadlines only under a scheduler.
    ):
        path = dags / f"fadecast_{file}.py"
        path.write_text(path.read_text().replace(old, new))
    write(home, {"fadecast.toml": f'[publish]\npostgres_url = "{database.url}"\n[train]\nsteps = 10\nworkers = 1'})
    plain = {"disable_tls": True, "disable_ssl": True}
    connections = {
        "AACHEN_POSTGRES": {"conn_type": "generic", "password": PASSWORD},
        "SMTP_DEFAULT": {"conn_type": "smtp", "host": "127.0.0.1", "port": mail.server_address[1], "extra": plain},
    }
    variables = {f"AIRFLOW_CONN_{name}": json.dumps(fields) for name, fields in connections.items()}
    with airflow_session(airflow_environment(tmp_path / "first lab", dags) | variables) as call:
        yield lambda kind, **parameters: call(f"aachen_{kind}", **parameters)


def test_a_bad_night_is_voided_and_a_model_rolled_back_from_airflow_alone(
    trigger, database, mail, home, fadecast, monkeypatch
):
    def ask(sql):
        with database.connect(options="-c search_path=aachen") as analyst:
            return analyst.execute(sql).fetchall()

    def succeed(kind, **parameters):
        failed, event = trigger(kind, **parameters)
        assert not failed
        return event

    def assert_shown(event, day, model, cycle, days):
        """The event and the marts agree on the night, and the history has each cell once for each of `days`."""
        assert (event["run_date"], event["model_version"]) == (f"2026-01-{day:02}", model)
        assert ask("select run_id, is_stale from freshness") == [(event["run_id"], False)]
        assert ask("select count(*) from forecast") == [(event["row_counts"]["forecast"],)]
        assert ask("select distinct model_version from cell_status") == [(model,)]
        assert ask("select soh, lot from cell_overview where cell_id = 'c'") == [(pytest.approx(soh(cycle)), "L2")]
        history = "select extract(day from run_date), count(*) from cell_status_history group by 1 order by 1"
        assert ask(history) == [(each, len(CELLS)) for each in days]

    ten_ahead = "select origin, soh_measured from forecast_vs_actual where (cell_id, horizon) = ('c', 10) order by 1"

    write(home / "inbox", logs(100) | sheet(2))
    assert_shown(succeed("nightly", date="2026-01-02"), day=2, model=1, cycle=100, days=[2])
    assert ask("select count(*), min(soh) from cycle_soh") == [(300, pytest.approx(soh(100)))]

    write(home / "inbox", logs(110) | sheet(2.4))
    event = succeed("nightly", date="2026-01-03", promote=2)
    assert_shown(event, day=3, model=2, cycle=110, days=[2, 3])
    assert ask("select cell_id from cell_overview where status = 'held_back'") == [("a",)]
    assert "changed from 2 to 2.4" in " ".join(event["problems"])

    write(home / "inbox", logs(120, too_low_from=111))
    succeed("nightly", date="2026-01-04", confirm=["a"], accept=True)  # The lives may lurch.
    assert ask("select cell_id from confirmations") == [("a",)]
    assert ask("select 1 from validation_results where outcome = 'accepted' and name like 'no_sudden%'") == []
    assert ask("select status = 'held_back', nominal_capacity_ah from cell_overview order by 2")[-1] == (False, 2.4)

    assert_shown(succeed("void", run="2026-01-04", reason="miscalibrated"), day=3, model=2, cycle=110, days=[2, 3])
    assert ask("select void_reason from runs where voided_at is not null") == [("miscalibrated",)]

    write(home / "inbox", logs(120))
    assert_shown(succeed("nightly", date="2026-01-03", promote=1), day=3, model=1, cycle=120, days=[2, 3])
    assert ask(ten_ahead) == [(100, pytest.approx(soh(110)))]

    event = succeed("backfill", date="2026-01-01", until="2026-01-01")
    assert_shown(event, day=3, model=1, cycle=120, days=[1, 2, 3])

    assert "void" in trigger("void", run="no such run")[0]
    (alert,) = mail.bodies("aachen_void failed at void")
    assert "no such run" in alert
    assert ask("select last_state, last_error like '%no such run%' from freshness") == [("failed", True)]

    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert fadecast("void", "2026-01-03")[0] == 0  # A shell does not read the lab's line in fadecast_site.py.
    assert ask("select run_date::text, to_regnamespace('fadecast') from freshness") == [("2026-01-02", None)]
