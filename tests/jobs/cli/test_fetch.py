import contextlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest

from fadecast.infra.storage import Location
from fadecast.jobs.datasets.severson import CELLS
from tests.cycler import load


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@contextlib.contextmanager
def serving(folder):
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_the_public_cells_arrive_whole_and_credited_and_never_overwrite(fadecast, settings, real_data):
    folder = settings.home / "inbox" / "severson2019"
    with serving(real_data / "upstream") as source:
        code, _, said = fadecast("fetch", "severson", "--source", source)
        read = load(folder, settings).tables()
        (folder / "cells.csv").write_text("mine")
        again = fadecast("fetch", "severson", "--source", source)

    published = pd.read_csv(real_data / "cycles/severson2019/cycles.csv.gz").sort_values(["cell_id", "cycle"])
    assert (code, "Severson et al." in said, "has no discharge curves" in said) == (0, True, True)
    for column in ("cell_id", "cycle", "discharge_capacity_ah"):
        assert read.cycles[column].to_pylist() == published[column].tolist()
    assert read.files["status"].to_pylist() == ["ignored", "loaded", "loaded"]
    assert (again[0], (folder / "cells.csv").read_text()) == (2, "mine")


def test_the_discharge_curves_arrive_too_unless_they_have_changed(fadecast, settings, real_data, tmp_path):
    mirror = shutil.copytree(real_data / "upstream", tmp_path / "mirror")
    published = pd.read_csv(real_data / "cycles/severson2019/qv_cycles_2_to_100_100pt.csv.gz", index_col=[0, 1])
    for cell in CELLS:
        kept_rows = published.loc[cell.cell_id].T.to_csv(header=False, index=False).splitlines(keepends=True)
        (Location(mirror) / cell.curves_path).write_bytes("".join("0\n" * 9 + row for row in kept_rows).encode())
    with serving(mirror) as source:
        assert fadecast("fetch", "severson", "--source", source, "--out", tmp_path / "logs")[0] == 0
        (mirror / CELLS[5].curves_path).write_bytes((mirror / CELLS[6].curves_path).read_bytes())
        code, _, said = fadecast("fetch", "severson", "--source", source, "--out", tmp_path / "changed")

    curves = load(tmp_path / "logs", settings).tables().discharge_curves.to_pandas()
    last_points = curves.set_index(["cell_id", "cycle"]).capacity_ah.str[-1]
    assert len(curves) == 123 * 99
    assert last_points.to_numpy() == pytest.approx(published.iloc[:, -1][last_points.index].to_numpy())
    assert (code, "do not match their checksum" in said, (tmp_path / "changed").exists()) == (1, True, False)


@pytest.mark.parametrize(("cells", "cause"), [(CELLS, "do not match their checksum"), (CELLS[:3], "HTTP 404")])
def test_changed_or_missing_files_leave_nothing_behind(fadecast, home, tmp_path, cells, cause):
    for cell in cells:
        (Location(tmp_path / "mirror") / cell.capacities_path).write_bytes(b"2,1.1\n")
    with serving(tmp_path / "mirror") as source:
        code, _, said = fadecast("fetch", "severson", "--source", source)

    assert (code, home.exists()) == (1, False)
    assert cause in said
