"""Building and uploading the three archives that YARN containers run from. Each is named by a hash of its content."""

import io
import os
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

from fadecast.infra.cache import cache_folder, short_hash
from fadecast.infra.machine import MB_BYTES
from fadecast.infra.spark import spark_home
from fadecast.infra.storage import Location
from fadecast.infra.yarn.python_archive import archive_inputs, needed_packages, write_environment
from fadecast.schemas.settings import Settings
from fadecast.schemas.units import DAY_S

PACKAGE = Path(__file__).parents[2]
# How long the archives of an earlier version are kept, for applications that began before the upgrade.
SUPERSEDED_KEPT_S = 2 * DAY_S


@dataclass(frozen=True)
class Pack:
    """The locations of the three archives.

    Attributes:
        environment: Python, with fadecast's dependencies.
        spark_jars: Spark's jars.
        code: The fadecast package.
    """

    environment: Location
    spark_jars: Location
    code: Location


def upload_pack(settings: Settings, report_progress: Callable[[str], None]) -> Pack:
    """Build and upload the archives that the storage root does not hold yet, and return the locations of all three."""
    folder = Location(settings.storage_uri("pack"))
    packages = needed_packages(settings.spark.executor_gpus)
    jars = sorted((spark_home() / "jars").glob("*.jar"))
    code = _code_zip()
    environment_hash = short_hash(*(text.encode() for text in archive_inputs(packages)))
    jars_hash = short_hash(*(jar.name.encode() for jar in jars))
    pack = Pack(
        environment=folder / f"environment-{environment_hash}.tar.gz",
        spark_jars=folder / f"spark-jars-{jars_hash}.zip",
        code=folder / f"code-{short_hash(code)}.zip",
    )
    _upload_if_missing(pack.environment, lambda path: write_environment(path, packages), report_progress)
    _upload_if_missing(pack.spark_jars, lambda path: _write_jars(path, jars), report_progress)
    if not pack.code.exists():
        pack.code.write_bytes(code)
    _delete_superseded(folder, pack)
    return pack


def _delete_superseded(folder: Location, pack: Pack) -> None:
    """Delete every archive in the folder that is not in `pack`, once the newest is SUPERSEDED_KEPT_S old."""
    current = {archive.name for archive in vars(pack).values()}
    entries = folder.walk()
    if time.time() - max(entry.modified for entry in entries) > SUPERSEDED_KEPT_S:
        for entry in entries:
            if entry.path not in current:
                (folder / entry.path).remove()


def _upload_if_missing(target: Location, build: Callable[[Path], None], report_progress: Callable[[str], None]) -> None:
    """Copy an archive from this machine's cache to `target`, unless it is there. Call `build` if it is not cached."""
    if target.exists():
        return
    built = cache_folder() / target.name
    if not built.exists():
        report_progress(f"Packing {target.name}, once.")
        temporary = built.with_name(f"draft-{os.getpid()}")
        try:
            build(temporary)
            temporary.replace(built)
        finally:
            temporary.unlink(missing_ok=True)
        name_without_hash = target.name.rpartition("-")[0]
        for outdated in set(built.parent.glob(f"{name_without_hash}-*")) - {built}:
            outdated.unlink()
    report_progress(f"Copying {built.stat().st_size // MB_BYTES} MB to {target}.")
    with built.open("rb") as source:
        target.write_stream(source)


def _write_jars(path: Path, jars: list[Path]) -> None:
    """Write the jars into one uncompressed zip at `path`."""
    with zipfile.ZipFile(path, "w") as archive:
        for jar in jars:
            archive.write(jar, jar.name)


def _code_zip() -> bytes:
    """Return the fadecast package as a zip. Its entries carry no date, so the same code gives the same bytes."""
    files = []
    for folder, _, names in os.walk(PACKAGE, followlinks=True):
        files += [Path(folder, name) for name in names]
    version = distribution("fadecast").version
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        metadata = f"Metadata-Version: 2.1\nName: fadecast\nVersion: {version}\n"
        archive.writestr(_undated_entry(f"fadecast-{version}.dist-info/METADATA"), metadata)
        for file in sorted(files):
            if "__pycache__" not in file.parts:
                archive.writestr(_undated_entry(str(file.relative_to(PACKAGE.parent))), file.read_bytes())
    return stream.getvalue()


def _undated_entry(name: str) -> zipfile.ZipInfo:
    """Return the header of a compressed zip entry with a fixed date. A shell script is made executable."""
    entry = zipfile.ZipInfo(name)
    entry.compress_type = zipfile.ZIP_DEFLATED
    mode = 0o755 if name.endswith(".sh") else 0o644
    entry.external_attr = mode << 16  # A zip keeps the Unix mode in the upper 16 bits.
    return entry
