"""Per-cycle tables and logs as people keep them: several cells in a file, relative capacities, and odd marks."""

import io

import pandas as pd
import pytest
from openpyxl import Workbook

from tests import cycler

A, B = [2.0, 1.98, 1.96, 1.94], [3.0, 2.97, 2.94]
TABLES = {
    name: pd.DataFrame({"Cycle": range(1, len(ah) + 1), "Capacity (Ah)": ah}) for name, ah in (("A", A), ("B", B))
}
LOGS = {name: cycler.plain(cycler.run(cycler.fading(len(ah), ah[0]))) for name, ah in (("A", A), ("B", B))}
WIDE = "1,2.0,3.0\n2,1.98,2.97\n3,1.96,2.94\n4,1.94,\n"
WIDE_MAH = "1,2000,3000\n2,1980,2970\n3,1960,2940\n4,1940,\n"
BLOCKS = "1,2.0,1,3.0\n2,1.98,2,2.97\n3,1.96,3,2.94\n4,1.94,,\n"


def stacked(tables, column, labels="AB"):
    return pd.concat([table.assign(**{column: label}) for table, label in zip(tables.values(), labels, strict=True)])


def workbook(tables, names):
    stream = io.BytesIO()
    with pd.ExcelWriter(stream) as book:
        for name, table in zip(names, tables.values(), strict=True):
            table.to_excel(book, sheet_name=name, index=False)
    return stream.getvalue()


def by_cell(loaded):
    cells = {cycle["cell_id"] for cycle in loaded.cycles}
    return {cell: [c["discharge_capacity_ah"] for c in loaded.cycles if c["cell_id"] == cell] for cell in cells}


SEVERAL = {
    **{f"a column {name}": (stacked(TABLES, name), "A", "B") for name in ("Sample", "ID", "Barcode", "Prüfling")},
    "numbered cells": (stacked(TABLES, "Cell No.", (7, 8)), "7", "8"),
    "merged cells": (stacked(TABLES, "Cell").assign(Cell=lambda rows: rows.Cell.where(rows.Cycle == 1)), "A", "B"),
    "logs one after another": (stacked(LOGS, "Barcode"), "A", "B"),
    "interleaved channels": (stacked(LOGS, "Channel", (1, 2)).sort_values("Time (s)", kind="stable"), "f-1", "f-2"),
    "a worksheet each": (workbook(TABLES, ["K1", "K2"]), "K1", "K2"),
    "a worksheet for each log": (workbook(LOGS, ["Sheet1", "Sheet2"]), "f-Sheet1", "f-Sheet2"),
    "a column each": ("Cycle,Cell A (Ah),Cell B (Ah)\n" + WIDE, "Cell A", "Cell B"),
    "the quantity in each": ("Cycle,A discharge capacity (mAh),B discharge capacity (mAh)\n" + WIDE_MAH, "A", "B"),
    "a row of units": ("Cycle,A,B\n,mAh,mAh\n" + WIDE_MAH, "A", "B"),
    "the unit in a title": ("Discharge capacity (Ah),,\nCycle,11,12\n" + WIDE, "11", "12"),
    "names above": (",K1,K2\nCycle,Capacity (Ah),Capacity (Ah)\n" + WIDE, "K1", "K2"),
    "blocks": ("Cycle,Capacity (Ah),Cycle,Capacity (Ah)\n" + BLOCKS, "f-1", "f-2"),
    "named blocks": ("Cycle,K1 (Ah),Cycle,K2 (Ah)\n" + BLOCKS, "K1", "K2"),
    "logs side by side": (pd.concat(LOGS.values(), axis=1), "f-1", "f-2"),
}


@pytest.mark.parametrize("manner", SEVERAL)
def test_several_cells_in_a_file_are_told_apart(load_files, manner):
    content, first, second = SEVERAL[manner]

    assert by_cell(load_files({"f.csv": content})) == {first: pytest.approx(A, 2e-3), second: pytest.approx(B, 2e-3)}


@pytest.mark.parametrize(("column", "values"), [("ID", [1, 2, 3, 4]), ("Channel", [1, 1, 2, 2]), ("Sample", [5] * 4)])
def test_a_column_that_numbers_rows_or_follows_one_cell_splits_nothing(load_files, column, values):
    assert by_cell(load_files({"f.csv": TABLES["A"].assign(**{column: values})})) == {"f": A}


def test_an_id_that_numbers_steps_splits_nothing(load_files):
    log = cycler.run(cycler.fading(4))

    assert by_cell(load_files({"f.csv": cycler.plain(log).assign(ID=log.step)})) == {"f": pytest.approx(A, 2e-3)}


