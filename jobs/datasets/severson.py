"""Downloads the public cells of Severson et al. from two pinned commits, and converts them to per-cycle tables."""

import csv
import gzip
import hashlib
import io
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import requests

from fadecast.schemas.errors import FadecastError

CAPACITIES_REPOSITORY = "VNemani14/UQ_ML_Tutorial"
CAPACITIES_COMMIT = "85a0ae4b19700bcf96194c3f469c6532ba8fbc4a"
CAPACITIES_URL = f"https://raw.githubusercontent.com/{CAPACITIES_REPOSITORY}/{CAPACITIES_COMMIT}"
# The hash of the files' SHA-256 digests, joined in the order of CELLS.
CAPACITIES_SHA256 = "84a4829666415d8625f7a07b3922f710b93aae56e6a67739316dfc617652f18a"

CURVES_REPOSITORY = "petermattia/revisit-severson-et-al"
CURVES_COMMIT = "3a77c7d513126e921896315038d0f8f2645e440d"
CURVES_URL = f"https://raw.githubusercontent.com/{CURVES_REPOSITORY}/{CURVES_COMMIT}"
# A cell's file has a column for each of these cycles, and a row for each of these voltages.
CURVE_CYCLES = range(2, 101)
CURVE_VOLTAGES = np.linspace(3.5, 2.0, 1000)
EVERY_TENTH_ROW = slice(9, None, 10)
# The hash of the values in those rows, as little-endian float32 with shape [cells, cycles, voltages].
CURVES_SHA256 = "6597cf2b61bf3828d017f9280425d2cdf180ffd1863df04dd156aaac1b1bdc2b"

# The columns of `cells.csv` that are the same for every cell.
SHARED_CELL_VALUES = {"chemistry": "LFP", "nominal_capacity_ah": "1.1", "temperature_c": "30"}
CELLS_PER_PROGRESS_MESSAGE = 25
TIMEOUT_S = 60
CREDIT = f"""\
123 LFP cells from MIT, Stanford and Toyota: Severson et al., Nature Energy 4, 383 (2019).
The data is reported to be licensed CC BY 4.0; confirm that at data.matr.io before you pass it on.
The capacities come from github.com/{CAPACITIES_REPOSITORY} (Apache-2.0) at commit {CAPACITIES_COMMIT}.
The discharge curves come from github.com/{CURVES_REPOSITORY} (MIT) at commit {CURVES_COMMIT}.
"""


class PublicCell(NamedTuple):
    """One cell of the data set, and where its two files lie in their repositories."""

    cell_id: str
    split: str
    """The paper's training set, or one of its two test sets."""
    capacities_path: str
    curves_path: str


def _cells_of_split(folder: str, split: str, paper_numbers: Iterable[int]) -> list[PublicCell]:
    """Return the cells of the paper's training set, or of one of its two test sets.

    Args:
        folder: The folder that holds their files, in both repositories.
        split: The name of that set, for the column `published_split`.
        paper_numbers: The cells' numbers within the set, as the paper and the files of curves count them.
    """
    return [
        PublicCell(
            cell_id=f"severson_{folder}_{paper_number:02d}",
            split=split,
            capacities_path=f"Case_study_1/Dataset/discharge_capacity/{folder}/cell{file_number}.csv",
            curves_path=f"data/{folder}/cell{paper_number}.csv",
        )
        for file_number, paper_number in enumerate(paper_numbers, start=1)
    ]


CELLS = [
    *_cells_of_split("train", "train", range(1, 42)),
    # The capacities leave out the paper's 22nd primary test cell, and their files are numbered without a gap.
    *_cells_of_split("test1", "primary_test", (number for number in range(1, 44) if number != 22)),
    *_cells_of_split("test2", "secondary_test", range(1, 41)),
]


