"""Mirrors an inbox on a file share to HDFS, where containers can read it."""

import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow.compute as pc

from fadecast.infra.storage import FileEntry, Location
from fadecast.jobs.context import StepContext
from fadecast.jobs.ingest.inbox.file_names import reason_to_ignore
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings

NOT_STAGED = "not_staged"
COPIES_AT_ONCE = 8
SAME_TIME_S = 0.002  # HDFS keeps milliseconds.


def mirrored_inbox(settings: Settings, inbox: Location) -> Location:
    """Return where ingest finds the logs of `inbox`.

    On YARN that is a mirror on HDFS, since containers have neither the share nor the credentials for S3.
    """
    mirror = Location(settings.storage_uri("staged-inbox"))
    return mirror if settings.spark.on_yarn and mirror.is_hdfs and not inbox.is_hdfs else inbox


def run(context: StepContext) -> None:
    """Copy the inbox's new and changed files to its mirror, if it needs one. This is the step `stage`."""
    if not context.inbox.is_folder():
        raise UsageError(f"The inbox {context.inbox} does not exist. Mount it, or correct the `inbox` setting.")
    mirror = mirrored_inbox(context.settings, context.inbox)
    if mirror == context.inbox:
        return
    present = context.inbox.walk()
    context.counts["inbox_files"] = len(present)
    copied, unreadable = update_mirror(context.inbox, present, mirror, context.settings.ingest.exclude)
    megabytes = sum(entry.size for entry in copied) / 1e6
    context.log(f"copied {len(copied):,} new or changed files ({megabytes:,.1f} MB) to {mirror}")
    findings = (_copy_failure_finding(path, error) for path, error in unreadable.items())
    context.transaction.replace_findings(pc.field("code") == NOT_STAGED, findings)
    if unreadable:
        context.log(f"could not open {len(unreadable):,} more; `quality_findings` names each")


def update_mirror(
    source: Location, present: list[FileEntry], mirror: Location, exclude: Sequence[str] = ()
) -> tuple[list[FileEntry], dict[str, OSError]]:
    """Make `mirror` hold the files `present` in `source`. Return those copied, and those that could not be opened.

    Any other file in the mirror is deleted, unless `present` is empty. A file that ingest ignores, such as a hidden
    one, is left empty there, so that it is listed without being copied.
    """
    mirrored = {entry.path: entry for entry in mirror.walk()}
    # An empty inbox is more often a share that failed to mount than a lab that deleted everything.
    if present:
        for path in mirrored.keys() - {entry.path for entry in present}:
            (mirror / path).remove()
    ignored = {entry.path for entry in present if reason_to_ignore(entry.path, exclude)}
    for path in ignored - {entry.path for entry in mirrored.values() if not entry.size}:
        (mirror / path).write_stream(io.BytesIO())
    changed = [
        entry for entry in present if entry.path not in ignored and not _is_mirrored(entry, mirrored.get(entry.path))
    ]
    with ThreadPoolExecutor(COPIES_AT_ONCE) as pool:
        unreadable = dict(filter(None, pool.map(lambda entry: _copy(entry, source, mirror), changed)))
    return [entry for entry in changed if entry.path not in unreadable], unreadable


def _is_mirrored(entry: FileEntry, mirrored: FileEntry | None) -> bool:
    """Return whether the mirror's copy has the file's size and time."""
    return (
        mirrored is not None and entry.size == mirrored.size and abs(entry.modified - mirrored.modified) < SAME_TIME_S
    )


def _copy(entry: FileEntry, source: Location, mirror: Location) -> tuple[str, OSError] | None:
    """Copy one file to the mirror. If it cannot be opened, return its path and the error. HDFS errors are raised."""
    if entry.error:
        return entry.path, OSError(entry.error)
    try:
        stream = (source / entry.path).open()
    except OSError as error:
        return entry.path, error
    with stream:
        (mirror / entry.path).write_stream(stream)
    (mirror / entry.path).set_modified(entry.modified)
    return None


def _copy_failure_finding(path: str, error: OSError) -> dict[str, str]:
    """Return the finding about a file that could not be copied."""
    return {
        "code": NOT_STAGED,
        "severity": "error",
        "path": path,
        "detail": f"The file could not be opened for copying to HDFS: {error.strerror or error}.",
        "action": "Let Airflow's user read it, or have the cycler release it. The next run tries again.",
    }
