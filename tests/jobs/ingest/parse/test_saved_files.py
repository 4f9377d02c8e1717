import gzip
import io
import re
from datetime import timedelta

import pandas as pd
import pytest

from fadecast.jobs.ingest import limits
from tests import cycler

CYCLES = cycler.fading(3)
TRUTH = pytest.approx([cycle.capacity_ah for cycle in CYCLES], rel=0.002)
LOG = cycler.run(CYCLES)
PLAIN = cycler.plain(LOG)
TEXT = PLAIN.to_csv(index=False)
HEADER, *LINES = TEXT.splitlines()


def joined(*lines):
    return "\n".join(lines) + "\n"


def workbook(**sheets):
    stream = io.BytesIO()
    with pd.ExcelWriter(stream) as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False, startrow=2)
    return stream.getvalue()


SAVED = {
    "semicolons and decimal commas": PLAIN.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": PLAIN.to_csv(index=False, decimal=","),
    "spaces": PLAIN.to_csv(index=False, sep=" ").replace('"', ""),
    "a space after each comma": TEXT.replace(",", ", "),
    "UTF-16": TEXT.encode("utf-16"),
    "UTF-16 without a mark": TEXT.encode("utf-16-be"),
    "Latin-1": PLAIN.assign(**{"Température (°C)": 25}).to_csv(index=False).encode("latin-1"),
    "GBK": joined("总时间(s),电流(A),电压(V)", *LINES).encode("gbk"),
    "old Mac line ends": TEXT.replace("\n", "\r"),
    "no final line end": TEXT.rstrip(),
    "NULs after a power cut": TEXT + "\0" * 500,
    "titles and blank rows": joined(
        "Time, voltage and current of bench 4", ",,", HEADER, *LINES[:9], ",,", " ", *LINES[9:]
    ),
    "a row of units": joined("time,current,voltage", "s,A,V", *LINES),
    "units after a slash": joined("t/s,I/A,U/V", *LINES),
    "units as words": joined("ELAPSED_TIME_SECONDS,current_amps,cellVoltageV", *LINES),
    "full-width brackets": joined("Time\uff08s\uff09,Current\uff08A\uff09,Voltage\uff08V\uff09", *LINES),
    "other units": joined("Time [h],Current [µA],Voltage [mV]")
    + (PLAIN * [1 / 3600, 1e6, 1e3]).to_csv(index=False, header=False),
    "whole lines in quotes": joined(*(f'"{line}"' for line in (HEADER, *LINES))),
    "a separator after some rows": joined(HEADER, *(line + "," * (n % 2) for n, line in enumerate(LINES))),
    "thousands points": joined(
        HEADER.replace(",", ";"), *(f"{t:,.1f};{i};{v}".translate({44: ".", 46: ","}) for t, i, v in PLAIN.to_numpy())
    ),
    "a typographic minus": TEXT.replace("-", "\u2212"),
    "an accountant's minus": re.sub(r"-([\d.]+)", r"(\1)", TEXT),
    "units in the cells": joined(
        "time,current,voltage", *(f"{t} s,{i * 1000} mA,{v} V" for t, i, v in PLAIN.to_numpy())
    ),
    "newest row first": joined(HEADER, *LINES[::-1]),
    "gzip": gzip.compress(TEXT.encode()),
    "Parquet": PLAIN.to_parquet(),
    "a later sheet of a workbook": workbook(Notes=pd.DataFrame({"operator": ["Ana"]}), Data=PLAIN),
    "two sheets of a workbook": workbook(Part1=PLAIN[:50], Part2=PLAIN[50:]),
}


@pytest.mark.parametrize("manner", SAVED)
def test_a_log_reads_the_same_however_it_is_saved(load_files, manner):
    loaded = load_files({"log.dat": SAVED[manner]})

    assert loaded.full_ah == TRUTH
    assert (loaded.files["log.dat"]["rows_loaded"], loaded.files["log.dat"]["rows_quarantined"]) == (len(LOG), 0)


def test_a_workbook_may_hold_its_durations_as_times(load_files):
    from openpyxl import Workbook

    slow = cycler.plain(cycler.run(cycler.fading(3), interval_s=900, amps=0.2))
    book, stream = Workbook(), io.BytesIO()
    for row in (["Total Time", *slow.columns[1:]], *([timedelta(seconds=t), i, v] for t, i, v in slow.to_numpy())):
        book.active.append(row)
    book.save(stream)

    assert load_files({"log.xlsx": stream.getvalue()}).full_ah == TRUTH


@pytest.mark.parametrize(
    "name", ["~$log.xlsx", ".DS_Store", "a/.~lock.log.csv#", "Thumbs.db", "log.csv.part", "notes.txt"]
)
def test_clutter_is_ignored(load_files, name):
    assert load_files({name: "Ana has this open\n"}).files[name]["status"] == "ignored"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (HEADER + "\n", "no data rows"),
        (joined(*LINES), "no header"),
        ("opened,closed\n08:10,08:12\n", "no battery log"),
        ("Cycle,1,2,3\nCell A (Ah),3.0,2.9,2.8\n", "Transpose it"),
        ("Lap,Capacity (Ah)\n1,3.0\n2,2.9\n", '"Lap" = "Cycle"'),
        (PLAIN.drop(columns="Current (A)"), "no current column"),
        (TEXT.replace("(A)", "(mA/cm2)"), "no current column"),
        (joined(HEADER, *(line.replace(".", ",") for line in LINES)), "wrong_number_of_fields"),
        (gzip.compress(TEXT.encode())[:-200], "still being written"),
        (workbook(Data=PLAIN)[:-200], "still being written"),
        (b"BIO-LOGIC MODULAR FILE\x1a" + bytes(range(256)), "BioLogic file is damaged"),
        (bytes(range(256)) * 20, "binary file"),
        ("a note\n" * (limits.MAX_LINES_ABOVE_HEADER + 1) + TEXT, "limit of 1,000 lines"),
        ("Cycle,Efficiency (%)\n1,99\n", "no discharge capacity column"),
        (b"NEWARE" + bytes(range(256)), "Neware file is damaged"),
        (joined(HEADER, "1" * (limits.MAX_LINE_BYTES + 1)), "line longer than the limit"),
        (joined(HEADER + ",x" * limits.MAX_COLUMNS, *LINES), "the limit is 5000"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_refusal_names_its_cause(load_files, content, cause):
    loaded = load_files({"log.csv": content})

    assert cause in loaded.refusal
    assert loaded.cycles == []


def test_size_limits_hold_packed_and_unpacked(load_files, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", len(TEXT) - 1)
    files = load_files({"a.csv": TEXT, "b.csv.gz": gzip.compress(TEXT.encode())}).files

    assert files["a.csv"]["reason"].startswith("It holds more than the limit")
    assert files["b.csv.gz"]["reason"].startswith("It unpacks to more than the limit")


def test_a_file_that_takes_its_cell_past_the_row_limit_is_refused_alone(load_files, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS_PER_CELL", len(LOG) - 1)
    loaded = load_files({"a/1.csv": PLAIN[:100], "a/2.csv": PLAIN[100:]})

    assert "past the limit" in loaded.refusal
    assert loaded.files["a/1.csv"]["rows_loaded"] == 100
