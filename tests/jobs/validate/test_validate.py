"""Real loads, judged by the real suites, and what readers see afterwards."""

import json
import re
from datetime import UTC, datetime

import pytest
from deltalake import DeltaTable

from fadecast.jobs.lake import Draft, Lake
from fadecast.jobs.runner.run import manual_run
from fadecast.jobs.validate import frames
from fadecast.schemas.tables.ingest import CYCLES, FILES
from tests.cycler import bdf, fading, run, write

CAPACITY_RULE = """
[[cycles]]
type = "expect_column_values_to_be_between"
column = "discharge_capacity_ah"
max_value = 2
row_condition = 'col("cycle")>0'
description = "No cell gives over 2 Ah"
"""
NO_LOGS = {f"door-{number}.csv": f"opened,closed\n08:{number:02},09:00\n" for number in range(9)}


def table(cycles=3, **capacities):
    """A per-cycle table of the named cells, a cycle a day from the first of January."""
    rows = [
        f"{cell},{cycle},{ah - cycle / 1e5},2026-01-{min(cycle, 28):02} 12:00\n"
        for cell, ah in capacities.items()
        for cycle in range(1, cycles + 1)
    ]
    return "".join(["cell_id,cycle,discharge_capacity_ah,end_time\n", *rows])


@pytest.fixture
def job(fadecast, home):
    """Adds the files to the inbox, runs a step, and returns its exit code and what it said."""

    def call(step, files=None, *flags, day=15):
        (home / "inbox").mkdir(parents=True, exist_ok=True)
        write(home / "inbox", files or {})
        code, _, said = fadecast("job", step, "--date", f"2026-01-{day:02}", *flags)
        return code, said

    return call


def cycle_counts(ask):
    return dict(ask("select cell_id, count(*) from cycles group by all"))


def not_passed(ask):
    return dict(ask("select name, outcome from validation_results where outcome <> 'passed' and not superseded"))


def test_nothing_is_seen_until_validate_passes_not_even_by_another_delta_reader(job, ask, home):
    job("ingest", {"a.csv": table(a=1)})
    assert job("ingest", {"b.csv": table(b=1)}, "--defer-audit", day=16)[0] == 0
    assert cycle_counts(ask) == {"a": 3}
    assert DeltaTable(home / "lake" / "cycles").to_pyarrow_dataset().count_rows() == 3

    job("ingest", {"c.csv": table(c=1)}, "--run-id", "in-between")
    code, said = job("validate", day=16)

    assert (code, "out of date, so it runs again" in said) == (0, True)
    assert cycle_counts(ask) == {"a": 3, "b": 3, "c": 3}
    assert ask("select distinct state from runs") == [("loaded",)]
    assert not list((home / "lake" / "_drafts").iterdir())


def test_a_batch_of_mostly_refused_files_fails_on_every_try_until_it_is_accepted(job, ask, fadecast, monkeypatch):
    job("ingest", {"a.csv": table(a=1)}, day=14)
    job("ingest", NO_LOGS | {"b.csv": table(b=1)}, "--defer-audit")

    for _ in range(2):
        code, said = job("validate")
        assert (code, "At most 80% of the new files are refused" in said, "9 of 10" in said) == (1, True, True)
    assert cycle_counts(ask) == {"a": 3}
    assert not_passed(ask) == {"refused_share": "failed", "no_file_refused": "warned"}
    assert ask("select status, count(*) from files group by all order by all") == [("loaded", 1), ("refused", 10)]
    assert "failed at validate" in fadecast("status")[1]

    with monkeypatch.context() as patch:
        patch.setenv("FADECAST_GATE__ENFORCE", "false")
        assert job("validate")[0] == 0
    assert (cycle_counts(ask), not_passed(ask)["refused_share"]) == ({"a": 3, "b": 3}, "accepted")
    assert ask("select count(*) from validation_results where outcome = 'failed' and superseded") == [(2,)]
    # New nominal capacities have the refused files read again, and their refusal is no news.
    assert job("ingest", {"cells.csv": "cell_id,nominal_capacity_ah\na,1\n"}, day=16)[0] == 0
    assert ask("from quality_findings where code = 'batch_failed'") == []


