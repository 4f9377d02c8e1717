"""Lists the files in a zip archive. A member that cannot be used is listed with its refusal, and stops no other."""

import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from fadecast.jobs.ingest import limits
from fadecast.jobs.ingest.findings import RefusalError
from fadecast.jobs.ingest.inbox.inbox_file import OPEN_ERRORS, Address, FileOpener, InboxFile, refusal_to_open
from fadecast.jobs.ingest.parse.sheets.containers import is_one_document

LEAVES_ARCHIVE = re.compile(r"^(/|[A-Za-z]:)|(^|/)\.\.(/|$)")
NAMES_ARE_UTF8_FLAG = 0x800
# Without that flag, macOS writes names in UTF-8 too, and Windows in its language's code page.
NAME_ENCODINGS = ("utf-8", "cp850", "gb18030", "cp932")


def is_archive(path: str) -> bool:
    """Return whether a file is named as an archive."""
    return path.lower().endswith(".zip")


def with_members(archive: InboxFile, opener: FileOpener) -> list[InboxFile]:
    """Return an archive, followed by its files and by those of any archives in it.

    A workbook or a Neware log that is named `.zip` comes back as the single file that it is.
    """
    assert isinstance(archive.content, Address)
    members: list[InboxFile] = []
    unpacked_bytes = 0
    limit = limits.max_unpacked_bytes(archive.size)
    try:
        if is_one_document(opener.open_archive(archive.content).namelist()):
            return [archive]
        for member in _walk(archive, opener, depth=1):
            unpacked_bytes += member.size
            if member.refusal or not is_archive(member.path):
                members.append(member)
            if unpacked_bytes > limit or len(members) > limits.MAX_ARCHIVE_MEMBERS:
                reason = (
                    f"It holds more than the limit of {limits.MAX_ARCHIVE_MEMBERS:,} files or, for its size, "
                    f"{limit // limits.MIB:,} MiB. Unpack it into the inbox."
                )
                return [replace(archive, refusal=RefusalError(reason))]
    except OPEN_ERRORS as error:
        return [replace(archive, refusal=refusal_to_open(error))]
    return [replace(archive, member_count=len(members)), *members]


def _walk(archive: InboxFile, opener: FileOpener, depth: int) -> Iterator[InboxFile]:
    """Yield each member of an archive, and those of the archives in it. `depth` is 1 for the outermost.

    An inner archive is yielded before it is opened, and again with its refusal if that fails.
    """
    assert isinstance(archive.content, Address)
    named = _named_members(opener.open_archive(archive.content))
    counts = Counter(name for name, _ in named)
    for name, info in dict(named).items():
        path = f"{archive.path}/{name}"
        address = replace(archive.content, members=(*archive.content.members, info.filename))
        member = InboxFile(path, path, info.file_size, archive.modified_unix_s, address)
        if LEAVES_ARCHIVE.search(name) or counts[name] > 1:
            reason = f"The name {name[:80]!r} leads out of its archive, or is there twice. Pack it anew."
            yield replace(member, refusal=RefusalError(reason))
        elif is_archive(name) and depth == limits.MAX_ARCHIVE_DEPTH:
            reason = f"It nests archives deeper than the limit of {limits.MAX_ARCHIVE_DEPTH}. Unpack it."
            yield replace(member, refusal=RefusalError(reason))
        else:
            yield member
            if is_archive(name):
                yield from _walk_inner_archive(member, opener, depth + 1)


def _walk_inner_archive(archive: InboxFile, opener: FileOpener, depth: int) -> Iterator[InboxFile]:
    """Yield the members of an archive that lies within another, or else the archive itself with its refusal."""
    try:
        limits.require_size(archive.size, unpacked=True)
        yield from _walk(archive, opener, depth)
    except RefusalError as refusal:
        yield replace(archive, refusal=refusal)
    except OPEN_ERRORS as error:
        yield replace(archive, refusal=refusal_to_open(error))


def _named_members(archive: zipfile.ZipFile) -> list[tuple[str, zipfile.ZipInfo]]:
    """Return each file of an archive under the name that its maker saw, with slashes between folders."""
    infos = archive.infolist()
    # `zipfile` has decoded the names without the flag as cp437, which gives their bytes back.
    raw_names = {
        info: info.orig_filename.encode("cp437")
        for info in infos
        if not info.flag_bits & NAMES_ARE_UTF8_FLAG and not info.orig_filename.isascii()
    }
    names = {info: info.filename for info in infos}
    if raw_names:
        import chardet

        encoding = chardet.detect(b"\n".join(raw_names.values()), include_encodings=NAME_ENCODINGS)["encoding"]
        names |= {info: raw.decode(encoding or "cp437", "replace") for info, raw in raw_names.items()}
    with_slashes = ((name.replace("\\", "/").removeprefix("./"), info) for info, name in names.items())
    return [(name, info) for name, info in with_slashes if name and not name.endswith("/")]
