"""The cyclers' own files, archives, and workbooks that span too much."""

import io
import sys

import pytest
import scipy.io

from fadecast.jobs.ingest.readers import limits
from tests import cycler
from tests.cycler import zipped

CYCLES = cycler.fading(3)
TRUTH = pytest.approx([cycle.capacity_ah for cycle in CYCLES], rel=0.003)
LOG = cycler.run(CYCLES)
TEXT = cycler.plain(LOG).to_csv(index=False)


def matlab(**variables):
    stream = io.BytesIO()
    scipy.io.savemat(stream, variables, do_compression=True)
    return stream.getvalue()


def nasa_test(rows):
    began = rows.clock.iloc[0]
    data = {"Time": rows.step_time, "Voltage_measured": rows.voltage, "Current_measured": rows.current}
    data = {name: values.to_numpy() for name, values in (data | {"Temperature_measured": rows.celsius}).items()}
    return {"type": "charge" if rows.current.mean() > 0 else "discharge", "time": began.timetuple()[:6], "data": data}


def test_matlab_files_as_nasa_lays_them_out_and_as_plain_columns(load_files):
    tests = [nasa_test(rows) for _, rows in LOG[LOG.state != "R"].groupby(["cycle", "step"])]
    sweep = {"type": "impedance", "time": [2024, 6, 1, 0, 0, 0], "data": {"Battery_impedance": [1j, 2j]}}
    columns = {"time_s": LOG.time.to_numpy(), "current_A": LOG.current.to_numpy(), "voltage_V": LOG.voltage.to_numpy()}

    assert load_files({"B0005.mat": matlab(B0005={"cycle": [*tests, sweep]})}).full_ah == TRUTH
    assert load_files({"log.mat": matlab(meas=columns)}).full_ah == TRUTH
    assert "NASA's layout" in load_files({"x.mat": matlab(a=[[1, 2], [3, 4]])}).refusal


def test_gamry_half_cycles_are_ordered_by_the_date_above_them(load_files):
    files = {}
    for (cycle, step), rows in LOG[LOG.state != "R"].groupby(["cycle", "step"]):
        began = rows.clock.iloc[0]
        table = "".join(f"\t0\t{row.step_time}\t{row.voltage}\t{row.current}\n" for row in rows.itertuples())
        files[f"a/{step}_#{cycle}.DTA"] = (
            f"EXPLAIN\nDATE\tLABEL\t{began:%m/%d/%Y}\tDate\nTIME\tLABEL\t{began:%H:%M:%S}\tTime\nCURVE\tTABLE\n"
            f"\tPt\tT\tVf\tIm\n\t#\ts\tV\tA\n{table}STARTTIMEOFFSET\tQUANT\t20.5\tStart Time Offset (s)\n"
        )
    loaded = load_files(files)

    assert loaded.full_ah == TRUTH
    assert "rows_quarantined" not in loaded.findings


@pytest.mark.parametrize(
    ("path", "total_ah"), [("biologic/coin_GCPL_CD8.mpr", 0.0054855), ("arbin/arbin_example.res", 0.0018972)]
)
def test_real_binary_files(load_files, real_data, path, total_ah):
    loaded = load_files({"log": (real_data / "vendors" / path).read_bytes()})

    assert sum(loaded.column("discharge_capacity_ah")) == pytest.approx(total_ah, rel=0.005)


def test_a_biologic_file_names_the_extra_that_reads_it(load_files, monkeypatch):
    monkeypatch.setitem(sys.modules, "galvani.BioLogic", None)

    assert "fadecast[biologic]" in load_files({"a.mpr": b"BIO-LOGIC MODULAR FILE\x1a"}).refusal


def test_an_archive_reads_as_if_unpacked_where_it_lies(load_files):
    sheet = "cell_id,lot\na,L1\n"
    inner = zipped({"b/log.csv": TEXT.replace(",3.", ",3.0", 1), "__MACOSX/._log.csv": "x"})
    loaded = load_files({"lab.zip": zipped({"a.csv": TEXT, "cells.csv": sheet, "more.zip": inner})})

    assert {name: (cell["lot"], cell["cycle_count"]) for name, cell in loaded.cells.items()} == {
        "a": ("L1", 3),
        "b": (None, 3),
    }
    assert loaded.files["lab.zip"]["status"] == loaded.files["lab.zip/more.zip/b/log.csv"]["status"] == "loaded"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"../a.csv": TEXT}), "leads out of it"),
        (zipped({"/a.csv": TEXT}), "leads out of it"),
        (zipped({"b.zip": zipped({"c.zip": zipped({"a.csv": TEXT})})}), "nests archives"),
        (zipped({"a.csv": "0" * 2_000_000}), "for its size"),
        (zipped({f"{number}.csv": "" for number in range(11)}), "limit of 10 files"),
        (zipped({"a.csv": TEXT})[:-30], "still being written"),
        (zipped({"a.csv": TEXT})[:200] + b"?" + zipped({"a.csv": TEXT})[201:], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_refused(load_files, monkeypatch, content, cause):
    monkeypatch.setattr(limits, "SMALL_ARCHIVE_BYTES", limits.MIB)
    monkeypatch.setattr(limits, "ARCHIVE_MEMBERS", 10)

    assert cause in load_files({"lab.zip": content}).refusal


ODS_ROW = (
    '<table:table><table:table-row table:number-rows-repeated="1000000">'
    '<table:table-cell table:number-columns-repeated="1000" office:value-type="float"/></table:table-row></table:table>'
)


@pytest.mark.parametrize(
    "members",
    [
        {"content.xml": ODS_ROW},
        {"xl/worksheets/sheet1.xml": " " * 9_000_000 + "<row><c r='XFD99999'><v>1</v></c></row>"},
        {"xl/worksheets/sheet1.xml": '<row r="1000000">' + "<c><v>1</v></c>" * 100 + "</row>"},
        {f"xl/sheet{number}.xml": '<row><c r="D1000000"><v>1</v></c></row>' for number in range(9)},
    ],
    ids=["repeats", "padded", "cells without places", "many sheets"],
)
def test_a_small_workbook_that_spans_a_huge_range_is_refused(load_files, members):
    assert "past the limit" in load_files({"book.xlsx": zipped(members)}).refusal
