"""Names a cell after the path of its file."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from fadecast.jobs.ingest.grouping import group_by
from fadecast.jobs.ingest.inbox.archives import is_archive
from fadecast.jobs.ingest.inbox.file_names import CLUTTER, is_cell_sheet
from fadecast.jobs.ingest.inbox.inbox_file import InboxFile
from fadecast.jobs.ingest.parse.values.labels import clean_label
from fadecast.jobs.ingest.source import Source

# What Windows and macOS add to the name of a copy.
COPY = re.compile(r"^Copy of | - (Copy|Kopie|Copie|副本)( \(\d+\))?$| copy( \d+)?$")
# Endings that say what a file holds, not whose it is.
CONTENT_ENDING = re.compile(r"\.bdf$|_(timeseries|cycle_data)$", re.IGNORECASE)
# Sub-folders of a cell's folder: for a date, a stage of its test or a kind of file.
PART_OF_A_CELL = re.compile(
    r"(19|20)\d\d([-_.][01]\d([-_.][0-3]\d)?|[01]\d[0-3]\d)|[0-3]?\d[-_.][0-3]?\d[-_.]20\d\d"
    r"|(part|week|day|month|cycles?|rpt|check[-_ ]?up)[-_ ]?\d[-_\d]*"
    r"|formation|cycling|age?ing|rpts?|check[-_ ]?ups?|raw([-_ ]?data)?|data|logs|exports?|csv|xlsx"
    r"|(old|archived?|backup)([-_ ]?(logs|data|files))?[-_ \d]*|charge_discharge",
    re.IGNORECASE,
)
# More names, of files and of archives, that say what they hold or when, and not whose it is.
GENERIC_NAME = re.compile(
    r"(log|data|export|results?|cycles|cells|summary|records?|timeseries|measurements?|inbox|lab|batch|lot|(dis)?charge"
    r"|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
    r"|q[1-4]|(19|20)\d\d)[-_ #\d]*",
    re.IGNORECASE,
)


def cell_id_from_pattern(file: InboxFile, pattern: str | None) -> str | None:
    """Return the name that `ingest.cell_id_pattern` finds in the file's path, unpacked or as it is listed."""
    found = pattern and (re.search(pattern, file.unpacked_path) or re.search(pattern, file.path))
    return (clean_label(found[1] or "") or None) if found else None


def cell_id_from_path(path: str) -> str:
    """Return the name of the sub-folder that holds the file, or else the file's own name without its ending.

    Deeper folders that are named for a date or a part of a test, such as `2024-05-14` or `raw`, are passed over.
    """
    *folders, name = path.split("/")
    folders = [folder for folder in folders if not is_archive(folder)]
    while len(folders) > 1 and PART_OF_A_CELL.fullmatch(folders[-1]):
        folders.pop()
    return clean_label(folders[-1] if folders else _stem(name)) or name


def with_unpacked_paths(files: Sequence[InboxFile], stored: Iterable[Source] = ()) -> list[InboxFile]:
    """Return the files with `unpacked_path` set, for those in archives, to the path that names their cell.

    `lab.zip/B7.csv` becomes `B7.csv`. But if an archive holds one cell, it becomes a folder: `B7.zip/log.csv` becomes
    `B7/log.csv`. One sign of that is that the archives beside it have files of the same names. So that no cell changes
    its name, an archive that has named a `stored` source counts even after it has left the inbox.
    """
    paths = {file.path for file in files if file.is_packed and not CLUTTER.search(file.path)}
    paths |= {source.path for source in stored if _is_named_after_archive(source)}
    names_by_archive = {
        folder: [posixpath.basename(path) for path in members]
        for folder, members in group_by(paths, posixpath.dirname).items()
        if is_archive(folder)
    }
    candidates = {archive: names for archive, names in names_by_archive.items() if _may_name_a_cell(archive, names)}
    counts = Counter((posixpath.dirname(archive), name) for archive, names in candidates.items() for name in names)
    of_one_cell = set()
    for archive, names in candidates.items():
        stem = _stem(posixpath.basename(archive))
        shared_names = {name for name in names if counts[posixpath.dirname(archive), name] > 1}
        if (shared_names or not _is_generic_name(stem)) and _holds_one_cell(stem, names, shared_names):
            of_one_cell.add(archive)
    return [replace(file, unpacked_path=_unpack(file.path, of_one_cell)) if file.is_packed else file for file in files]


