"""What the lines above a header say: the cell's barcode, and when the test began."""

import re
from collections.abc import Sequence

import numpy as np

from fadecast.jobs.ingest.readers.columns import Converter
from fadecast.schemas.logs import CLOCK, TIME, Reading

BARCODE = re.compile(r"(?:barcode|serial number|条码)[:=,;\t ]+(?=\S*\d)([\w.-]{4,})[,;\t ]*$", re.IGNORECASE)
START = re.compile(
    r"\W*(?P<what>(?:acquisition|technique|test) started(?: on| at)?|start of test|date of test|started|test date"
    r"|(?:test )?start(?:[ _]?(?:time|date))?|测试开始时间|开始时间)[:=\s]+(?P<when>\w.{5,30}?\d:\d\d.{0,16}?)\s*",
    re.IGNORECASE,
)
# Gamry gives the date and the time a line each, and closes its table with such lines too.
GAMRY_START = re.compile(r"^DATE\tLABEL\t([^\t]+).*\nTIME\tLABEL\t([^\t]+).*", re.MULTILINE)
GAMRY_TAG = re.compile(r"[A-Z]+\t[A-Z]+\t")
LONGEST_LINE = 200
# A preamble may hold a blank line or two, which are not among the rejected rows.
LONGEST_STRIDE_LINES = 3


def read_preamble(lines: Sequence[str], reading: Reading, converter: Converter) -> None:
    """Gives the reading the barcode and start time in `lines`, whose cells are separated by tabs."""
    if barcodes := [found[1] for line in lines if (found := BARCODE.search(line[-LONGEST_LINE:]))]:
        reading.labels.setdefault("barcode", barcodes[:1])
    if CLOCK in reading.columns or TIME not in reading.columns or not reading.rows:
        return
    lines = GAMRY_START.sub(r"Started \1 \2", "\n".join(lines)).split("\n")
    found_starts = (START.fullmatch(line.rstrip()[:LONGEST_LINE]) for line in lines)
    starts = {found["what"].lower(): converter.unix_time(found["when"]) for found in found_starts if found}
    starts = {what: unix_s for what, unix_s in starts.items() if np.isfinite(unix_s)}
    if not starts:
        return
    reading.start_unix_s = next(iter(starts.values()))
    # BioLogic counts time from the start of the acquisition, unless it was exported to count from the technique's.
    technique = starts.get("technique started on", reading.start_unix_s)
    if reading.start_unix_s + reading.columns[TIME][0] < technique - 1:
        reading.start_unix_s = technique


def drop_repeated_preambles(reading: Reading) -> None:
    """Takes out of the rejected rows the preamble and header that a cycler writes again when it restarts."""
    if reading.format == "Gamry":
        _drop_non_data(reading, {place for place, row in enumerate(reading.rejected) if GAMRY_TAG.match(row.raw_text)})
    if not reading.rejected or not reading.opening_lines:
        return
    first_line, header_line = reading.opening_lines
    rejected = reading.rejected
    rejected.sort(key=lambda row: row.line)
    repeated: set[int] = set()
    begins = None
    for place, row in enumerate(rejected):
        if place and row.line - rejected[place - 1].line > LONGEST_STRIDE_LINES:
            begins = None
        if row.raw_text == first_line:
            begins = place
        if row.raw_text == header_line:
            repeated.update(range(place if begins is None else begins, place + 1))
            begins = None
    if repeated:
        _drop_non_data(reading, repeated)
        reading.note(
            "header_repeated", "The header is written again inside the file, and is skipped.", rows=len(repeated)
        )


def _drop_non_data(reading: Reading, places: set[int]) -> None:
    """Remove the rejected rows at these places, which are no data rows after all, from the reading and its count."""
    reading.rejected[:] = [row for place, row in enumerate(reading.rejected) if place not in places]
    reading.rows_read -= len(places)
