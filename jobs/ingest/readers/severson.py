"""The public cells of Severson et al., downloaded from one pinned commit and written as a per-cycle table."""

import csv
import gzip
import hashlib
import io
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import requests

from fadecast.schemas.errors import FadecastError

REPOSITORY, COMMIT = "VNemani14/UQ_ML_Tutorial", "85a0ae4b19700bcf96194c3f469c6532ba8fbc4a"
SOURCE = f"https://raw.githubusercontent.com/{REPOSITORY}/{COMMIT}"
# Of the files' own SHA-256 digests, end to end, in the order of CELLS.
SHA256 = "84a4829666415d8625f7a07b3922f710b93aae56e6a67739316dfc617652f18a"
TIMEOUT_S = 60
CREDIT = f"""# Source

123 LFP cells from MIT, Stanford and Toyota: Severson et al., Nature Energy 4, 383 (2019).
The data is reported to be licensed CC BY 4.0; confirm that at data.matr.io before you pass it on.
The capacities come from github.com/{REPOSITORY} (Apache-2.0) at commit {COMMIT}.
"""


class PublicCell(NamedTuple):
    cell_id: str
    split: str
    path: str


def _cells(folder: str, split: str, numbers: Iterable[int]) -> list[PublicCell]:
    place = f"Case_study_1/Dataset/discharge_capacity/{folder}"
    return [
        PublicCell(f"severson_{folder}_{number:02d}", split, f"{place}/cell{n}.csv")
        for n, number in enumerate(numbers, 1)
    ]


CELLS = [
    *_cells("train", "train", range(1, 42)),
    # The source leaves out the paper's 22nd primary test cell, and numbers its files without a gap.
    *_cells("test1", "primary_test", (number for number in range(1, 44) if number != 22)),
    *_cells("test2", "secondary_test", range(1, 41)),
]


def fetch(source: str, say: Callable[[str], None]) -> dict[str, bytes]:
    """The inbox's files by name. Nothing is returned unless every download matches the checksum."""
    contents: list[bytes] = []
    with requests.Session() as session:
        for cell in CELLS:
            if len(contents) % 25 == 0:
                say(f"Downloading cell {len(contents) + 1} of {len(CELLS)}.")
            contents.append(_download(session, f"{source.rstrip('/')}/{cell.path}"))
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
