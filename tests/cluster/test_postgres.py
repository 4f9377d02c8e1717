import os
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import psycopg
import pytest

from fadecast.jobs.cli.main import main
from fadecast.jobs.publish import postgres_schema
from fadecast.jobs.runner.run import manual_run
from fadecast.schemas.settings import load_settings
from fadecast.schemas.tables import PUBLISHED_TABLES
from fadecast.schemas.tables.ingest import CYCLES
from fadecast.schemas.views import VIEWS
from tests.bi_cases import BiCases
from tests.made_up_runs import AWKWARD_IDS, documented_sql, store_run
from tests.postgres_server import PASSWORD, PostgresServer

pytestmark = pytest.mark.cluster

MAIN = "fadecast.jobs.cli.main"
RELEASED_SCHEMA = Path(__file__).with_name("released_schema.sql").read_text()


@pytest.fixture(scope="module")
def own_server():
    with PostgresServer().running() as server:
        yield server


@pytest.fixture
def database(own_server, monkeypatch):
    monkeypatch.setenv("FADECAST_PUBLISH__POSTGRES_URL", own_server.url)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    with own_server.connect(options="-c search_path=fadecast") as session:
        session.execute("drop schema if exists fadecast, fadecast_data cascade")
        yield session


@pytest.fixture
def publish(fadecast):
    return lambda day: fadecast("job", "publish", "--run-id", f"night-{day}", "--date", f"2026-01-{day:02d}")


def column(database, sql):
    return [row[0] for row in database.execute(sql)]


def test_a_reader_polling_during_publishes_sees_only_whole_runs(database, settings, home, publish):
    cell_ids = [f"cell-{number}" for number in range(500)]
    store_run(settings, 1, cell_ids, points=100)
    publish(1)
    seen = set()
    for day in (2, 3):
        store_run(settings, day, cell_ids, points=100)
        command = [sys.executable, "-m", MAIN, "job", "publish", "--home", home]
        with subprocess.Popen(command, env=os.environ) as publisher:
            running = True
            while running:
                running = publisher.poll() is None
                seen.add(
                    database.execute("""
                        select string_agg(distinct run_id, ','), count(*),
                            (select string_agg(distinct run_id, ',') from cell_status),
                            (select count(*) from forecast_history)
                        from forecast
                    """).fetchone()
                )
        assert publisher.returncode == 0
    assert seen == {(f"night-{day}", 50_000, f"night-{day}", day * 50_000) for day in (1, 2, 3)}


def test_history_is_appended_and_a_night_run_again_replaces_only_itself(database, settings, publish):
    store_run(settings, 1)
    publish(1)
    first_rows = "select xmin::text from fadecast_data.cell_status_history where run_id = 'night-1'"
    written_by = column(database, first_rows)
    for soh in (0.88, 0.87):
        store_run(settings, 2, soh=soh)
        publish(2)
    assert column(database, first_rows) == written_by
    assert column(database, "select soh from cell_status_history order by run_id") == [0.9, 0.9, 0.87, 0.87]


def test_the_documented_bi_user_and_own_views_survive_a_night(own_server, database, settings, publish):
    *examples, recipe = documented_sql("analysts.md")
    store_run(settings, 1)
    publish(1)
    database.execute(recipe)
    database.execute("create view public.mine as select cell_id, soh from cell_status")
    store_run(settings, 2, soh=0.85)
    publish(2)
    assert column(database, "select soh from public.mine") == [0.85, 0.85]
    with own_server.connect(user="bi", password="choose-one") as bi:
        assert all(bi.execute(example).fetchall() for example in examples)
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            bi.execute("delete from cell_status")


def test_tables_have_keys_indexes_and_comments(database, settings, publish):
    store_run(settings, 1)
    publish(1)
    indexes = set(column(database, "select indexname from pg_indexes where schemaname = 'fadecast_data'"))
    assert {f"{table.name}_pkey" for table in PUBLISHED_TABLES if table.key} <= indexes
    assert "forecast_history_by_cell_id" in indexes
    assert column(database, "select col_description('cell_status'::regclass, 1)") == ["The run that made the row."]