@pytest.mark.parametrize(
    ("stored", "change", "name", "outcome"),
    [
        (FILES, {"rows_loaded": 2}, "rows_accounted_for", "failed"),
        (CYCLES, {"cycle": 2}, "cycle_once", "held_back"),
        (CYCLES, {"cycle": -1}, "cycle_in_range", "held_back"),
        (CYCLES, {"discharge_capacity_ah": 2e6}, "discharge_capacity_ah_in_range", "held_back"),
    ],
)
def test_a_fault_that_gets_past_ingest_is_caught(job, ask, settings, stored, change, name, outcome):
    job("ingest", {"all.csv": table(a=1, b=1)}, "--defer-audit")
    with manual_run(settings, "fault") as lake:
        draft = Draft.find(lake.root, "night-2026-01-15", "ingest")
        before = lake.savepoint()
        lake.apply(draft)
        first, *others = lake.rows(stored)
        lake.replace(stored, stored.from_rows([first | change, *others]))
        lake.take_draft("ingest", since=before).model_copy(update={"run_id": draft.run_id}).store(lake.root)

    job("validate")

    assert not_passed(ask) == {name: outcome}
    assert cycle_counts(ask) == ({} if outcome == "failed" else {"b": 3})


def test_the_data_docs_show_what_was_not_met_and_fetch_nothing(job, home):
    job("ingest", {"a.csv": table(a=1), "door.csv": NO_LOGS["door-0.csv"]})
    pages = {page.name: page.read_text() for page in (home / "runs" / "night-2026-01-15" / "data_docs").iterdir()}

    (of_files,) = (name for name in pages if name.endswith("files.html"))
    assert of_files in pages["index.html"]
    assert "No file is newly refused" in pages[of_files]
    assert not re.findall(r"<script|<link|<img|<iframe|\bsrc=|url\(|@import", "".join(pages.values()))


@pytest.mark.parametrize("statistic", ["mean", "max", "median"])
def test_the_data_docs_show_a_statistic_that_is_out_of_bounds(job, home, caplog, statistic):
    rule = f'[[cycles]]\ntype = "expect_column_{statistic}_to_be_between"\ncolumn = "discharge_capacity_ah"\n'
    write(home / "expectations", {"ours.toml": rule + 'max_value = 0.1\nseverity = "warning"\n'})

    job("ingest", {"a.csv": "cycle,discharge_capacity_ah\n1,1.125\n2,1.125\n3,1.125\n"})

    (page,) = (home / "runs" / "night-2026-01-15" / "data_docs").glob("*cycles.html")
    assert "1.125" in page.read_text()
    assert "Traceback" not in caplog.text


def test_a_stray_file_only_warns_unless_the_site_asks_for_more(job, ask, monkeypatch):
    assert job("ingest", {"door.csv": NO_LOGS["door-0.csv"]})[0] == 0
    assert not_passed(ask) == {"no_file_refused": "warned"}

    monkeypatch.setenv("FADECAST_GATE__FAIL_ON", '["no_file_refused"]')
    assert job("ingest", {"gate.csv": NO_LOGS["door-1.csv"]}, day=16)[0] == 1


def test_a_batch_that_loses_its_rows_to_quarantine_fails_until_its_files_are_left_out(job, ask, monkeypatch):
    log = run(fading(2))
    spiked = bdf(log.assign(voltage=log.voltage.mask(log.index % 4 == 1, 65535)))
    code, said = job("ingest", {f"bad-{n}/log.csv": spiked for n in range(5)} | {"good/log.csv": bdf(log)})
    assert (code, "over 20% of their rows quarantined" in said, ask("from measurements")) == (1, True, [])
    assert not_passed(ask) == {"quarantined_share": "failed", "no_file_damaged": "warned"}

    monkeypatch.setenv("FADECAST_INGEST__EXCLUDE", '["bad-*"]')
    assert job("ingest")[0] == 0
    assert (cycle_counts(ask), not_passed(ask)) == ({"good": 2}, {})


