"""What the lines above a log's header say: the cell's barcode, and when the test began."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fadecast.jobs.ingest.findings import Finding
from fadecast.jobs.ingest.parse.raw_table import Preamble, RawTable
from fadecast.jobs.ingest.parse.sheets.sheet import Header, Sheet
from fadecast.jobs.ingest.parse.values.convert import Notation, to_unix_time
from fadecast.jobs.ingest.parse.values.dates import parse_dates
from fadecast.schemas.measurement_columns import CLOCK, TIME

BARCODE = re.compile(r"(?:barcode|serial number|条码)[:=,;\t ]+(?=\S*\d)([\w.-]{4,})[,;\t ]*$", re.IGNORECASE)
START = re.compile(
    r"\W*(?P<what>(?:acquisition|technique|test) started(?: on| at)?|start of test|date of test|started|test date"
    r"|(?:test )?start(?:[ _]?(?:time|date))?|测试开始时间|开始时间)[:=\s]+(?P<when>\w.{5,30}?\d:\d\d.{0,16}?)\s*",
    re.IGNORECASE,
)
# Gamry gives the date and the time a line each, and closes its table with such lines too.
GAMRY_START = re.compile(r"^DATE\tLABEL\t([^\t]+).*\nTIME\tLABEL\t([^\t]+).*", re.MULTILINE)
GAMRY_TAG = re.compile(r"[A-Z]+\t[A-Z]+\t")
MAX_LINE_LENGTH = 200
# A preamble may hold a blank line or two, which are not among the rejected rows.
MAX_LINES_APART = 3


def with_preamble(log: RawTable, sheet: Sheet, header: Header, notation: Notation) -> RawTable:
    """Return the log with its preamble recorded, and with the barcode and the start time that it gives.

    A barcode column takes precedence over the preamble's barcode, and a column of dates over its start time.
    """
    rows = [sheet.row(line, header.separator) for line in range(header.line + 1)]
    separator = header.separator or ","
    log = replace(log, preamble=Preamble(len(rows), separator.join(rows[0]), separator.join(rows[-1])))
    lines = ["\t".join(fields) for fields in rows[:-1]]
    barcodes = [found[1] for line in lines if (found := BARCODE.search(line[-MAX_LINE_LENGTH:]))]
    if barcodes and "barcode" not in log.labels:
        log = replace(log, labels={**log.labels, "barcode": barcodes[:1]})
    lacks_dates = CLOCK not in log.columns and TIME in log.columns and log.rows
    return _with_start_time(log, lines, notation) if lacks_dates else log


def _with_start_time(log: RawTable, lines: list[str], notation: Notation) -> RawTable:
    """Return the log with the moment at which its test time was zero, if one of the lines gives it."""
    starts: dict[str, float] = {}
    order = log.date_order
    for line in GAMRY_START.sub(r"Started \1 \2", "\n".join(lines)).split("\n"):
        if found := START.fullmatch(line.rstrip()[:MAX_LINE_LENGTH]):
            unix_s, order = to_unix_time(parse_dates(pa.array([found["when"].replace("\t", " ")])), order, notation)
            if np.isfinite(unix_s[0]):
                starts[found["what"].lower()] = float(unix_s[0])
    if not starts:
        return log
    start_unix_s = next(iter(starts.values()))
    # BioLogic counts time from the start of the acquisition, unless it was exported to count from the technique's.
    technique_unix_s = starts.get("technique started on", start_unix_s)
    if start_unix_s + log.columns[TIME][0] < technique_unix_s - 1:
        start_unix_s = technique_unix_s
    return replace(log, date_order=order, preamble=replace(log.preamble, start_unix_s=start_unix_s))


def drop_repeated_preambles(log: RawTable) -> RawTable:
    """Return the log without the rejected rows that only repeat its preamble and header, as after a cycler restart."""
    if log.format == "Gamry":
        log = _without_rejected_lines(
            log, {row.line for row in log.diagnostics.rejected if GAMRY_TAG.match(row.raw_text)}
        )
    repeated: set[int] = set()
    run: list[int] = []  # The lines since the file's first line came again.
    for row in sorted(log.diagnostics.rejected, key=lambda row: row.line):
        if run and row.line - run[-1] > MAX_LINES_APART:
            run = []
        if row.raw_text == log.preamble.first_line:
            run = [row.line]
        elif run:
            run.append(row.line)
        if row.raw_text == log.preamble.header_line:
            repeated.update(run, [row.line])
            run = []
    if not repeated:
        return log
    detail = "The header is written again inside the file, and is skipped."
    finding = Finding.info("header_repeated", detail, rows=len(repeated))
    return _without_rejected_lines(log, repeated).with_findings(finding)


def _without_rejected_lines(log: RawTable, lines: Collection[int]) -> RawTable:
    """Return the log without these rejected lines, which are no data rows after all, and so do not count as read."""
    rejected = tuple(row for row in log.diagnostics.rejected if row.line not in lines)
    return replace(
        log, diagnostics=replace(log.diagnostics, rejected=rejected, rows_read=log.diagnostics.rows_read - len(lines))
    )