def test_awkward_text_stays_text(database, settings, publish):
    store_run(settings, 1, [*AWKWARD_IDS, "\\.", "two\nlines"])
    publish(1)
    assert set(column(database, "select cell_id from cell_status")) == {*AWKWARD_IDS, "\\.", "two\nlines"}


def test_with_the_server_down_publish_fails_clearly_and_its_retry_succeeds(own_server, database, settings, publish):
    store_run(settings, 1)
    own_server.stop()
    code, _, message = publish(1)
    own_server.start()
    assert (code, message.count("\n")) == (1, 1)
    assert "Cannot publish to PostgreSQL" in message
    assert publish(1)[0] == 0
    with own_server.connect() as session:
        assert column(session, "select state from fadecast.runs") == ["finished"]


def test_a_wrong_password_is_neither_shown_nor_stored(database, settings, publish, fadecast, monkeypatch):
    store_run(settings, 1)
    monkeypatch.setenv("PGPASSWORD", "wrong-and-secret")
    code, _, message = publish(1)
    assert code == 1
    assert "password authentication failed" in message
    assert "wrong-and-secret" not in message + fadecast("query", "from runs")[1]


def test_nights_publish_through_pgbouncer_while_a_reader_idles_in_a_transaction(
    own_server, database, settings, publish, monkeypatch
):
    monkeypatch.setenv("FADECAST_PUBLISH__POSTGRES_URL", own_server.pooled_url)
    with own_server.connect(pooled=True) as one, own_server.connect(pooled=True) as two:
        with one.transaction(), two.transaction():  # The pool now has several sessions to hand out.
            assert column(one, "select pg_backend_pid()") != column(two, "select pg_backend_pid()")
        store_run(settings, 1)
        assert publish(1)[0] == 0
        with one.transaction():
            assert column(one, "select distinct run_id from fadecast.cell_status") == ["night-1"]
            for day in (2, 3, 4):
                store_run(settings, day)
                assert publish(day)[0] == 0
        assert column(two, "show search_path") == ['"$user", public']

    assert column(database, "select distinct run_id from cell_status") == ["night-4"]
    assert column(database, "select count(*) from pg_locks where locktype = 'advisory'") == [0]
    assert column(database, "select count(*) from runs where published_at is null") == [0]


def test_the_released_schema_gains_every_new_table_and_column_and_keeps_users_views(database, settings, publish):
    database.execute(RELEASED_SCHEMA)
    released = column(database, "select viewname from pg_views where schemaname = 'fadecast'")
    for view in released:
        database.execute(f"create view public.my_{view} as select * from {view}")
    store_run(settings, 1)
    code, _, errors = publish(1)
    definitions = """
        select table_name, column_name, data_type, is_nullable from information_schema.columns
        where table_schema like 'fadecast%' order by table_schema, table_name, ordinal_position
    """
    keys = "select indexdef from pg_indexes where schemaname = 'fadecast_data' order by 1"
    upgraded = database.execute(definitions).fetchall(), column(database, keys)

    assert code == 0, errors
    assert column(database, "select soh from public.my_cell_status") == [0.9, 0.9]
    assert {relation.name for relation in (*PUBLISHED_TABLES, *VIEWS)} > set(released)
    database.execute("drop schema fadecast, fadecast_data cascade")
    publish(1)
    assert upgraded == (database.execute(definitions).fetchall(), column(database, keys))


def test_a_key_that_a_later_release_widens_is_replaced(database, settings, publish):
    database.execute(RELEASED_SCHEMA)
    database.execute("alter table fadecast_data.cycles drop constraint cycles_pkey, add primary key (cell_id)")
    store_run(settings, 1)

    assert publish(1)[0] == 0
    assert column(database, "select count(*) from cycles") == [20]


def test_an_upgrade_waits_for_an_idle_reader_without_blocking_the_others(own_server, database, settings, publish):
    database.execute(RELEASED_SCHEMA)
    store_run(settings, 1)
    database.execute("set lock_timeout = '20s'")  # Behind an upgrade that waits without a limit, this would trip.
    waiting = "select count(*) from pg_locks where not granted"
    read_meanwhile = []

    def read_and_then_let_go(idle):
        try:
            while column(database, waiting) == [0]:
                time.sleep(0.02)
            read_meanwhile.extend(column(database, "select count(*) from cell_status"))
        finally:
            idle.execute("rollback")

    with own_server.connect() as idle:
        idle.execute("begin; select from fadecast.cell_status")
        threading.Thread(target=read_and_then_let_go, args=(idle,), daemon=True).start()
        code, _, said = publish(1)

    assert (code, read_meanwhile) == (0, [0])
    assert "need new columns. Waiting" in said