@pytest.mark.parametrize("engine", ["pandas", "spark"])
def test_a_cell_that_breaks_a_sites_rule_is_held_back_alone_until_the_rule_goes(
    spark, job, ask, home, engine, monkeypatch
):
    job("ingest", {"all.csv": table(a=1, b=1, c=1, old=3)}, day=14)
    write(home / "expectations", {"lab.toml": CAPACITY_RULE})
    with monkeypatch.context() as patch:
        patch.setattr(frames, "MAX_ROWS_FOR_PANDAS", 0 if engine == "spark" else 10_000)
        code, said = job("ingest", {"all.csv": table(250, a=1, b=1, c=1, new=3, old=3)})

    assert (code, "for 'new', 'old'" in said) == (0, True)
    assert cycle_counts(ask) == {"a": 250, "b": 250, "c": 250, "old": 3}
    assert ask("select cycle_count from cells order by cell_id") == [(250,), (250,), (250,), (0,), (3,)]
    assert ask("select suite, observed from validation_results where outcome = 'held_back'") == [("lab.toml", 500)]
    held = "select cell_id from quality_findings where code = 'cell_held_back' order by all"
    assert (job("ingest", day=16)[0], ask(held), cycle_counts(ask)["old"]) == (0, [("new",), ("old",)], 3)

    (home / "expectations" / "lab.toml").unlink()
    assert (job("ingest", day=17)[0], ask(held), set(cycle_counts(ask).values())) == (0, [], {250})


def test_a_clean_batch_is_judged_by_great_expectations_too(job, home):
    job("ingest", {"a.csv": table(a=1)})

    (page,) = (home / "runs" / "night-2026-01-15" / "data_docs").glob("*-cycles.html")
    assert "Each cycle is stored once" in page.read_text()


@pytest.mark.parametrize("engine", ["pandas", "spark"])
def test_an_accepted_row_holds_its_cell_back_no_more_but_another_bad_row_does(
    spark, job, ask, home, engine, monkeypatch
):
    def held_after(day, **capacities):
        rows = "".join(f"a,{cycle},{capacities.get(f'cycle_{cycle}', 1.9)}\n" for cycle in range(1, day + 1))
        files = {"a.csv": f"cell_id,cycle,discharge_capacity_ah\n{rows}", "b.csv": table(b=1)}
        assert job("ingest", files, day=day)[0] == 0
        return ask("select cell_id from quality_findings where code = 'cell_held_back'")

    write(home / "expectations", {"lab.toml": CAPACITY_RULE})
    with monkeypatch.context() as patch:
        patch.setenv("FADECAST_GATE__ENFORCE", "false")
        assert held_after(10, cycle_5=2.05) == []
    with monkeypatch.context() as patch:
        patch.setattr(frames, "MAX_ROWS_FOR_PANDAS", 0 if engine == "spark" else 10_000)
        assert (held_after(11, cycle_5=2.05), cycle_counts(ask)["a"]) == ([], 11)

    assert held_after(12, cycle_5=2.05, cycle_12=2.05) == [("a",)]
    assert held_after(13, cycle_5=2.06) == [("a",)]
    assert held_after(14, cycle_5=2.05) == []
    write(home / "expectations", {"lab.toml": CAPACITY_RULE.replace("= 2", "= 1.95")})
    assert held_after(15, cycle_5=2.05) == [("a",)]


