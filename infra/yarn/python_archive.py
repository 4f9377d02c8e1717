"""Packs this Python with fadecast's dependencies, so that it runs on a node that has neither."""

import importlib.util
import io
import marshal
import os
import re
import sys
import sysconfig
import tarfile
import warnings
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from importlib.metadata import Distribution, PackageNotFoundError, distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from fadecast.schemas.errors import FadecastError, UsageError

# No container uses these.
LEFT_OUT_PACKAGES = ("apache-airflow", "pyspark-client", "matplotlib", "psycopg", "libclang", "tensorboard")
LEFT_OUT_FILES = re.compile(r"^\.\.|^pyspark/(jars|python|examples|data)/|(^|/)(tests|include)/|\.(pyc|pyi|h)$")
# A node sets the rights of every file that it unpacks, so modules travel as bytecode alone. AutoGraph reads its source.
KEPT_AS_SOURCE = "packages/tensorflow/python/autograph/"
LEFT_OUT_STANDARD = {"site-packages", "dist-packages", "test", "idlelib", "tkinter", "ensurepip", "__pycache__"}
TENSORFLOWS = ("tensorflow", "tensorflow-cpu")
# Python looks for its library where it was built to: in `lib64` on RHEL, Fedora and SUSE.
LIBRARY = f"{sys.platlibdir}/python{sys.version_info.major}.{sys.version_info.minor}"

# The nodes need no Python of their own. Child processes start through this too, by `sys.executable` or not.
LAUNCHER = """\
#!/bin/sh
root=$(cd "$(dirname "$0")/.." && pwd)
export PYTHONHOME="$root" PYTHONNOUSERSITE=1 PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$root/packages"
export LD_LIBRARY_PATH="$root/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
exec "$root/bin/interpreter" "$@"
"""
GPU_INSTALL = (
    "Install fadecast with its `gpu` extra, then run `pip uninstall tensorflow-cpu` and "
    "`pip install --force-reinstall --no-deps tensorflow=={version}`."
)


def recipe(packages: list[Distribution]) -> list[str]:
    """Everything that decides the archive's content."""
    rules = [LAUNCHER, LEFT_OUT_FILES.pattern, KEPT_AS_SOURCE, LIBRARY]
    return [sys.version, sysconfig.get_platform(), *rules, *(f"{p.name} {p.version}" for p in packages)]


def require_tensorflow(gpus: int) -> str:
    """The name of the one TensorFlow package that is installed, if it can use `gpus` GPUs."""
    found = {p.name.replace("_", "-"): p.version for name in TENSORFLOWS for p in distributions(name=name)}
    if not found:
        raise FadecastError("TensorFlow is not installed. Install fadecast again, with its dependencies.")
    fix = GPU_INSTALL.format(version=max(found.values()))
    if len(found) > 1:
        raise UsageError(f"tensorflow and tensorflow-cpu are both installed, and overwrite each other's files. {fix}")
    if gpus and "tensorflow-cpu" in found:
        raise UsageError(f"`spark.executor_gpus` is set, but tensorflow-cpu cannot use a GPU. {fix}")
    return next(iter(found))


def needed_packages(gpus: int) -> list[Distribution]:
    """Lists fadecast's dependencies and theirs, so that development tools in the same environment stay behind."""
    found: dict[str, Distribution] = {}
    tensorflow = require_tensorflow(gpus)
    seen, waiting = set(), [("fadecast", ""), (tensorflow, "and-cuda" if gpus else "")]
    while waiting:
        name, extra = wanted = waiting.pop()
        is_other_tensorflow = name in TENSORFLOWS and name != tensorflow
        if wanted in seen or is_other_tensorflow or name.startswith(LEFT_OUT_PACKAGES):
            continue
        seen.add(wanted)
        try:
            found[name] = distribution(name)
        except PackageNotFoundError:
            what = "`fadecast[gpu]`" if gpus else "fadecast"
            raise FadecastError(f"The package {name} is missing. Install {what} again.") from None
        for needed in map(Requirement, found[name].requires or ()):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                waiting += [(canonicalize_name(needed.name), option) for option in ("", *needed.extras)]
    return [package for name, package in sorted(found.items()) if name != "fadecast"]


def write_environment(path: Path, packages: list[Distribution]) -> None:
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
    pattern = "lib*.so.*" if (base / "conda-meta").exists() else "libpython3*.so*"
    for library in (*(base / "lib").glob(pattern), *(base / sys.platlibdir).glob(pattern)):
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
    """Compiles a module to a .pyc of the kind that Python trusts without looking at the source (PEP 552)."""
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