def test_a_reader_that_never_lets_go_is_named_by_doctor_and_by_publish(
    own_server, database, settings, publish, fadecast, monkeypatch
):
    database.execute(RELEASED_SCHEMA)
    store_run(settings, 1)
    monkeypatch.setattr(postgres_schema, "PATIENCE_S", 0)
    monkeypatch.setenv("JAVA_HOME", "/nonexistent")  # So that doctor starts no Spark.
    with own_server.connect() as idle:
        idle.execute("begin; select from fadecast.cell_status")
        reader = f"process {idle.info.backend_pid} of the user lab"
        code, _, errors = publish(1)

        assert (code, reader in errors) == (1, True)
        assert f"FAIL  database  The next publish adds columns, and must wait for {reader}" in fadecast("doctor")[1]


def test_a_dropped_view_or_table_is_made_again_whole(own_server, database, settings, publish):
    store_run(settings, 1)
    publish(1)
    database.execute("drop view cell_status cascade; drop table fadecast_data.forecast_history cascade")
    store_run(settings, 2)
    with own_server.connect() as idle:
        idle.execute("begin; select from fadecast.cells")
        assert publish(2)[0] == 0

    assert column(database, "select distinct run_id from cell_status") == ["night-2"]
    assert column(database, "select distinct run_id from forecast_history order by 1") == ["night-1", "night-2"]


@pytest.fixture
def ask(database):
    return lambda sql: database.execute(sql).fetchall()


class TestOnPostgres(BiCases):
    pass


def test_a_second_home_is_refused_until_it_has_a_schema_of_its_own(database, settings, publish, tmp_path, monkeypatch):
    store_run(settings, 1)
    publish(1)
    other = tmp_path / "other"
    store_run(load_settings(other, {}), 1, ["theirs"])

    def command(*words):
        return subprocess.run([sys.executable, "-m", MAIN, *words, "--home", other], capture_output=True, text=True)

    refused = command("job", "publish")
    assert (refused.returncode, "`publish.postgres_schema`" in refused.stderr) == (1, True)
    monkeypatch.setenv("JAVA_HOME", "/nonexistent")  # So that doctor starts no Spark.
    assert "FAIL  database  The PostgreSQL schema `fadecast` holds another home's" in command("doctor").stdout
    with monkeypatch.context() as own:
        own.setenv("FADECAST_PUBLISH__POSTGRES_SCHEMA", "second")
        assert command("job", "publish").returncode == 0
    assert column(database, "select cell_id from second.cells") == ["theirs"]
    assert column(database, "select cell_id from cells order by 1") == ["a", "b"]

    assert "delete" not in refused.stderr


def test_a_restored_backup_is_told_how_to_replace_the_later_nights(database, settings, home, publish, tmp_path):
    store_run(settings, 1)
    publish(1)
    backup = shutil.copytree(home, tmp_path / "backup")
    store_run(settings, 2, ["later"])
    publish(2)
    shutil.rmtree(home)
    backup.rename(home)

    database.execute(re.search("run `(delete .*)`", publish(1)[2])[1])

    assert publish(1)[0] == 0
    assert column(database, "select distinct cell_id from cycles order by 1") == ["a", "b"]


@pytest.fixture
def doctor(fadecast, monkeypatch):
    """Returns what doctor says of the database."""

    def call():
        with monkeypatch.context() as patch:
            patch.setenv("JAVA_HOME", "/nonexistent")  # So that doctor starts no Spark.
            return next(line for line in fadecast("doctor")[1].splitlines() if " database " in line)

    return call


@pytest.fixture
def guest(own_server, database, monkeypatch):
    """Publishes as a user who owns nothing, into schemas that an administrator has made."""
    database.execute(f"create role guest login password '{PASSWORD}'")
    database.execute("create schema fadecast; create schema fadecast_data")
    monkeypatch.setenv("FADECAST_PUBLISH__POSTGRES_URL", own_server.url.replace("lab@", "guest@"))
    yield
    database.execute("drop owned by guest cascade; drop role guest")


