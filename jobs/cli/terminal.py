"""Prints for the commands: progress to stderr, and results to stdout."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

OUTPUT_DESCRIPTORS = (1, 2)  # Those of stdout and stderr.
# From this size on, a number is printed with one decimal, since six significant digits would soon need an exponent.
MIN_FIXED_POINT_NUMBER = 1e5


def report_progress(text: str) -> None:
    """Print a message for the user to stderr, at once."""
    print(text, file=sys.stderr, flush=True)


@contextmanager
def redirect_output(log: Path) -> Iterator[None]:
    """Append stdout and stderr to a log file within the block, including what native code like TensorFlow prints."""
    log.parent.mkdir(parents=True, exist_ok=True)
    originals = [os.dup(descriptor) for descriptor in OUTPUT_DESCRIPTORS]
    with log.open("ab") as file:
        for descriptor in OUTPUT_DESCRIPTORS:
            os.dup2(file.fileno(), descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        for descriptor, original in zip(OUTPUT_DESCRIPTORS, originals, strict=True):
            os.dup2(original, descriptor)
            os.close(original)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows in aligned columns, with numbers to the right. Lines are never cut to the terminal's width."""
    from rich.cells import cell_len

    rows = list(rows)
    is_numeric = [any(isinstance(row[index], int | float) for row in rows) for index in range(len(header))]
    body = [[_format_value(value) for value in row] for row in rows]
    # `cell_len` is the width on screen, where a Chinese character takes two columns.
    widths = [max(map(cell_len, column)) for column in zip(header, *body, strict=True)]
    rule = ["-" * width for width in widths]
    for line in (header, rule, *body):
        padded = []
        for text, width, aligns_right in zip(line, widths, is_numeric, strict=True):
            padding = " " * (width - cell_len(text))
            padded.append(padding + text if aligns_right else text + padding)
        print("  ".join(padded).rstrip())


def _format_value(value: object) -> str:
    """Return a value as `print_table` shows it. None is empty, and control characters are escaped."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < MIN_FIXED_POINT_NUMBER else f"{value:.1f}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    # Control characters in a cell's name must not reach the terminal as commands.
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in str(value))