def _is_named_after_archive(source: Source) -> bool:
    """Return whether a source's cell has the name of the archive that holds its file."""
    folder = posixpath.basename(posixpath.dirname(source.path))
    return is_archive(folder) and source.cell_id == clean_label(_stem(folder))


def _may_name_a_cell(archive: str, names: Sequence[str]) -> bool:
    """Return whether an archive, which holds files of these `names`, may be named after a cell.

    One with a generic name, such as `data.zip`, qualifies only if it is in no folder and all its files have generic
    names too.
    """
    folder, archive_name = posixpath.split(archive)
    is_only_clue = not folder and all(_is_generic_name(_stem(name)) for name in names)
    return is_only_clue or not _is_generic_name(_stem(archive_name))


def _holds_one_cell(archive_stem: str, names: Sequence[str], shared_names: Collection[str]) -> bool:
    """Return whether the `names` of an archive's files show that they all belong to one cell.

    At least one must be generic, be the archive's name with or without a number, or be among the `shared_names`, which
    other archives hold too. None may be a cell sheet, or a table that is named after another cell.
    """
    if any(map(is_cell_sheet, names)):
        return False
    after_archive_name = re.compile(rf"{re.escape(archive_stem)}([-_ .][-_ .\d]*)?")
    has_file_without_cell_name = any(
        name in shared_names or _is_generic_name(_stem(name)) or after_archive_name.fullmatch(_stem(name))
        for name in names
    )
    has_other_cell = any(_is_named_as_another_cell(name, archive_stem, shared_names) for name in names)
    return has_file_without_cell_name and not has_other_cell


def _is_named_as_another_cell(name: str, archive_stem: str, shared_names: Collection[str]) -> bool:
    """Return whether a file in an archive is a table whose name may be a cell's, such as `B7.csv`.

    A name is not a cell's if it is generic, begins with the archive's name, or is among the `shared_names`.
    """
    is_table = bool(re.search(r"(?i)\.(csv|tsv|xlsx?|parquet)(\.gz)?$", name))
    has_own_name = not (name in shared_names or _is_generic_name(_stem(name)) or name.startswith(archive_stem))
    return is_table and has_own_name


def _is_generic_name(stem: str) -> bool:
    """Return whether a name only says what a file holds or when it was made, as `summary` and `2024-05` do."""
    return bool(PART_OF_A_CELL.fullmatch(stem) or GENERIC_NAME.fullmatch(stem))


def _unpack(path: str, archives_of_one_cell: Collection[str]) -> str:
    """Return the path that a file would have if its archives were unpacked: `lab.zip/B7.csv` becomes `B7.csv`.

    An archive among `archives_of_one_cell` becomes a folder instead: `B7.zip/log.csv` becomes `B7/log.csv`.
    """
    *folders, name = path.split("/")
    unpacked = []
    for depth, folder in enumerate(folders, start=1):
        if "/".join(folders[:depth]) in archives_of_one_cell:
            unpacked.append(_stem(folder))
        elif not is_archive(folder):
            unpacked.append(folder)
    return "/".join([*unpacked, name])


def _stem(name: str) -> str:
    """Return a file's name without its extension, a suffix such as `_timeseries`, or a mark such as ` - Copy`."""
    stem = PurePosixPath(re.sub(r"(?i)\.gz$", "", name) or name).stem
    return CONTENT_ENDING.sub("", COPY.sub("", stem))
