import dataclasses
import json
import subprocess
import sys
from datetime import UTC, date, datetime
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable

from fadecast.infra.storage import Location
from fadecast.jobs.lake import Draft, Lake, RunRow
from fadecast.jobs.lake.claim import Claim
from fadecast.jobs.lake.delta import OvertakenError
from fadecast.jobs.lake.ledger import Ledger
from fadecast.jobs.models.registry import Registry
from fadecast.schemas.contract import Column
from fadecast.schemas.errors import BusyError, FadecastError
from fadecast.schemas.tables.ingest import CYCLES, QUALITY_FINDINGS
from fadecast.schemas.tables.runs import RUNS

DAY = date(2026, 1, 15)


@pytest.fixture
def lake(tmp_path):
    return Lake(Location(str(tmp_path / "a lake #1 [é]")))


def cycles(*cell_ids):
    return CYCLES.from_rows({"cell_id": cell_id, "cycle": 1, "kind": "regular"} for cell_id in cell_ids)


def cells_in(view):
    return sorted(view.read(CYCLES)["cell_id"].to_pylist())


def as_any_reader_sees_it(lake):
    return DeltaTable((lake.root / "cycles").uri).to_pyarrow_table(engine="datafusion")


def stored(lake, *cell_ids):
    transaction = lake.begin("first", DAY)
    transaction.append(CYCLES, cycles(*cell_ids))
    transaction.commit(release=True)


def test_readers_see_no_change_until_all_are_committed(lake):
    transaction = lake.begin("night", DAY)
    transaction.append(CYCLES, cycles("a"))
    finding = {"run_id": "night", "code": "x", "severity": "info", "detail": "y"}
    transaction.append(QUALITY_FINDINGS, QUALITY_FINDINGS.from_rows([finding]))
    before = lake.snapshot()
    transaction.commit()
    after = lake.snapshot()
    assert (cells_in(before), before.rows(QUALITY_FINDINGS)) == ([], [])
    assert (cells_in(after), len(after.rows(QUALITY_FINDINGS))) == (["a"], 1)


