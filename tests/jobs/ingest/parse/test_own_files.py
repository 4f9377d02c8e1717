"""The cyclers' own files, archives, and workbooks that span too much."""

import io
import struct
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.io

from fadecast.jobs.ingest import limits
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
    monkeypatch.setattr(limits, "MAX_ARCHIVE_MEMBERS", 10)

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


@pytest.mark.parametrize("lost_bytes", [1000, 4096 * 8, 4096 * 60])
def test_an_arbin_database_that_is_cut_short_is_refused(load_files, real_data, lost_bytes):
    content = (real_data / "vendors/arbin/arbin_example.res").read_bytes()

    assert "still being written" in load_files({"a.res": content[:-lost_bytes]}).refusal


def mpr(columns):
    """A BioLogic file with these columns, by their ids."""
    records = np.rec.fromarrays(list(columns.values()))
    opening = struct.pack(f"<IB{len(columns)}H", len(records), len(columns), *columns)
    modules = {b"VMP Set   ": b"", b"VMP data  ": opening.ljust(405, b"\0") + records.tobytes()}
    header = b"BIO-LOGIC MODULAR FILE\x1a".ljust(48) + b"\0" * 4
    return header + b"".join(
        b"MODULE" + struct.pack("<10s25sII8s", name, name, len(data), 2, b"05/14/24") + data
        for name, data in modules.items()
    )


TIME_S, EWE_V, CURRENT_MA, ECE_V = 4, 6, 8, 9
SAMPLES = {
    TIME_S: LOG.time.astype("<f8"),
    EWE_V: LOG.voltage.astype("<f4"),
    CURRENT_MA: (1000 * LOG.current).astype("<f4"),
}
NEW = np.ones(len(LOG), "<f4")


@pytest.mark.parametrize(
    "columns",
    [
        SAMPLES | {9001: NEW},
        {TIME_S: LOG.time, 9001: NEW.astype("<f8"), **SAMPLES},
        {TIME_S: 0, 9001: NEW, **SAMPLES, 9002: NEW},
    ],
    ids=["last", "wide", "two"],
)
def test_a_biologic_file_with_a_newer_column(load_files, columns):
    assert load_files({"a.mpr": mpr(columns)}).full_ah == TRUTH


def test_three_electrodes_give_the_voltage_between_two(load_files):
    anode_v = 0.3 - 0.2 * (LOG.voltage - 3)
    binary = mpr(SAMPLES | {EWE_V: (LOG.voltage + anode_v).astype("<f4"), ECE_V: anode_v.astype("<f4")})
    text = pd.DataFrame({"time/s": LOG.time, "<Ewe>/V": LOG.voltage + anode_v, "<Ece>/V": anode_v, "I/A": LOG.current})
    energies = pytest.approx(load_files({"a.csv": TEXT}).column("discharge_energy_wh"), rel=1e-4)

    assert load_files({"a.mpr": binary}).column("discharge_energy_wh") == energies
    assert load_files({"a.mpt": text}).column("discharge_energy_wh") == energies


@pytest.mark.parametrize("mark", [".", ","])
def test_gamry_cycle_life_table(load_files, mark):
    rows = "".join(
        f"\t{2 * cycle + is_discharge}\t{cycle * 7200}\t{is_discharge}\t{cycle + 1}\t{coulombs:.5E}\t3600\t3.5\t3.0"
        f"\t{coulombs * 3.7 * (1 - 2 * is_discharge):.5E}\t25.1\t25.3\t..........a\n"
        for cycle in range(3)
        for is_discharge, coulombs in enumerate([7272 - 72 * cycle, 7200 - 72 * cycle])
    )
    text = (
        "EXPLAIN\nTAG\tPWR800_CYCLICCHARGEDISCHARGE\nCYCLES\tIQUANT\t3\tCycles\nCAPACITYCURVE\tTABLE\n"
        "\tPt\tTime\tType\tCycle\tCharge\tDuration\tVstart\tVend\tEnergy\tTstart\tTend\tOver\n"
        f"\t#\ts\t#\t#\tC\ts\tV\tV\tJ\tdeg C\tdeg C\tbits\n{rows.replace('.', mark)}STOPREASON\tLABEL\tCycle Limit\n"
    )
    loaded = load_files({"life.DTA": text})

    assert loaded.full_ah == TRUTH
    assert loaded.column("charge_capacity_ah") == pytest.approx([2.02, 2.0, 1.98])
    assert loaded.column("discharge_energy_wh")[0] == pytest.approx(7.4)
