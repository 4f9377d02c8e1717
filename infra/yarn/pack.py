"""What containers run: a Python with its packages, Spark's jars and our code, each an archive named by its content."""

import hashlib
import io
import os
import time
import zipfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

from fadecast.infra.cache import cache_folder
from fadecast.infra.spark import spark_home
from fadecast.infra.storage import Location
from fadecast.infra.yarn.python_archive import needed_packages, recipe, write_environment
from fadecast.schemas.settings import Settings

PACKAGE = Path(__file__).parents[2]
SUPERSEDED_KEPT_S = 2 * 24 * 3600


@dataclass(frozen=True)
class Pack:
    environment: Location
    spark_jars: Location
    code: Location


def upload_pack(settings: Settings, say: Callable[[str], None]) -> Pack:
    """Builds and uploads only what storage does not hold yet."""
    folder = Location(settings.storage_uri("pack"))
    packages = needed_packages(settings.spark.executor_gpus)
    jars, code = sorted((spark_home() / "jars").glob("*.jar")), _code_zip()
    pack = Pack(
        folder / f"environment-{_digest(text.encode() for text in recipe(packages))}.tar.gz",
        folder / f"spark-jars-{_digest(jar.name.encode() for jar in jars)}.zip",
        folder / f"code-{_digest([code])}.zip",
    )
    _stage(pack.environment, lambda path: write_environment(path, packages), say)
    _stage(pack.spark_jars, lambda path: _write_jars(path, jars), say)
    if not pack.code.exists():
        pack.code.write_bytes(code)
    _drop_superseded(folder, pack)
    return pack


def _drop_superseded(folder: Location, pack: Pack) -> None:
    """Deletes the archives of earlier versions, once no application that began before the upgrade can need them."""
    current = {archive.name for archive in vars(pack).values()}
    entries = folder.walk()
    if time.time() - max(entry.modified for entry in entries) > SUPERSEDED_KEPT_S:
        for entry in entries:
            if entry.path not in current:
                (folder / entry.path).remove()


def _stage(target: Location, build: Callable[[Path], None], say: Callable[[str], None]) -> None:
    """Copies the archive to storage from this machine's cache, where it is built if need be."""
    if target.exists():
        return
    built = cache_folder() / target.name
    if not built.exists():
        say(f"Packing {target.name}, once.")
        draft = built.with_name(f"draft-{os.getpid()}")
        try:
            build(draft)
            draft.replace(built)
        finally:
            draft.unlink(missing_ok=True)
        for outdated in set(built.parent.glob(f"{target.name.rpartition('-')[0]}-*")) - {built}:
            outdated.unlink()
    say(f"Copying {built.stat().st_size >> 20} MB to {target}.")
    with built.open("rb") as source:
        target.write_stream(source)


def _write_jars(path: Path, jars: list[Path]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for jar in jars:
            archive.write(jar, jar.name)


def _code_zip() -> bytes:
    """Our own package as a zip. Entries carry no date, so the same code gives the same bytes."""
    files = sorted(Path(folder, name) for folder, _, names in os.walk(PACKAGE, followlinks=True) for name in names)
    own = distribution("fadecast")
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        metadata = f"Metadata-Version: 2.1\nName: fadecast\nVersion: {own.version}\n"
        archive.writestr(_undated(f"fadecast-{own.version}.dist-info/METADATA"), metadata)
        for file in files:
            if "__pycache__" not in file.parts:
                archive.writestr(_undated(str(file.relative_to(PACKAGE.parent))), file.read_bytes())
    return stream.getvalue()


def _undated(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, (0o755 if name.endswith(".sh") else 0o644) << 16
    return entry


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]