def fail_halfway_through_commit(transaction, monkeypatch):
    """Leaves the changed tables' Delta logs ahead of `runs`, as a kill at that moment would."""
    with monkeypatch.context() as broken:
        broken.setattr(Ledger, "commit", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            transaction.commit()


def test_a_retry_undoes_a_commit_that_was_cut_short(lake, monkeypatch):
    stored(lake, "a")
    first_try = lake.begin("night", DAY)
    first_try.replace(CYCLES, cycles("lost"))
    fail_halfway_through_commit(first_try, monkeypatch)
    assert (cells_in(lake.snapshot()), as_any_reader_sees_it(lake)["cell_id"].to_pylist()) == (["a"], ["lost"])

    retry = lake.begin("night", DAY)
    assert as_any_reader_sees_it(lake)["cell_id"].to_pylist() == ["a"]
    retry.append(CYCLES, cycles("b"))
    retry.commit(release=True)
    assert cells_in(lake.snapshot()) == ["a", "b"]


def test_a_tables_first_commit_is_undone_too_if_it_was_cut_short(lake, monkeypatch):
    first_try = lake.begin("night", DAY)
    first_try.append(CYCLES, cycles("lost"))
    fail_halfway_through_commit(first_try, monkeypatch)
    assert cells_in(lake.begin("night", DAY)) == []


@pytest.mark.parametrize("then", ["append", "vacuum"])
def test_a_transaction_can_go_on_after_rolling_back_a_failed_commit(lake, monkeypatch, then):
    stored(lake, "a")
    transaction = lake.begin("night", DAY)
    transaction.replace(CYCLES, cycles("lost"))
    fail_halfway_through_commit(transaction, monkeypatch)
    transaction.rollback()

    if then == "append":
        transaction.append(CYCLES, cycles("b"))
    else:
        transaction.vacuum(retention_hours=0)
    transaction.commit()
    assert cells_in(lake.snapshot()) == (["a", "b"] if then == "append" else ["a"])


def test_a_superseded_transaction_cannot_commit(lake):
    stored(lake, "a")
    old = lake.begin("night", DAY)
    lake.begin("night", DAY)
    old.append(CYCLES, cycles("b"))
    with pytest.raises(OvertakenError):
        old.commit()
    assert as_any_reader_sees_it(lake)["cell_id"].to_pylist() == ["a"]

    old.rollback()
    with pytest.raises(OvertakenError):
        old.commit()


def test_a_superseded_training_leaves_the_retrys_model_alone(lake, tmp_path):
    old = lake.begin("night", DAY)
    lake.begin("night", DAY)
    registry = Registry("fade", Location(str(tmp_path / "models")), Location(str(tmp_path / "checkpoints")), [])
    retrys_model = registry.folder(1) / "model.json"
    retrys_model.write_bytes(b"{}")
    with pytest.raises(OvertakenError):
        registry.add(old, object(), {"model_version": 1}, [])
    assert retrys_model.read_bytes() == b"{}"


def test_a_rollback_returns_to_its_savepoint_but_never_past_a_commit(lake):
    transaction = lake.begin("night", DAY)
    transaction.append(CYCLES, cycles("a"))
    savepoint = transaction.savepoint()
    transaction.append(CYCLES, cycles("lost"))
    transaction.run["workers"] = 2
    assert cells_in(savepoint) == ["a"]

    transaction.rollback(savepoint)
    assert (cells_in(transaction), transaction.run["workers"]) == (["a"], None)

    transaction.append(CYCLES, cycles("b"))
    transaction.commit()
    transaction.append(CYCLES, cycles("lost"))
    transaction.rollback(savepoint)
    assert cells_in(transaction) == ["a", "b"]


def test_a_draft_carries_changes_to_a_later_transaction_until_its_tables_change(lake):
    step = lake.begin("night", DAY)
    before = step.savepoint()
    step.append(CYCLES, cycles("a"))
    step.replace_findings(pc.field("code") == "x", [{"code": "x", "severity": "info", "detail": "y"}])
    step.run["forecast_at"] = made = datetime(2026, 1, 15, tzinfo=UTC)
    step.take_draft("ingest", since=before, except_tables=[QUALITY_FINDINGS.name]).store(lake.root)
    step.commit(release=True)
    assert (cells_in(lake.snapshot()), len(lake.snapshot().rows(QUALITY_FINDINGS))) == ([], 1)

    audit, draft = lake.begin("night", DAY), Draft.find(lake.root, "night", "ingest")
    assert (audit.run["forecast_at"], draft.is_up_to_date(audit)) == (None, True)
    audit.apply(draft)
    audit.commit(release=True)
    assert (cells_in(lake.snapshot()), lake.snapshot().run_rows()[0]["forecast_at"]) == (["a"], made)
    assert not draft.is_up_to_date(lake.snapshot())


def test_the_typed_row_of_a_run_has_only_columns_of_the_table():
    assert RunRow.__annotations__.keys() <= set(RUNS.schema.names)


def test_a_live_claim_keeps_other_runs_out(lake):
    lake.begin("night", DAY)
    with pytest.raises(FadecastError, match="Run night is writing the lake"):
        lake.begin("maintenance", DAY)


def test_a_claim_whose_time_is_up_gives_way_and_its_run_is_failed(lake):
    Lake(lake.root, claim_hours=-1).begin("hung", DAY, step="train")
    runs = {run["run_id"]: run for run in lake.begin("night", DAY).rows(RUNS)}
    assert (runs["hung"]["state"], runs["hung"]["error"]) == ("failed", "Its process stopped during train.")


def test_a_dead_process_voids_its_claim_only_where_that_can_be_seen():
    child = subprocess.Popen([sys.executable, "-c", ""])
    child.wait()
    claim = dataclasses.replace(Claim.of_this_process(hours=1), pid=child.pid)
    assert claim.is_void
    assert not dataclasses.replace(claim, host="another-machine").is_void


def test_a_missing_new_file_is_not_committed(lake):
    transaction = lake.begin("night", DAY)
    file = transaction.writer(CYCLES).write(cycles("a"))
    (lake.root / CYCLES.name / file.path).remove()
    transaction.change_files(CYCLES, [file])
    with pytest.raises(FadecastError, match="missing or cut short"):
        transaction.commit()


def test_rows_that_break_the_contract_cannot_be_written(lake):
    writer = lake.begin("night", DAY).writer(CYCLES)
    with pytest.raises(ValueError, match="schema"):
        writer.write(pa.table({"cell": ["a"]}))
    with pytest.raises(ValueError, match="non-nullable"):
        writer.write(cycles(None))


def test_reading_some_cells_opens_only_their_files(lake):
    stored(lake, "a", "b")
    stored(lake, "x")
    reader = lake.snapshot().reader(CYCLES)
    Location(reader.uris[1]).remove()
    assert reader.read_cells(["b"])["cell_id"].to_pylist() == ["b"]


def test_another_branch_of_the_run_waits_for_a_live_step_that_its_own_retry_displaces(lake, monkeypatch):
    lake.begin("night", DAY, step="train")
    monkeypatch.setattr(
        "fadecast.jobs.lake.claim.os", SimpleNamespace(getpid=lambda: -1)
    )  # As another process sees it.

    with pytest.raises(BusyError):
        lake.begin("night", DAY, step="train_state")
    assert lake.begin("night", DAY, step="train").run["step"] == "train"


def test_delete_keeps_the_other_rows(lake):
    stored(lake, "a", "b", "c")
    transaction = lake.begin("forget", DAY)
    transaction.delete(CYCLES, "cell_id", ["b"])
    assert cells_in(transaction) == ["a", "c"]


def test_any_delta_reader_opens_the_tables(lake):
    stored(lake, "a")
    assert as_any_reader_sees_it(lake)["cell_id"].to_pylist() == ["a"]


def test_a_column_added_by_a_later_release_is_null_in_older_rows(lake):
    stored(lake, "a")
    wider = dataclasses.replace(CYCLES, columns=(*CYCLES.columns, Column("swelling_mm", "real", "New.")))
    transaction = lake.begin("later", DAY)
    transaction.append(wider, wider.from_rows([{"cell_id": "b", "cycle": 1, "kind": "regular", "swelling_mm": 2.0}]))
    transaction.commit()
    assert transaction.read(wider)["swelling_mm"].to_pylist() == [None, 2.0]
    assert "swelling_mm" in as_any_reader_sees_it(lake).column_names


def test_vacuum_deletes_replaced_and_abandoned_files_and_no_others(lake):
    stored(lake, "old")
    transaction = lake.begin("maintenance", DAY)
    transaction.replace(CYCLES, cycles("new"))
    transaction.writer(CYCLES).write(cycles("abandoned"))
    transaction.vacuum(retention_hours=0)
    attempts = [child for child in (lake.root / "cycles").children() if child.name.startswith("attempt")]
    assert (len(attempts), cells_in(lake.snapshot())) == (1, ["new"])


def test_a_lake_of_a_newer_format_is_refused(lake):
    (lake.root / "format.json").write_bytes(json.dumps({"format_version": 2}).encode())
    with pytest.raises(FadecastError, match=r"has format 2.*Upgrade fadecast"):
        Lake(lake.root)
