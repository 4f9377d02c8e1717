import os
import signal
import subprocess
import sys
import uuid
from datetime import date

import pytest

from fadecast.infra.hadoop_access import hadoop_access
from fadecast.infra.storage import Location
from fadecast.jobs.cli.main import main
from fadecast.jobs.lake import Lake
from fadecast.jobs.lake.delta import DeltaLog, OvertakenError
from fadecast.jobs.lake.held import held_cells
from fadecast.schemas.errors import BusyError, FadecastError
from fadecast.schemas.settings import load_settings
from fadecast.schemas.tables.ingest import CYCLES
from fadecast.schemas.tables.runs import RUNS
from tests.cycler import bdf, fading, run, write
from tests.made_up_runs import published, store_run
from tests.s3_server import BUCKET, KEY, SECRET, s3_server
from tests.small_fleet import FIRST_DAY, write_inbox

pytestmark = pytest.mark.cluster

DAY = date(2026, 1, 15)
SHORT_TRAINING = "[train]\nsteps = 20\nworkers = 1\n[model]\nmembers = 4\n[state]\nsteps = 0\n"


@pytest.fixture(scope="module", autouse=True)
def _server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for inherited in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(inherited)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with s3_server(tmp_path_factory.mktemp("s3")) as environment:
            for name, value in environment.items():
                patch.setenv(name, value)
            yield


@pytest.fixture
def root():
    return Location(f"s3://{BUCKET}/a lab #1 [é]/{uuid.uuid4().hex}")


@pytest.fixture
def settings(home, root):
    home.mkdir()
    (home / "fadecast.toml").write_text(f'[storage]\nroot = "{root}/state"\n{SHORT_TRAINING}')
    return load_settings(home, {})


def cycles(cell_id):
    return CYCLES.from_rows([{"cell_id": cell_id, "cycle": 1, "kind": "regular"}])


def test_files_and_folders_behave_as_on_a_disk(root):
    names = ["100% a+b.csv", "deep/er/x?y#z.csv.gz", "电池 *.csv"]
    for name in names:
        (root / name).write_bytes(b"old")
        (root / name).write_bytes(name.encode())

    assert [(entry.path, entry.size) for entry in root.walk()] == [(name, len(name.encode())) for name in names]
    assert [(root / name).read_bytes().decode() for name in names] == names
    assert [child.is_folder() for child in root.children()] == [False, True, False]
    (root / "deep").remove()
    (root / names[0]).remove()
    assert [child.name for child in root.children()] == names[2:]
    assert (root / "nothing").walk() == []


def test_a_night_runs_from_and_to_s3(settings, home, root, fadecast, tmp_path):
    write_inbox(tmp_path / "inbox", FIRST_DAY)
    logs = Location(str(tmp_path / "inbox"))
    for entry in logs.walk():
        (root / "inbox" / entry.path).write_bytes((logs / entry.path).read_bytes())
    night = [sys.executable, "-m", "fadecast.jobs.cli.main", "run", f"{root}/inbox", "--date", str(FIRST_DAY)]
    # A process of its own, since a JVM that is running already would not pass the keys on to its workers.
    ended = subprocess.run([*night, "--home", home], capture_output=True, text=True)

    assert ended.returncode == 0, ended.stderr
    assert published(home, "select count(*), count(soh), min(model_version) from cell_status") == [(18, 18, 1)]
    assert main(["load", str(logs), "--home", str(tmp_path / "on-disk")]) == 0
    on_disk = Lake.of(load_settings(tmp_path / "on-disk", {})).snapshot()
    assert Lake.of(settings).snapshot().read(CYCLES) == on_disk.read(CYCLES)
    assert (root / "state/models/1").walk()
    assert not {"lake", "models"} & {child.name for child in home.iterdir()}
    assert "Nothing in the inbox has changed" in fadecast("load", root / "inbox")[2]
    assert not [file for file in home.rglob("*") if file.is_file() and SECRET.encode() in file.read_bytes()]


def test_a_claim_keeps_others_out_and_the_store_itself_refuses_a_second_commit_of_one_version(settings):
    lake = Lake.of(settings)
    transaction = lake.begin("night", DAY)
    transaction.append(CYCLES, cycles("a"))
    transaction.commit()
    with pytest.raises(BusyError):
        lake.begin("other", DAY)

    first, second = (DeltaLog(CYCLES, lake.root / CYCLES.name) for _ in range(2))
    first.commit([transaction.writer(CYCLES).write(cycles("b"))], [])
    with pytest.raises(OvertakenError):
        second.commit([transaction.writer(CYCLES).write(cycles("c"))], [])
    lake.begin("night", DAY)
    with pytest.raises(OvertakenError):
        transaction.commit()


