import contextlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest

from fadecast.infra.storage import Location
from fadecast.jobs.ingest.folder import read_folder
from fadecast.jobs.ingest.readers.severson import CELLS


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
        read = read_folder(Location(folder), settings)
        (folder / "cells.csv").write_text("mine")
        again = fadecast("fetch", "severson", "--source", source)

    published = pd.read_csv(real_data / "cycles/severson2019/cycles.csv.gz").sort_values(["cell_id", "cycle"])
    assert (code, "Severson et al." in said) == (0, True)
    for column in ("cell_id", "cycle", "discharge_capacity_ah"):
        assert read.cycles[column].to_pylist() == published[column].tolist()
    assert read.files["status"].to_pylist() == ["ignored", "loaded", "loaded"]
    assert (again[0], (folder / "cells.csv").read_text()) == (2, "mine")


@pytest.mark.parametrize(("cells", "cause"), [(CELLS, "do not match their checksum"), (CELLS[:3], "HTTP 404")])
def test_changed_or_missing_files_leave_nothing_behind(fadecast, home, tmp_path, cells, cause):
    for cell in cells:
        (Location(tmp_path / "mirror") / cell.path).write_bytes(b"2,1.1\n")
    with serving(tmp_path / "mirror") as source:
        code, _, said = fadecast("fetch", "severson", "--source", source)

    assert (code, home.exists()) == (1, False)
    assert cause in said
