"""Faults come together in real files, so they are drawn together here."""

import gzip
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fadecast.jobs.ingest.reading.read_file import INTERNAL_ERROR
from tests import cycler
from tests.cycler import LoadedInbox, fading, run

STYLES = {
    "arbin": cycler.arbin,
    "maccor": cycler.maccor,
    "neware": cycler.neware,
    "bdf": cycler.bdf,
    "plain": cycler.plain,
    "clocked": cycler.clocked,
    "day first": lambda log: cycler.clocked(log, "%d/%m/%Y %H:%M:%S"),
    "milliseconds": lambda log: cycler.bdf(log).assign(test_time_second=log.time * 1000),
}
FAULTS = ("reversed", "unsigned", "sentinel", "check-up", "unfinished", "sparse", "autumn", "copy", "cut line", "title")
SAVED = st.fixed_dictionaries(
    {
        "separator": st.sampled_from(",;\t|"),
        "comma": st.booleans(),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "latin-1", "gbk"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "upper": st.booleans(),
        "gzip": st.booleans(),
    }
)


def saved(table, how, faults):
    table = table.rename(columns=str.upper) if how["upper"] else table
    text = table.to_csv(index=False, sep=how["separator"], decimal="," if how["comma"] else ".")
    text = "Ageing at 25 °C\n\n" + text if "title" in faults else text
    text += text.splitlines()[-1][:4] if "cut line" in faults else ""
    content = text.replace("\n", how["newline"]).encode(how["encoding"])
    return gzip.compress(content) if how["gzip"] else content


def faulty_log(faults, style):
    cycles = fading(7, c4={"rate": 0.2} if "check-up" in faults else {})
    start = "2024-10-26 20:00" if "autumn" in faults else "2024-03-11 19:00"
    log = run(cycles, start, first_row_s=120 if "sparse" in faults else 1)
    if "unfinished" in faults:
        log = log[: log.index[(log.cycle == 7) & (log.state == "D")][14]]
    if "autumn" in faults and style not in ("bdf", "milliseconds"):
        log.loc[log.clock >= "2024-10-27 03:00", "clock"] -= pd.Timedelta(hours=1)
    if "sentinel" in faults:
        log.loc[[50, 200], "voltage"] = [65535, -9999]
    log["current"] = (
        log.current.abs() if "unsigned" in faults else -log.current if "reversed" in faults else log.current
    )
    return log, [cycle.capacity_ah for cycle in cycles[: 6 if "unfinished" in faults else 7]]


@settings(max_examples=60)
@given(
    style=st.sampled_from(sorted(STYLES)),
    faults=st.sets(st.sampled_from(FAULTS)),
    how=SAVED,
    cuts=st.sets(st.integers(2, 8), max_size=2),
    shared_rows=st.sampled_from([0, 1, 30]),
)
def test_any_mix_of_faults_gives_the_true_capacities(style, faults, how, cuts, shared_rows):
    log, truth = faulty_log(faults, style)
    table = STYLES[style](log)
    edges = [0, *(cut * 47 for cut in sorted(cuts)), len(log)]
    parts = [table[max(0, start - shared_rows) : stop] for start, stop in pairwise(edges)]
    files = {f"cell/part{9 - place}.csv": saved(part, how, faults) for place, part in enumerate(parts)}
    files |= {"cell/part9 - Copy.csv": files["cell/part9.csv"]} if "copy" in faults else {}
    with tempfile.TemporaryDirectory() as scratch:
        loaded = LoadedInbox(Path(scratch), files)

    assert loaded.full_ah == pytest.approx(truth, rel=0.003)
    assert loaded.column("kind").count("reference") == ("check-up" in faults)
    assert loaded.column("kind").count("partial") == ("unfinished" in faults)
    assert sum(row["rows_loaded"] for row in loaded.files.values()) == len(log) - 2 * ("sentinel" in faults)


def sound_files():
    log = run(fading(2), interval_s=400)
    table = pd.DataFrame({"cell_id": list("aabb"), "cycle": [1, 2, 1, 2], "discharge_capacity_ah": 1.1, "x": 0.5})
    with tempfile.TemporaryDirectory() as scratch:
        cycler.arbin(log).to_excel(Path(scratch, "book.xlsx"), index=False)
        workbook = Path(scratch, "book.xlsx").read_bytes()
    texts = {f"{name}.csv": style(log).to_csv(index=False).encode() for name, style in STYLES.items()}
    return texts | {
        "table.csv": table.to_csv(index=False).encode(),
        "cells.csv": b"cell_id,nominal_capacity_ah,state,channel,from\na,1.1,paused,ch1,2024-05-14\nb,2,,,\n",
        "log.csv.gz": gzip.compress(texts["bdf.csv"], mtime=0),
        "log.parquet": cycler.bdf(log).to_parquet(),
        "book.xlsx": workbook,
    }


SOUND = sound_files()
SCRAPS = st.one_of(
    st.binary(max_size=4), st.sampled_from([b'"', b"\n", b",", b"-", b"e308", b"9" * 25, b"nan", b"inf"])
)


@settings(max_examples=150)
@given(
    name=st.sampled_from(sorted(SOUND)),
    edits=st.lists(st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 7, 10**6]), SCRAPS), min_size=1, max_size=6),
)
def test_mangled_bytes_are_refused_or_quarantined(name, edits):
    content = SOUND[name]
    for share, removed, scrap in edits:
        place = int(share * len(content))
        content = content[:place] + scrap + content[place + removed :]
    with tempfile.TemporaryDirectory() as scratch:
        loaded = LoadedInbox(Path(scratch), {name: content})

    row = loaded.files[name]
    assert row["status"] == "loaded" or not row["reason"].startswith(INTERNAL_ERROR), row["reason"]
    assert "cell_failed" not in loaded.findings, loaded.findings["cell_failed"]["detail"]
    assert np.all(np.array(loaded.column("discharge_capacity_ah"), float) >= 0)
