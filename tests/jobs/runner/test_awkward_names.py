import duckdb
import pandas as pd

from tests import cycler
from tests.small_fleet import SETTINGS

IDS = ['O\'Brien "x"', "<img src=x onerror=alert(1)>", "../../etc/passwd", "=1+1", "007", "7", "电池 é", "a'); --"]
FOLDERS = ["<b>'[1]*\" é", "=SUM(A1)", "0012"]


def test_ids_and_file_names_stay_text_from_the_inbox_to_the_published_tables(spark, fadecast, home, tmp_path):
    rows = [(cell, cycle, 1 - cycle / 1000) for cell in IDS for cycle in (1, 2)]
    files = {"a & b's %20 {1}.csv": pd.DataFrame(rows, columns=["cell_id", "cycle", "discharge_capacity_ah"])}
    for seed, folder in enumerate(FOLDERS):
        files[f"{folder}/x..{folder}.csv"] = cycler.bdf(cycler.run(cycler.fading(2), seed=seed))
    inbox = cycler.write(tmp_path / "in [box]", files)
    cycler.write(home, {"fadecast.toml": SETTINGS})

    assert fadecast("run", inbox)[0] == 0
    with duckdb.connect(home / "fadecast.duckdb", read_only=True) as published:
        cells = published.execute("select cell_id from cell_status where origin_cycle = 2").fetchall()
        paths = published.execute("select path from files where status = 'loaded'").fetchall()
    assert sorted(cell for (cell,) in cells) == sorted(IDS + FOLDERS)
    assert sorted(path for (path,) in paths) == sorted(files)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "in [box]"]
    assert IDS[1] not in (home / "report.html").read_text()
