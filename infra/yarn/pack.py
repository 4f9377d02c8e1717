"""What containers run: a Python with its packages, Spark's jars and our code, each an archive named by its content."""

import hashlib
import importlib.util
import io
import marshal
import os
import re
import sys
import sysconfig
import tarfile
import time
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from importlib.metadata import Distribution, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from infra.cache import cache_folder
from infra.spark import spark_home
from infra.storage import Location
from schemas.errors import FadecastError
from schemas.settings import Settings

CODE_ROOT = Path(__file__).resolve().parents[2]
CODE_PACKAGES = ("infra", "jobs", "lstm", "schemas")
# No container uses these.
LEFT_OUT_PACKAGES = ("apache-airflow", "pyspark-client", "bokeh", "psycopg", "libclang", "tensorboard")
LEFT_OUT_FILES = re.compile(r"^\.\.|^pyspark/(jars|python|examples|data)/|(^|/)(tests|include)/|\.(pyc|pyi|h)$")
# A node sets the rights of every file that it unpacks, so modules travel as bytecode alone. AutoGraph reads its source.
KEPT_AS_SOURCE = "packages/tensorflow/python/autograph/"
LEFT_OUT_STANDARD = {"site-packages", "dist-packages", "test", "idlelib", "tkinter", "ensurepip", "__pycache__"}
SUPERSEDED_KEPT_S = 2 * 24 * 3600
LIBRARY = f"lib/python{sys.version_info.major}.{sys.version_info.minor}"

# The nodes need no Python of their own. Child processes start through this too, by `sys.executable` or not.
LAUNCHER = """\
#!/bin/sh
root=$(cd "$(dirname "$0")/.." && pwd)
export PYTHONHOME="$root" PYTHONNOUSERSITE=1 PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$root/packages"
export LD_LIBRARY_PATH="$root/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
exec "$root/bin/interpreter" "$@"
"""


@dataclass(frozen=True)
class Pack:
    environment: Location
    spark_jars: Location
    code: Location


def stage_pack(settings: Settings, say: Callable[[str], None]) -> Pack:
    """Builds and uploads only what storage does not hold yet."""
    folder = Location(settings.stored("pack"))
    packages, jars, code = _needed_packages(), sorted((spark_home() / "jars").glob("*.jar")), _code_zip()
    records = (f"{package.name} {package.version}" for package in packages)
    recipe = (sys.version, sysconfig.get_platform(), LAUNCHER, LEFT_OUT_FILES.pattern, KEPT_AS_SOURCE, *records)
    pack = Pack(
        folder / f"environment-{_digest(text.encode() for text in recipe)}.tar.gz",
        folder / f"spark-jars-{_digest(jar.name.encode() for jar in jars)}.zip",
        folder / f"code-{_digest([code])}.zip",
    )
    _stage(pack.environment, lambda path: _write_environment(path, packages), say)
    _stage(pack.spark_jars, lambda path: _write_jars(path, jars), say)
    if not pack.code.exists():
        pack.code.write_bytes(code)
    _drop_superseded(folder, pack)
    return pack


def _drop_superseded(folder: Location, pack: Pack) -> None:
    """Not at once, since an application that began before the upgrade may still start containers."""
    current = {archive.name for archive in vars(pack).values()}
    entries = folder.walk()
    if time.time() - max(entry.modified for entry in entries) > SUPERSEDED_KEPT_S:
        for entry in entries:
            if entry.path not in current:
                (folder / entry.path).remove()


def _stage(target: Location, build: Callable[[Path], None], say: Callable[[str], None]) -> None:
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


def _needed_packages() -> list[Distribution]:
    """fadecast's dependencies and theirs, so that development tools in the same environment stay behind."""
    found: dict[str, Distribution] = {}
    seen, waiting = set(), [("fadecast", "")]
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted in seen or name.startswith(LEFT_OUT_PACKAGES):
            continue
        seen.add(wanted)
        found[name] = distribution(name)
        for needed in map(Requirement, found[name].requires or ()):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                waiting += [(canonicalize_name(needed.name), option) for option in ("", *needed.extras)]
    return [package for name, package in sorted(found.items()) if name != "fadecast"]