def test_schemas_that_are_granted_but_not_owned_will_do(database, guest, settings, publish, doctor):
    store_run(settings, 1)
    database.execute("grant usage, create on schema fadecast_data to guest")
    assert re.match("FAIL .*permission denied for schema fadecast.*Grant", doctor())

    database.execute("grant usage, create on schema fadecast to guest")
    assert doctor().startswith("ok")
    assert column(database, "select tablename from pg_tables where schemaname = 'fadecast_data'") == []
    assert publish(1)[0] == 0

    database.execute("alter table fadecast_data.cycles owner to lab")
    assert re.match("FAIL .*permission denied for table cycles", doctor())


def test_nights_publish_where_logical_replication_covers_every_table(database, settings, publish):
    database.execute(RELEASED_SCHEMA)
    database.execute("create publication everything for all tables")
    try:
        for day in (1, 2):
            store_run(settings, day)
            code, _, errors = publish(day)
            assert code == 0, errors
    finally:
        database.execute("drop publication everything")


def test_the_longest_schema_name_keeps_its_two_schemas_apart(database, settings, publish, monkeypatch):
    store_run(settings, 1)
    monkeypatch.setenv("FADECAST_PUBLISH__POSTGRES_SCHEMA", "é" * 29)
    assert publish(1)[0] == 0
    assert column(database, f'select count(*) from "{"é" * 29}_data".cycles') == [20]

    monkeypatch.setenv("FADECAST_PUBLISH__POSTGRES_SCHEMA", "电" * 21)
    code, _, errors = publish(1)
    assert (code, "63 bytes" in errors) == (2, True)


def test_pgbouncers_statement_mode_is_named_by_doctor_and_by_publish(
    own_server, database, settings, publish, doctor, monkeypatch
):
    store_run(settings, 1)
    monkeypatch.setenv("FADECAST_PUBLISH__POSTGRES_URL", f"{own_server.pooled_url.rpartition('/')[0]}/by_statement")

    assert re.match("FAIL .*`pool_mode` to `transaction`", doctor())
    assert "`pool_mode` to `transaction`" in publish(1)[2]


def test_only_the_cycles_that_have_changed_are_copied_again(database, settings, publish):
    def publish_cycles(capacities):
        """Returns how many rows of each cell the publish has written."""
        rows = [
            {"cell_id": cell_id, "cycle": cycle, "kind": "regular", "discharge_capacity_ah": capacity}
            for cell_id, own in capacities.items()
            for cycle, capacity in enumerate(own)
        ]
        with manual_run(settings, "test") as lake:
            lake.replace(CYCLES, CYCLES.from_rows(rows[:150]))
            lake.append(CYCLES, CYCLES.from_rows(rows[150:]))
        before = column(database, "select pg_current_xact_id()::text::bigint")[0]
        assert publish(1)[0] == 0
        published = database.execute("select cell_id, cycle, kind, discharge_capacity_ah from cycles").fetchall()
        assert sorted(published) == sorted(tuple(row.values()) for row in rows)
        written = f"select cell_id, count(*) from fadecast_data.cycles where xmin::text::bigint > {before} group by 1"
        return dict(database.execute(written).fetchall())

    store_run(settings, 1)
    steady = [1.0] * 250
    assert publish_cycles({"grows": steady, "corrected": steady, "gone": steady, "done": steady})["done"] == 250

    changed = {"grows": [*steady, 0.9], "corrected": [None, *steady[1:]], "done": steady}
    assert publish_cycles(changed) == {"grows": 51, "corrected": 100}
    assert publish_cycles(changed) == {}
    database.execute("delete from fadecast_data.cycles where cycle = 7")
    assert publish_cycles(changed)["done"] == 250


def test_a_home_that_has_moved_still_publishes(database, settings, home, publish, tmp_path):
    store_run(settings, 1)
    publish(1)
    moved = home.rename(tmp_path / "moved")

    assert main(["job", "publish", "--home", str(moved)]) == 0
