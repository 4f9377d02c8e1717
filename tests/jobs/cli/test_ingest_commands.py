import os
import subprocess
import sys

from tests.cycler import bdf, fading, maccor, run, write

LOG = run(fading(3))


def test_load_on_spark_and_then_forget(spark, fadecast, tmp_path):
    spiked = bdf(LOG.assign(voltage=LOG.voltage.mask(LOG.index == 40, 65535)))
    inbox = write(tmp_path / "inbox", {"a/1.csv": spiked[:150], "a/2.csv": maccor(LOG)[100:], "b.csv": bdf(LOG)})
    sql = "select cell_id, round(sum(discharge_capacity_ah), 2) from cycles group by all order by all"

    assert fadecast("load", inbox)[0] == 0
    assert fadecast("query", sql, "--format", "csv")[1].splitlines()[1:] == ["a,5.94", "b,5.94"]
    quarantined = fadecast("query", "select line, raw_text from quarantine", "--format", "csv")[1]
    assert quarantined.splitlines()[1] == f'42,"{spiked.to_csv(index=False).splitlines()[41]}"'

    assert fadecast("forget", "--cell", "b")[0] == 0
    assert fadecast("query", sql, "--format", "csv")[1].splitlines()[1:] == ["a,5.94"]


def test_a_missing_inbox_is_wrong_usage(fadecast, tmp_path):
    code, _, errors = fadecast(
        "job", "ingest", "--run-id", "r", "--date", "2026-01-15", "--inbox", tmp_path / "nowhere"
    )

    assert (code, errors.count("\n"), "nowhere" in errors) == (2, 1, True)


def test_forget_needs_a_name_and_a_lake(fadecast):
    assert "--file PATH or --cell ID" in fadecast("forget")[2]
    assert "There is no lake" in fadecast("forget", "--cell", "a")[2]


def test_inspect_shows_what_was_detected_and_repaired(fadecast, home, tmp_path):
    write(tmp_path, {"ageing.012": maccor(LOG)})

    code, shown, _ = fadecast("inspect", tmp_path / "ageing.012", "--rows", 2)

    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert (code, lines[0]) == (0, "Format: Maccor")
    assert {"Amps current_ampere", "Cycles: 3 of 1 cell(s)"} <= set(lines)
    assert "taken from the state column" in shown
    assert lines[-1].startswith("ageing 2 regular 1.98 1.98")
    assert not home.exists()


def test_inspect_uses_the_cell_sheet_beside_the_log(fadecast, tmp_path):
    bare = bdf(LOG).iloc[:, :3].set_axis(["time", "voltage", "current"], axis=1)
    write(tmp_path, {"a/log.csv": bare})

    code, _, errors = fadecast("inspect", tmp_path / "a/log.csv")
    assert (code, "would not be loaded. No unit is given" in errors) == (1, True)

    write(tmp_path, {"cells.csv": "cell_id,nominal_capacity_ah\na,2\n"})
    assert "Cycles: 3 of 1" in fadecast("inspect", tmp_path / "a/log.csv")[1]
    assert fadecast("inspect", tmp_path / "cells.csv")[1].split()[-2:] == ["a", "2"]


def test_an_ascii_locale_shows_any_script(tmp_path, home):
    (tmp_path / "cells.csv").write_bytes("cell_id,lot\nZé,电池\n".encode())
    command = [sys.executable, "-m", "fadecast.jobs.cli.main", "inspect", tmp_path / "cells.csv", "--home", home]
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    assert "电池" in subprocess.run(command, env=ascii_locale, capture_output=True, check=True).stdout.decode()
