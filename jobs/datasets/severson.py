"""The public cells of Severson et al., downloaded from two pinned commits and written as per-cycle tables."""

import csv
import gzip
import hashlib
import io
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import requests

from fadecast.schemas.errors import FadecastError

REPOSITORY, COMMIT = "VNemani14/UQ_ML_Tutorial", "85a0ae4b19700bcf96194c3f469c6532ba8fbc4a"
SOURCE = f"https://raw.githubusercontent.com/{REPOSITORY}/{COMMIT}"
# Of the files' own SHA-256 digests, end to end, in the order of CELLS.
SHA256 = "84a4829666415d8625f7a07b3922f710b93aae56e6a67739316dfc617652f18a"
CURVES_REPOSITORY, CURVES_COMMIT = "petermattia/revisit-severson-et-al", "3a77c7d513126e921896315038d0f8f2645e440d"
CURVES_SOURCE = f"https://raw.githubusercontent.com/{CURVES_REPOSITORY}/{CURVES_COMMIT}"
# A cell's file has a column for each of these cycles, and a row for each of these voltages. Every tenth row is kept.
CURVE_CYCLES, CURVE_VOLTAGES, KEPT_ROWS = range(2, 101), np.linspace(3.5, 2.0, 1000), slice(9, None, 10)
# Of the kept values, as little-endian float32 of [cells, cycles, voltages].
CURVES_SHA256 = "6597cf2b61bf3828d017f9280425d2cdf180ffd1863df04dd156aaac1b1bdc2b"
TIMEOUT_S = 60
CREDIT = f"""# Source

123 LFP cells from MIT, Stanford and Toyota: Severson et al., Nature Energy 4, 383 (2019).
The data is reported to be licensed CC BY 4.0; confirm that at data.matr.io before you pass it on.
The capacities come from github.com/{REPOSITORY} (Apache-2.0) at commit {COMMIT}.
The discharge curves come from github.com/{CURVES_REPOSITORY} (MIT) at commit {CURVES_COMMIT}.
"""


class PublicCell(NamedTuple):
    cell_id: str
    split: str
    path: str
    curves_path: str


def _cells(folder: str, split: str, numbers: Iterable[int]) -> list[PublicCell]:
    place = f"Case_study_1/Dataset/discharge_capacity/{folder}"
    return [
        PublicCell(f"severson_{folder}_{number:02d}", split, f"{place}/cell{n}.csv", f"data/{folder}/cell{number}.csv")
        for n, number in enumerate(numbers, 1)
    ]


CELLS = [
    *_cells("train", "train", range(1, 42)),
    # The capacities leave out the paper's 22nd primary test cell, and their files are numbered without a gap.
    *_cells("test1", "primary_test", (number for number in range(1, 44) if number != 22)),
    *_cells("test2", "secondary_test", range(1, 41)),
]


def fetch(source: str, say: Callable[[str], None]) -> dict[str, bytes]:
    """Returns the inbox's files of capacities by name. Raises unless the downloads match their checksum."""
    contents = _download_all(source, [cell.path for cell in CELLS], "capacities", say)
    if hashlib.sha256(b"".join(hashlib.sha256(content).digest() for content in contents)).hexdigest() != SHA256:
        raise FadecastError(f"The files at {source} do not match their checksum. Try again, or name another --source.")
    cycles = (
        [cell.cell_id, *row[:2]]
        for cell, content in zip(CELLS, contents, strict=True)
        for row in csv.reader(content.decode().splitlines())
    )
    cells = ([cell.cell_id, "LFP", "1.1", "30", cell.split] for cell in CELLS)
    return {
        "CREDIT.md": CREDIT.encode(),
        "cells.csv": _table(["cell_id", "chemistry", "nominal_capacity_ah", "temperature_c", "published_split"], cells),
        "cycles.csv.gz": gzip.compress(_table(["cell_id", "cycle", "discharge_capacity_ah"], cycles), mtime=0),
    }


def has_curves(mirror: str) -> bool:
    """Returns whether a mirror of the capacities also holds the discharge curves."""
    return requests.head(f"{mirror.rstrip('/')}/{CELLS[0].curves_path}", timeout=TIMEOUT_S, allow_redirects=True).ok


def fetch_curves(source: str, say: Callable[[str], None]) -> dict[str, bytes]:
    """Returns the inbox's file of discharge curves by name. Raises unless the downloads match their checksum."""
    contents = _download_all(source, [cell.curves_path for cell in CELLS], "discharge curves", say)
    mismatch = f"The curves at {source} do not match their checksum. Try again, or name another --source."
    try:
        curves = np.array([np.loadtxt(content.splitlines()[KEPT_ROWS], delimiter=",").T for content in contents])
    except ValueError:
        raise FadecastError(mismatch) from None
    if hashlib.sha256(curves.astype("<f4").tobytes()).hexdigest() != CURVES_SHA256:
        raise FadecastError(mismatch)
    header = ["cell_id", "cycle", *(f"q_ah_at_{voltage:.4f}v" for voltage in CURVE_VOLTAGES[KEPT_ROWS])]
    rows = (
        [cell.cell_id, str(cycle), *map(str, curve)]
        for cell, cell_curves in zip(CELLS, curves.tolist(), strict=True)
        for cycle, curve in zip(CURVE_CYCLES, cell_curves, strict=True)
    )
    return {"curves.csv.gz": gzip.compress(_table(header, rows), compresslevel=6, mtime=0)}


def _download_all(source: str, paths: Sequence[str], what: str, say: Callable[[str], None]) -> list[bytes]:
    contents: list[bytes] = []
    with requests.Session() as session:
        for path in paths:
            if len(contents) % 25 == 0:
                say(f"Downloading the {what} of cell {len(contents) + 1} of {len(paths)}.")
            contents.append(_download(session, f"{source.rstrip('/')}/{path}"))
    return contents


def _download(session: requests.Session, url: str) -> bytes:
    try:
        reply = session.get(url, timeout=TIMEOUT_S)
        reply.raise_for_status()
    except requests.RequestException as error:
        cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
        raise FadecastError(f"Cannot download {url} ({cause}). Check the connection, or name a --source.") from None
    return reply.content


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue().encode()
