"""What commands show: progress on stderr, results on stdout."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

STREAMS = (1, 2)


def report_progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def chatter_to(log: Path) -> Iterator[None]:
    """Sends all output to `log`, also that of native code such as TensorFlow's."""
    log.parent.mkdir(parents=True, exist_ok=True)
    originals = [os.dup(stream) for stream in STREAMS]
    with log.open("ab") as file:
        for stream in STREAMS:
            os.dup2(file.fileno(), stream)
    try:
        yield
    finally:
        sys.stdout.flush()
        for stream, original in zip(STREAMS, originals, strict=True):
            os.dup2(original, stream)
            os.close(original)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, never cut to the terminal's width, with numbers to the right."""
    from rich.cells import cell_len

    values = list(rows)
    numeric = [any(isinstance(row[i], int | float) for row in values) for i in range(len(header))]
    lines = [list(header), *([_shown(value) for value in row] for row in values)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        gaps = [" " * (width - cell_len(text)) for text, width in zip(line, widths, strict=True)]
        padded = (gap + text if right else text + gap for text, gap, right in zip(line, gaps, numeric, strict=True))
        print("  ".join(padded).rstrip())


def _shown(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e5 else f"{value:.1f}"
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    # Control characters in a cell's name must not reach the terminal as commands.
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))
