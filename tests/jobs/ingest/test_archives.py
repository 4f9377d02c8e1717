"""An archive reads as the folder that it holds, and packing logs takes them from no cell."""

import io
import zipfile

import numpy as np
import pandas as pd
import pytest

import fadecast
from fadecast.schemas.tables.ingest import CELLS, FILES
from tests.cycler import write, zipped
from tests.jobs.ingest.lab import IngestHome


def table(first_ah, first=1, count=5):
    cycles = np.arange(first, first + count)
    return pd.DataFrame({"cycle": cycles, "discharge_capacity_ah": first_ah - cycles / 100}).to_csv(index=False)


def cycle_counts(loaded):
    return {name: cell["cycle_count"] for name, cell in loaded.cells.items()}


@pytest.mark.parametrize(
    "files",
    [
        {"A.csv": table(1), "B.csv": table(2), "C.csv": table(3)},
        {"A/1.csv": table(1), "A/2.csv": table(1, first=6), "B/1.csv": table(2)},
        {"A.csv": table(1), "cells.csv": "cell_id,lot\nA,L1\nB,L2\n", "loads.csv": "x"},
    ],
    ids=["a file each", "a folder each", "with a cell sheet"],
)
@pytest.mark.parametrize("top", ["", "logs/", "Müller 2024/"])
def test_an_archive_that_is_named_reads_as_its_folder(tmp_path, files, top):
    members = {top + name: text for name, text in files.items()} | {f"__MACOSX/{top}._A.csv": "x"}
    write(tmp_path, {"export.zip": zipped(members)})

    packed, unpacked = fadecast.read(tmp_path / "export.zip"), fadecast.read(write(tmp_path / "folder", files))

    pd.testing.assert_frame_equal(packed.cells, unpacked.cells)


@pytest.mark.parametrize("member", ["log.csv", "part1.csv", "{cell}_8_17_10.csv", "Arbin output.csv", "{cell}/x.csv"])
def test_one_archive_for_each_cell(load_files, member):
    files = {f"{cell}.zip": zipped({member.format(cell=cell): table(ah)}) for cell, ah in (("A7", 1), ("B2", 2))}

    assert cycle_counts(load_files(files)) == {"A7": 5, "B2": 5}


def test_one_archive_for_each_month_holds_parts_of_the_same_cells(load_files):
    months = {"january.zip": 1, "2024-02.zip": 6}
    files = {name: zipped({"A.csv": table(1, first), "B.csv": table(2, first)}) for name, first in months.items()}

    assert cycle_counts(load_files(files)) == {"A": 10, "B": 10}


@pytest.mark.parametrize(("cell", "encoding"), [("Zelle Ü1", "cp850"), ("电池A", "gbk"), ("Zelle Ü1", "utf-8")])
def test_names_as_windows_and_macos_write_them(load_files, cell, encoding):
    raw_name = f"{cell}\\part1.csv".encode(encoding)
    archive = zipped({"x" * len(raw_name): table(1)}).replace(b"x" * len(raw_name), raw_name)

    assert cycle_counts(load_files({"export.zip": archive})) == {cell: 5}


def with_corrupt_member(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in (members | {"bad.csv": "unmistakable"}).items():
            archive.writestr(name, content)
    return stream.getvalue().replace(b"unmistakable", b"UNMISTAKABLE")


@pytest.mark.parametrize(
    "archive",
    [
        with_corrupt_member({"A.csv": table(1)}),
        zipped({"bad.zip": zipped({"B.csv": table(2)})[:-30], "A.csv": table(1)}),
        zipped({"../bad.csv": table(2), "A.csv": table(1)}),
    ],
    ids=["corrupt", "inner archive cut short", "name leads out"],
)
def test_a_damaged_member_holds_back_only_itself(load_files, archive):
    loaded = load_files({"lab.zip": archive})

    assert cycle_counts(loaded) == {"A": 5}
    assert ["bad" in path for path, row in loaded.files.items() if row["status"] == "refused"] == [True]


@pytest.mark.parametrize("keeps_originals", [False, True])
@pytest.mark.parametrize("packed_as", ["2023 logs/{cell}.csv", "{cell}-first.csv", "{cell}/1.csv"])
def test_packing_old_logs_leaves_them_with_their_cells(tmp_path, packed_as, keeps_originals):
    lab, old = IngestHome(tmp_path), {"A": table(1), "B": table(2)}
    lab.night({f"{cell}/1.csv": text for cell, text in old.items()} | {"A/2.csv": table(1, first=6)})
    for cell in () if keeps_originals else old:
        (lab.inbox / cell / "1.csv").unlink()

    lab.night({"stash.zip": zipped({packed_as.format(cell=cell): text for cell, text in old.items()})})
    lab.night({}, INGEST__TIMEZONE="Europe/Berlin")  # Everything is read again.

    assert (lab.column(CELLS, "cell_id"), lab.column(CELLS, "cycle_count")) == (["A", "B"], [10, 5])
    assert "refused" not in lab.column(FILES, "status")


def with_corrupt_lzma():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("B.csv", table(2, count=50))
    return stream.getvalue()[:50] + b"\xff" * 20 + stream.getvalue()[70:]


@pytest.mark.parametrize(
    "archive",
    [zipped({"é.csv": table(2)}).replace("é".encode(), b"\xe9\xe9"), with_corrupt_lzma()],
    ids=["a name that is no UTF-8", "corrupt LZMA"],
)
def test_a_damaged_archive_stops_no_other_file(load_files, archive):
    loaded = load_files({"bad.zip": archive, "A.csv": table(1)})

    assert cycle_counts(loaded) == {"A": 5}
    assert [path[:7] for path, row in loaded.files.items() if row["status"] == "refused"] == ["bad.zip"]


@pytest.mark.parametrize(
    "cells", [("Novonix_1", "Novonix_2"), ("Mars 1", "Separator"), ("2001", "2002"), ("Lot1", "Lot2")]
)
def test_archives_whose_files_name_no_cell_are_never_merged(load_files, cells):
    files = {f"{cell}.zip": zipped({"data.csv": table(ah)}) for ah, cell in enumerate(cells, start=1)}

    assert cycle_counts(load_files(files)) == dict.fromkeys(cells, 5)


def test_archives_of_each_year_in_a_cells_folder_are_that_cells(load_files):
    files = {f"A/{year}.zip": zipped({"data.csv": table(1, first)}) for year, first in ((2024, 1), (2025, 6))}

    assert cycle_counts(load_files(files)) == {"A": 10}


def test_an_archive_that_leaves_the_inbox_moves_no_other_to_a_new_cell(tmp_path):
    lab = IngestHome(tmp_path)
    lab.night({f"A{number}.zip": zipped({"Channel_1.csv": table(number)}) for number in (1, 2)})
    (lab.inbox / "A1.zip").unlink()

    assert lab.night({"B.csv": table(3)}) == ["B.csv"]
    assert lab.column(CELLS, "cell_id") == ["A1", "A2", "B"]


def test_a_forgotten_member_stays_out_until_its_own_bytes_change(tmp_path):
    lab, members = IngestHome(tmp_path), {"A.csv": table(1), "B.csv": table(2)}
    lab.night({"lab.zip": zipped(members)})
    lab.forget(["lab.zip/A.csv"])

    lab.night({"lab.zip": zipped(members | {"C.csv": table(3)})})
    assert lab.column(CELLS, "cell_id") == ["B", "C"]

    lab.night({"lab.zip": zipped(members | {"A.csv": table(4)})})
    assert lab.column(CELLS, "cell_id") == ["A", "B", "C"]
