"""Packing this Python with fadecast's dependencies, so that it runs on a node that has neither."""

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
EXCLUDED_PACKAGES = ("apache-airflow", "pyspark-client", "matplotlib", "psycopg", "libclang", "tensorboard")
EXCLUDED_FILES = re.compile(r"^\.\.|^pyspark/(jars|python|examples|data)/|(^|/)(tests|include)/|\.(pyc|pyi|h)$")
# A node sets the permissions of every file that it unpacks, which is slow, so modules travel as bytecode alone.
# The exception is AutoGraph, which reads its own source.
KEPT_AS_SOURCE = "packages/tensorflow/python/autograph/"
EXCLUDED_STDLIB_FOLDERS = {"site-packages", "dist-packages", "test", "idlelib", "tkinter", "ensurepip", "__pycache__"}
TENSORFLOW_PACKAGES = ("tensorflow", "tensorflow-cpu")
# The folder in which Python looks for its standard library is fixed at build time. On RHEL, Fedora and SUSE: `lib64`.
STDLIB_FOLDER = f"{sys.platlibdir}/python{sys.version_info.major}.{sys.version_info.minor}"

# The archive's `bin/python`, which runs the packed interpreter, so that the nodes need no Python of their own.
# Child processes use the packed Python too, whether or not they are started by `sys.executable`.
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


def archive_inputs(packages: list[Distribution]) -> list[str]:
    """Return the versions and packing rules that decide the archive's content, to be hashed into its name."""
    rules = [LAUNCHER, EXCLUDED_FILES.pattern, KEPT_AS_SOURCE, STDLIB_FOLDER]
    versions = [f"{package.name} {package.version}" for package in packages]
    return [sys.version, sysconfig.get_platform(), *rules, *versions]


def require_tensorflow(gpus: int) -> str:
    """Return the name of the installed TensorFlow package: `tensorflow` or `tensorflow-cpu`.

    Raises:
        FadecastError: If neither is installed.
        UsageError: If both are, or if `gpus` > 0 and only `tensorflow-cpu` is.
    """
    found = {}
    for name in TENSORFLOW_PACKAGES:
        for package in distributions(name=name):
            found[package.name.replace("_", "-")] = package.version
    if not found:
        raise FadecastError("TensorFlow is not installed. Install fadecast again, with its dependencies.")
    fix = GPU_INSTALL.format(version=max(found.values()))
    if len(found) > 1:
        raise UsageError(f"tensorflow and tensorflow-cpu are both installed, and overwrite each other's files. {fix}")
    if gpus and "tensorflow-cpu" in found:
        raise UsageError(f"`spark.executor_gpus` is set, but tensorflow-cpu cannot use a GPU. {fix}")
    return next(iter(found))


def needed_packages(gpus: int) -> list[Distribution]:
    """Return the installed packages that fadecast needs in a container, directly or not, with CUDA if `gpus` > 0."""
    found: dict[str, Distribution] = {}
    tensorflow = require_tensorflow(gpus)
    # `visited` and `waiting` hold pairs of a package's name and one of its extras.
    visited = set()
    waiting = [("fadecast", ""), (tensorflow, "and-cuda" if gpus else "")]
    while waiting:
        name, extra = waiting.pop()
        is_other_tensorflow = name in TENSORFLOW_PACKAGES and name != tensorflow
        if (name, extra) in visited or is_other_tensorflow or name.startswith(EXCLUDED_PACKAGES):
            continue
        visited.add((name, extra))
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
    """Write a .tar.gz with this Python interpreter, its standard library and the packages, mostly as bytecode."""
    with tarfile.open(path, "w:gz", compresslevel=1, dereference=True, format=tarfile.GNU_FORMAT) as archive:
        _add_bytes(archive, "bin/python", LAUNCHER.encode(), mode=0o755)
        files = dict(_interpreter_files()) | dict(_package_files(packages))
        for name, file in files.items():
            should_compile = name.endswith(".py") and not name.startswith(KEPT_AS_SOURCE)
            if should_compile and (compiled := _compile_to_pyc(file, name)):
                _add_bytes(archive, f"{name}c", compiled)
            else:
                archive.add(file, name)


def _interpreter_files() -> Iterator[tuple[str, Path]]:
    """Yield the name in the archive and the local path of the interpreter, its libraries and its standard modules."""
    yield "bin/interpreter", Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    base = Path(sys.base_prefix)
    # A conda Python brings its own OpenSSL, SQLite and the like; any other uses the system's.
    pattern = "lib*.so.*" if (base / "conda-meta").exists() else "libpython3*.so*"
    for library in (*(base / "lib").glob(pattern), *(base / sys.platlibdir).glob(pattern)):
        yield f"lib/{library.name}", library
    standard = Path(sysconfig.get_path("stdlib"))
    for folder, subfolders, names in os.walk(standard):
        subfolders[:] = [name for name in subfolders if name not in EXCLUDED_STDLIB_FOLDERS and "config-" not in name]
        for file in (Path(folder, name) for name in names):
            if file.is_file():
                yield f"{STDLIB_FOLDER}/{file.relative_to(standard)}", file


def _package_files(packages: list[Distribution]) -> Iterator[tuple[str, Path]]:
    """Yield the name in the archive and the local path of each file that a container needs from the packages."""
    for package in packages:
        if package.files is None:
            raise FadecastError(f"{package.name} does not list its files. Install fadecast in a virtual environment.")
        for entry in package.files:
            file = Path(str(entry.locate()))
            if not EXCLUDED_FILES.search(str(entry)) and file.is_file():
                yield f"packages/{entry}", file


def _compile_to_pyc(file: Path, name: str) -> bytes | None:
    """Return a module as a .pyc that Python loads without its source (PEP 552), or None if it does not compile."""
    try:
        with warnings.catch_warnings(action="ignore"):
            code = SourceFileLoader(name, str(file)).get_code(name)  # From __pycache__, if that is up to date.
    except (SyntaxError, ValueError):  # A template, or a file for another Python.
        return None
    flags = (1).to_bytes(4, "little")  # Hash-based and unchecked.
    unused_source_hash = bytes(8)
    return importlib.util.MAGIC_NUMBER + flags + unused_source_hash + marshal.dumps(code)


def _add_bytes(archive: tarfile.TarFile, name: str, content: bytes, mode: int = 0o644) -> None:
    """Add a file with this content and these permissions to the archive."""
    entry = tarfile.TarInfo(name)
    entry.size = len(content)
    entry.mode = mode
    archive.addfile(entry, io.BytesIO(content))