def test_what_a_killed_writer_had_committed_is_never_seen_and_the_next_run_takes_over(settings, home):
    store_run(settings, 1)
    killed = """if True:
        import datetime, os, pathlib, signal, sys
        from fadecast.jobs.lake import Lake
        from fadecast.jobs.lake.ledger import Ledger
        from fadecast.schemas.settings import load_settings
        from fadecast.schemas.tables.ingest import CYCLES
        lake = Lake.of(load_settings(pathlib.Path(sys.argv[1]))).begin("killed", datetime.date.min, step="ingest")
        lake.replace(CYCLES, CYCLES.schema.empty_table())
        Ledger.commit = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        lake.commit()
    """
    assert subprocess.run([sys.executable, "-c", killed, home], check=False).returncode == -signal.SIGKILL
    lake = Lake.of(settings)
    assert DeltaLog(CYCLES, lake.root / CYCLES.name).data_files() == []

    assert len(lake.snapshot().rows(CYCLES)) == 20
    following = lake.begin("next", DAY)
    assert len(following.rows(CYCLES)) == 20
    assert {run["run_id"]: run["state"] for run in following.rows(RUNS)}["killed"] == "failed"


def test_voiding_maintenance_and_queries_work_there(settings, fadecast, monkeypatch):
    for day in (1, 2):
        store_run(settings, day)
    assert fadecast("void", "night-2")[0] == 0
    monkeypatch.setenv("FADECAST_STORAGE__VACUUM_DAYS", "0")
    assert fadecast("job", "maintain")[0] == 0

    assert (
        fadecast("query", "select distinct run_id from forecast_history", "--format", "csv")[1] == "run_id\nnight-1\n"
    )
    assert sum(entry.path.startswith("attempt") for entry in (Lake.of(settings).root / "cycles").walk()) == 1


@pytest.mark.parametrize("command", ["status", "load"])
def test_a_wrong_key_is_named_as_the_cause_and_not_shown(settings, root, fadecast, monkeypatch, command):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-and-secret")
    code, _, said = fadecast(command, *[root / "inbox"] * (command == "load"))

    assert (code, said.count("\n")) == (1, 1)
    assert "AWS_SECRET_ACCESS_KEY" in said
    assert "wrong-and-secret" not in said


def test_an_error_of_deltalakes_own_client_is_one_line_with_its_cause(settings, monkeypatch):
    store_run(settings, 1)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-and-secret")

    with pytest.raises(FadecastError) as raised, hadoop_access(settings):
        DeltaLog(CYCLES, Location(settings.storage_uri("lake")) / CYCLES.name)

    message = str(raised.value)
    assert message.isprintable()
    assert ("403" in message, "AWS_SECRET_ACCESS_KEY" in message, "wrong-and-secret" in message) == (True, True, False)


def test_a_profile_serves_both_clients_at_an_endpoint_of_the_sites_own(settings, fadecast, tmp_path, monkeypatch):
    profiles = tmp_path / "credentials"
    profiles.write_text(f"[lab]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(profiles))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    # A client that overlooked the profile would ask the machine's metadata service. Here that is the test's server.
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", os.environ["AWS_ENDPOINT_URL"])
    inbox = write(tmp_path / "inbox", {"a/log.csv": bdf(run(fading(3)))})

    load = [sys.executable, "-m", "fadecast.jobs.cli.main", "load", inbox, "--home", settings.home]
    ended = subprocess.run(load, capture_output=True, text=True)

    assert ended.returncode == 0, ended.stderr
    assert "3 cycles" in ended.stderr


def test_spark_judges_a_sites_expectation_of_samples_that_the_driver_never_reads(settings, home):
    rule = '[[measurements]]\ntype = "expect_column_values_to_be_between"\ncolumn = "voltage_volt"\nmax_value = 4.5'
    log = run(fading(3))
    write(home / "expectations", {"lab.toml": rule})
    write(home / "inbox", {"good/log.csv": bdf(log), "high/log.csv": bdf(log.assign(voltage=log.voltage + 0.5))})
    submitted = """if True:
        import datetime, pathlib, sys
        from fadecast.infra.storage import Location
        from fadecast.jobs.lake import TableReader
        from fadecast.jobs.runner.run import Run
        from fadecast.jobs.runner.night import run_steps
        from fadecast.schemas.settings import load_settings
        def parts(reader, *arguments, read=TableReader.parts):
            assert reader.table.name != "measurements", "The driver has read samples."
            return read(reader, *arguments)
        TableReader.parts = parts
        settings = load_settings(pathlib.Path(sys.argv[1]))
        night = Run("night", datetime.date(2026, 1, 15), Location(settings.inbox_uri), settings, print, submitted=True)
        run_steps(night, ["ingest"])
    """
    ended = subprocess.run([sys.executable, "-c", submitted, home], capture_output=True, text=True)

    assert ended.returncode == 0, ended.stderr
    assert held_cells(Lake.of(settings).snapshot()) == {"high"}