@pytest.mark.parametrize(
    ("header", "factor"),
    [("Capacity Retention (%)", 50), ("SOH (%)", 50), ("SOH", 0.5), ("Capacity (mAh/g)", 75), ("Discharge (mAh)", 1e3)],
)
def test_a_capacity_under_any_usual_name_is_read_in_ah(load_files, header, factor):
    table = pd.DataFrame({"Cycle": [1, 2, 3, 4], header: [ah * factor for ah in A]})

    assert load_files({"f.csv": table, "cells.csv": "cell_id,nominal_capacity_ah\nf,2\n"}).full_ah == pytest.approx(
        A, rel=0.02 if "/g" in header else 1e-9
    )


def test_a_relative_capacity_without_a_nominal_one_is_announced(load_files):
    loaded = load_files({"f.csv": "Cycle,SOH (%)\n1,100\n2,99\n"})

    assert loaded.full_ah == pytest.approx([1, 0.99])
    assert loaded.findings["capacity_relative"]["severity"] == "warning"


def test_a_mark_that_may_separate_thousands_is_settled_or_refused(load_files):
    files = {"f.csv": "Cycle;Capacity (mAh)\n1;2.989\n2;2.975\n"}

    assert "`ingest.decimal_mark`" in load_files(files).refusal
    for nominal_ah, first_ah in ((3, 2.989), (0.003, 0.002989)):
        loaded = load_files(files | {"cells.csv": f"cell_id,nominal_capacity_ah\nf,{nominal_ah}\n"})
        assert loaded.full_ah[0] == pytest.approx(first_ah)


@pytest.mark.parametrize("day", ["2024-05-14", "20240514", "45426"])
def test_a_day_is_read_however_it_is_spelled_and_until_includes_it(load_files, day):
    files = {"ch.csv": cycler.bdf(cycler.run(cycler.fading(2))), "t.csv": f"Cycle,Capacity (Ah),Date\n1,2,{day}\n"}
    loaded = load_files(files | {"cells.csv": f"cell_id,channel,until\nfirst,ch,{day}\n"})

    assert loaded.column("cell_id") == ["first", "first", "t"]
    assert f"{loaded.cycles[-1]['end_time']:%F}" == "2024-05-14"


def test_a_start_time_in_the_preamble_orders_the_files(load_files):
    def exported(first_ah, day):
        return (
            f"~Start of Test: {day}.05.2024 09:30:00\n" + cycler.plain(cycler.run(cycler.fading(1, first_ah))).to_csv()
        )

    assert load_files({"c/a.txt": exported(1.9, 20), "c/b.txt": exported(2.0, 14)}).full_ah == pytest.approx(
        [2, 1.9], 2e-3
    )


@pytest.mark.parametrize("unit", ["°C", "\ufffdC", "ï¿½C", "øC", "?C"])
def test_a_damaged_degree_sign_keeps_the_temperature(load_files, unit):
    log = LOGS["B"].assign(**{"Cell temperature (C)": None, "Cycle": None, f"T1[{unit}]": 45})

    assert load_files({"f.csv": log}).column("temperature_c") == [45] * 3


@pytest.mark.parametrize(
    ("name", "encoding", "setting"),
    [
        ("セル1", "shift_jis", None),
        ("电池1", "gbk", "gbk"),
        ("Prüfling 1", "cp1252", None),
        ("Ячейка", "cp1251", "cp1251"),
    ],
)
def test_names_keep_their_letters(load_files, name, encoding, setting):
    content = TABLES["A"].assign(cell_id=name).to_csv(index=False).encode(encoding)

    assert list(load_files({"f.csv": content}, encoding=setting).cells) == [name]


def test_a_guessed_encoding_that_shapes_a_name_is_told(load_files):
    loaded = load_files({"f.csv": TABLES["A"].assign(cell_id="电池1").to_csv(index=False).encode("gbk")})

    assert next(iter(loaded.cells)) in loaded.findings["encoding_guessed"]["detail"]


def test_a_stray_cell_in_a_far_corner_is_named_and_not_held(load_files):
    book, stream = Workbook(), io.BytesIO()
    book.active.append(["Cycle", "Capacity (Ah)"])
    book.active["AU1048576"] = "x"
    book.save(stream)

    assert "row 1,048,576 and column 47" in load_files({"f.xlsx": stream.getvalue()}).refusal


def test_a_storage_table_is_read_in_days(load_files):
    sheet = "cell_id,Storage SOC (%),target_life\nf,50,700\n"
    loaded = load_files({"f.csv": "Weeks,Capacity (Ah)\n0,2\n4,1.99\n", "cells.csv": sheet})

    assert loaded.column("elapsed_days") == [0, 28]
    assert (loaded.cells["f"]["storage_soc"], loaded.cells["f"]["target_life"]) == (0.5, 700)