@pytest.mark.parametrize(
    "rule",
    [
        '[[measurements]]\ntype = "expect_column_values_to_be_between"\ncolumn = "test_time_second"\nmin_value = 1000',
        '[[cycles]]\ntype = "expect_column_min_to_be_between"\ncolumn = "cycle"\nmin_value = 2',
        '[[cells]]\ntype = "expect_column_values_to_not_be_null"\ncolumn = "lot"',
    ],
    ids=["samples", "an aggregate", "the cell's own row"],
)
def test_what_was_accepted_of_a_log_passes_once_the_log_has_grown(job, ask, home, rule, monkeypatch):
    write(home / "expectations", {"lab.toml": rule})
    log = bdf(run(fading(6)))
    with monkeypatch.context() as patch:
        patch.setenv("FADECAST_GATE__ENFORCE", "false")
        job("ingest", {"a/log.csv": log[: len(log) // 2]}, day=14)

    assert job("ingest", {"a/log.csv": log})[0] == 0
    assert ask("select run_id, outcome from validation_results where outcome <> 'passed'") == [
        ("night-2026-01-14", "accepted")
    ]


def test_a_cell_whose_new_data_is_held_back_says_so_for_as_long_as_it_is(untrained_night, ask, home):
    untrained_night(4, {"all.csv": table(3, a=1, b=1)})
    write(home / "expectations", {"lab.toml": CAPACITY_RULE})

    for day in (5, 28):
        untrained_night(day, {"all.csv": table(day, a=1, b=1).replace("a,4,0.9", "a,4,2.1")})
        held = ask("select cell_id, reason from cell_status where status = 'held_back'")
        assert [(cell_id, "No cell gives over 2 Ah" in reason) for cell_id, reason in held] == [("a", True)]
        assert ask("from forecast where cell_id = 'a'") == []

    untrained_night(29, {"all.csv": table(28, a=1, b=1)})
    assert ask("from cell_status where status = 'held_back'") == []


def test_a_sites_rule_that_most_cells_break_fails_the_batch_or_warns(job, ask, home):
    write(home / "expectations", {"lab.toml": CAPACITY_RULE, "README.md": "Ours."})
    code, said = job("ingest", {"all.csv": table(a=1, b=3, c=3)})
    assert (code, '"No cell gives over 2 Ah" (lab.toml)' in said, cycle_counts(ask)) == (1, True, {})

    write(home / "expectations", {"lab.toml": f'{CAPACITY_RULE}severity = "warning"'})
    assert (job("ingest")[0], len(cycle_counts(ask)), not_passed(ask)) == (0, 3, {"cycles_1": "warned"})


def test_a_mistake_in_a_sites_file_is_named_and_loads_nothing(job, ask, home):
    job("ingest", {"a.csv": table(a=1)}, "--defer-audit")
    mistakes = {
        ("[[cycles]]", "[[cycle]]"): "Did you mean `cycles`?",
        ("be_between", "be_betwen"): "Did you mean `expect_column_values_to_be_between`?",
        ("capacity_ah", "capacity"): "Did you mean `discharge_capacity_ah`?",
        ("max_value", "maximum"): "wrong arguments",
        ('col("cycle")', 'col("cycles")'): "Did you mean `cycle`?",
        ("max_value", 'condition_parser = "pandas"\nmax_value'): "remove `condition_parser`",
        ("= 2", "2"): "not valid TOML",
    }
    for (right, wrong), message in mistakes.items():
        write(home / "expectations", {"lab.toml": CAPACITY_RULE.replace(right, wrong)})
        code, said = job("validate")
        assert (code, message in said, "expectations/lab.toml" in said) == (2, True, True), said
    assert cycle_counts(ask) == {}


def test_an_inbox_that_is_suddenly_empty_fails_until_it_is_back(job, ask, home):
    job("ingest", {f"{cell}.csv": table(**{cell: 1}) for cell in "abcde"}, day=14)
    (home / "inbox").rename(home / "unmounted")
    assert [job("ingest", day=day)[0] for day in (15, 16)] == [1, 1]

    (home / "unmounted").replace(home / "inbox")
    assert job("validate", day=16)[0] == 0


def test_volume_and_freshness_are_judged_against_recent_nights(job, ask, settings):
    for day in range(2, 6):
        job("ingest", {"a.csv": table(day - 1, a=1)}, day=day)
        night = Lake.of(settings).begin(f"night-2026-01-{day:02}", datetime(2026, 1, day, tzinfo=UTC).date())
        night.run["forecast_at"] = datetime.now(UTC)
        night.commit(release=True)
    assert not_passed(ask) == {}

    code, said = job("ingest", day=9)

    assert (code, not_passed(ask)) == (0, {"usual_volume": "warned", "usual_freshness": "warned"})
    assert "4.5 days old, against the usual 0.5" in said
    assert json.loads(ask("select counts from runs where run_date = '2026-01-09'")[0][0])["validate"]["warned"] == 2