def _write_environment(path: Path, packages: list[Distribution]) -> None:
    with tarfile.open(path, "w:gz", compresslevel=1, dereference=True, format=tarfile.GNU_FORMAT) as archive:
        _add_bytes(archive, "bin/python", LAUNCHER.encode(), mode=0o755)
        for name, file in dict((*_interpreter_files(), *_package_files(packages))).items():
            if name.endswith(".py") and not name.startswith(KEPT_AS_SOURCE) and (compiled := _compiled(file, name)):
                _add_bytes(archive, f"{name}c", compiled)
            else:
                archive.add(file, name)


def _interpreter_files() -> Iterator[tuple[str, Path]]:
    yield "bin/interpreter", Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    base = Path(sys.base_prefix)
    # A conda Python brings its own OpenSSL, SQLite and the like; any other uses the system's.
    for library in (base / "lib").glob("lib*.so.*" if (base / "conda-meta").exists() else "libpython3*.so*"):
        yield f"lib/{library.name}", library
    standard = Path(sysconfig.get_path("stdlib"))
    for folder, subfolders, names in os.walk(standard):
        subfolders[:] = [name for name in subfolders if name not in LEFT_OUT_STANDARD and "config-" not in name]
        for file in (Path(folder, name) for name in names):
            if file.is_file():
                yield f"{LIBRARY}/{file.relative_to(standard)}", file


def _package_files(packages: list[Distribution]) -> Iterator[tuple[str, Path]]:
    for package in packages:
        if package.files is None:
            raise FadecastError(f"{package.name} does not list its files. Install fadecast in a virtual environment.")
        for entry in package.files:
            file = Path(str(entry.locate()))
            if not LEFT_OUT_FILES.search(str(entry)) and file.is_file():
                yield f"packages/{entry}", file


def _compiled(file: Path, name: str) -> bytes | None:
    """A .pyc of the kind that Python trusts without looking at the source (PEP 552)."""
    try:
        with warnings.catch_warnings(action="ignore"):
            code = SourceFileLoader(name, str(file)).get_code(name)  # From __pycache__, if that is up to date.
    except (SyntaxError, ValueError):  # A template, or a file for another Python.
        return None
    unchecked_hash = (1).to_bytes(4, "little") + bytes(8)
    return importlib.util.MAGIC_NUMBER + unchecked_hash + marshal.dumps(code)


def _add_bytes(archive: tarfile.TarFile, name: str, content: bytes, mode: int = 0o644) -> None:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = len(content), mode
    archive.addfile(entry, io.BytesIO(content))


def _write_jars(path: Path, jars: list[Path]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for jar in jars:
            archive.write(jar, jar.name)


def _code_zip() -> bytes:
    """Entries carry no date, so the same code gives the same bytes."""
    files = sorted(file for package in CODE_PACKAGES for file in (CODE_ROOT / package).rglob("*"))
    own = distribution("fadecast")
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        metadata = f"Metadata-Version: 2.1\nName: fadecast\nVersion: {own.version}\n"
        archive.writestr(_undated(f"fadecast-{own.version}.dist-info/METADATA"), metadata)
        for file in files:
            if file.is_file() and "__pycache__" not in file.parts:
                archive.writestr(_undated(str(file.relative_to(CODE_ROOT))), file.read_bytes())
    return stream.getvalue()


def _undated(name: str) -> zipfile.ZipInfo:
    entry = zipfile.ZipInfo(name)
    entry.compress_type, entry.external_attr = zipfile.ZIP_DEFLATED, (0o755 if name.endswith(".sh") else 0o644) << 16
    return entry


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(parts)).hexdigest()[:12]
