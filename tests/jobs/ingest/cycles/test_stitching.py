import pandas as pd
import pytest

from tests.cycler import arbin, bdf, clocked, fading, maccor, plain, run

CYCLES = fading(6)
TRUTH = pytest.approx([cycle.capacity_ah for cycle in CYCLES], rel=0.001)
LOG = run(CYCLES)
MIDWAY = LOG.index[(LOG.cycle == 3) & (LOG.state == "D")][14]


def restarts(style, starts=("2024-05-14", "2024-05-20", "2024-06-03")):
    parts = (run(CYCLES[2 * n : 2 * n + 2], start, seed=n) for n, start in enumerate(starts))
    return {f"a/run_{9 + n}.csv": style(part) for n, part in enumerate(parts)}


def test_restarts_are_renumbered_and_keep_the_cyclers_number(load_files):
    loaded = load_files(dict(zip(("a/z.csv", "a/x.csv", "a/y.csv"), restarts(arbin).values(), strict=True)))

    assert loaded.full_ah == TRUTH
    assert (loaded.column("cycle"), loaded.column("cycler_cycle")) == ([1, 2, 3, 4, 5, 6], [1, 2] * 3)


def test_restarts_without_dates_go_by_name_and_say_so(load_files):
    loaded = load_files(restarts(plain))

    assert loaded.full_ah == TRUTH
    assert "cell_order_by_name" in loaded.findings


def test_cycles_in_a_missing_file_keep_their_numbers(load_files):
    loaded = load_files({"a/1.csv": bdf(LOG[LOG.cycle < 3]), "a/3.csv": bdf(LOG[LOG.cycle > 4])})

    assert loaded.column("cycle") == [1, 2, 5, 6]


@pytest.mark.parametrize("days", [("03-11", "03-12", "03-13"), ("03-05", "03-12", "04-02")])
def test_one_day_files_take_their_date_order_from_each_other(load_files, days):
    loaded = load_files(restarts(lambda log: clocked(log, "%d/%m/%Y %H:%M:%S"), [f"2024-{day}" for day in days]))

    assert loaded.full_ah == TRUTH
    assert tuple(f"{time:%m-%d}" for time in loaded.column("start_time")[::2]) == days


def test_a_lone_doubtful_date_is_reported_and_a_setting_settles_it(load_files):
    files = {"log.csv": clocked(run(CYCLES[:2], "2024-03-05"), "%d/%m/%Y %H:%M:%S")}

    assert "ingest.date_order" in load_files(files).findings["cell_date_order"]["action"]
    assert load_files(files, date_order="day_first").cycles[0]["start_time"].month == 3


@pytest.mark.parametrize(
    "second",
    [
        maccor(LOG)[MIDWAY - 60 :],
        plain(LOG.assign(voltage=LOG.voltage.round(3)))[MIDWAY - 60 :],
        clocked(LOG)[MIDWAY - 60 :],
        arbin(run(CYCLES, interval_s=45, seed=1))[MIDWAY:],
        arbin(LOG.assign(clock=LOG.clock + pd.Timedelta(hours=2))),
    ],
    ids=["another format", "rounded, no clock", "only a clock", "sampled otherwise", "another time zone"],
)
def test_a_second_export_of_a_test_counts_once(load_files, second):
    loaded = load_files({"a/first.csv": bdf(LOG)[:MIDWAY], "a/second.csv": second})

    assert loaded.column("discharge_capacity_ah") == TRUTH
    assert loaded.files["a/second.csv"]["rows_duplicate"] > 0


def test_a_late_file_fills_a_hole_in_another(load_files):
    hole = LOG.index[MIDWAY : MIDWAY + 100]

    assert load_files({"a/main.csv": bdf(LOG.drop(hole)), "a/late.csv": bdf(LOG.loc[hole])}).full_ah == TRUTH


def test_a_copy_is_a_duplicate_even_beside_its_original(load_files):
    loaded = load_files({"cell 4.csv": bdf(LOG), "cell 4 - Copy.csv": bdf(LOG)})

    assert loaded.full_ah == TRUTH
    assert {path: row["status"] for path, row in loaded.files.items()} == {
        "cell 4.csv": "loaded",
        "cell 4 - Copy.csv": "duplicate",
    }


def test_a_copy_under_another_cells_name_is_reported(load_files):
    assert load_files({"a/x.csv": bdf(LOG), "b/x.csv": bdf(LOG)}).findings["cell_file_copied"]["cell_id"] == "b"


TWO_CELLS = {"bench/ch1.csv": arbin(LOG), "bench/ch2.csv": arbin(run(fading(6, first_ah=1.98), seed=1))}


def test_files_that_contradict_each_other_are_never_merged(load_files):
    loaded = load_files(TWO_CELLS)

    assert "ingest.cell_id_pattern" in loaded.refusal
    assert (loaded.cycles, {row["status"] for row in loaded.files.values()}) == ([], {"refused"})


def test_a_pattern_tells_them_apart(load_files):
    cells = load_files(TWO_CELLS, cell_id_pattern=r"(ch\d+)").cells

    assert {name: cell["cycle_count"] for name, cell in cells.items()} == {"ch1": 6, "ch2": 6}


def test_an_id_column_may_name_several_cells(load_files):
    both = pd.concat([bdf(LOG).assign(cell_id="A"), bdf(run(fading(2))).assign(cell_id="B")])
    cells = load_files({"folder/log.csv": both.sort_values("test_time_second", kind="stable")}).cells

    assert {name: cell["cycle_count"] for name, cell in cells.items()} == {"A": 6, "B": 2}


def test_a_cells_rows_do_not_depend_on_the_other_cells(load_files):
    own = {"a.csv": plain(LOG), "t.csv": "cycle,discharge_capacity_ah\n1,2\n2,1.9\n"}
    alone = load_files(own)
    among = load_files(own | {"b.csv": arbin(LOG), "u.csv": "cycle,discharge_capacity_ah,kind,x\n1,5,partial,3\n"})

    assert alone.cells == {name: among.cells[name] for name in alone.cells}
    assert alone.cycles == [cycle for cycle in among.cycles if cycle["cell_id"] in alone.cells]