def fetch_capacities(base_url: str, report_progress: Callable[[str], None]) -> dict[str, bytes]:
    """Download the capacities, and return by name the inbox files `cycles.csv.gz`, `cells.csv` and `CREDIT.md`.

    Raises:
        FadecastError: If a download fails, or the files do not match their checksum.
    """
    contents = _download_all(base_url, [cell.capacities_path for cell in CELLS], "capacities", report_progress)
    digests = b"".join(hashlib.sha256(content).digest() for content in contents)
    if hashlib.sha256(digests).hexdigest() != CAPACITIES_SHA256:
        raise FadecastError(
            f"The files at {base_url} do not match their checksum. Try again, or name another --source."
        )
    cycles = (
        [cell.cell_id, *row[:2]]
        for cell, content in zip(CELLS, contents, strict=True)
        for row in csv.reader(content.decode().splitlines())
    )
    cells = ([cell.cell_id, *SHARED_CELL_VALUES.values(), cell.split] for cell in CELLS)
    cell_columns = ["cell_id", *SHARED_CELL_VALUES, "published_split"]
    return {
        "CREDIT.md": f"# Source\n\n{CREDIT}".encode(),
        "cells.csv": _to_csv(cell_columns, cells),
        "cycles.csv.gz": gzip.compress(_to_csv(["cell_id", "cycle", "discharge_capacity_ah"], cycles), mtime=0),
    }


def has_curves(mirror_url: str) -> bool:
    """Return whether a mirror of the capacities also holds the discharge curves."""
    first_file_url = f"{mirror_url.rstrip('/')}/{CELLS[0].curves_path}"
    try:
        return requests.head(first_file_url, timeout=TIMEOUT_S, allow_redirects=True).ok
    except requests.RequestException as error:
        raise FadecastError(f"Cannot reach {mirror_url} ({type(error).__name__}). Check the connection.") from None


def fetch_curves(base_url: str, report_progress: Callable[[str], None]) -> dict[str, bytes]:
    """Download the discharge curves, and return by name the inbox file `curves.csv.gz`.

    Raises:
        FadecastError: If a download fails, or the curves do not match their checksum.
    """
    contents = _download_all(base_url, [cell.curves_path for cell in CELLS], "discharge curves", report_progress)
    mismatch = f"The curves at {base_url} do not match their checksum. Try again, or name another --source."
    try:
        curves = np.array([np.loadtxt(content.splitlines()[EVERY_TENTH_ROW], delimiter=",").T for content in contents])
    except ValueError:
        raise FadecastError(mismatch) from None
    if hashlib.sha256(curves.astype("<f4").tobytes()).hexdigest() != CURVES_SHA256:
        raise FadecastError(mismatch)
    header = ["cell_id", "cycle", *(f"q_ah_at_{voltage:.4f}v" for voltage in CURVE_VOLTAGES[EVERY_TENTH_ROW])]
    rows = (
        [cell.cell_id, str(cycle), *map(str, curve)]
        for cell, cell_curves in zip(CELLS, curves.tolist(), strict=True)
        for cycle, curve in zip(CURVE_CYCLES, cell_curves, strict=True)
    )
    return {"curves.csv.gz": gzip.compress(_to_csv(header, rows), compresslevel=6, mtime=0)}


def _download_all(
    base_url: str, paths: Sequence[str], description: str, report_progress: Callable[[str], None]
) -> list[bytes]:
    """Download one file for each cell, and return their contents. Progress messages call them `description`."""
    contents = []
    with requests.Session() as session:
        for index, path in enumerate(paths):
            if index % CELLS_PER_PROGRESS_MESSAGE == 0:
                report_progress(f"Downloading the {description} of cell {index + 1} of {len(paths)}.")
            contents.append(_download(session, f"{base_url.rstrip('/')}/{path}"))
    return contents


def _download(session: requests.Session, url: str) -> bytes:
    """Return the content at a URL, or raise `FadecastError` with the cause."""
    try:
        reply = session.get(url, timeout=TIMEOUT_S)
        reply.raise_for_status()
    except requests.RequestException as error:
        cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
        raise FadecastError(f"Cannot download {url} ({cause}). Check the connection, or name a --source.") from None
    return reply.content


def _to_csv(header: Sequence[str], rows: Iterable[Sequence[str]]) -> bytes:
    """Return the header and rows as the content of a CSV file."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue().encode()
