"""Keeping what XLA compiles for the next worker on this machine: compiling takes as long as training a small fleet."""

import contextlib
import hashlib
import os
import platform
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from fadecast.infra.cache import cache_folder

FLAG = "--tf_xla_persistent_cache_directory"
KEPT_DAYS = 30


def compilation_folder() -> Path:
    """XLA names a file by its computation alone, but machine code suits only one TensorFlow and one processor."""
    import tensorflow as tf

    cpu_info = Path("/proc/cpuinfo")
    features = re.findall(r"^(?:flags|Features).*", cpu_info.read_text(), re.MULTILINE) if cpu_info.exists() else []
    machine = repr((tf.__version__, platform.machine(), features[:1], os.environ.get("XLA_FLAGS")))
    return cache_folder() / f"xla-{hashlib.sha256(machine.encode()).hexdigest()[:12]}"


def remove_old_compilations() -> None:
    """Each new shape of network adds files. One that is still in use is compiled again."""
    oldest_kept = time.time() - KEPT_DAYS * 24 * 3600
    with contextlib.suppress(OSError):  # The cache may be read-only, or another home's maintenance may be at it.
        for file in cache_folder().glob("xla-*/*"):
            if file.stat().st_mtime < oldest_kept:
                file.unlink()


def _keep_compilations() -> Path | None:
    """Must precede TensorFlow's first operation. Where no cache can be written, every worker compiles for itself."""
    flags = os.environ.get("TF_XLA_FLAGS", "")
    with contextlib.suppress(OSError):
        (folder := compilation_folder()).mkdir(exist_ok=True)
        if FLAG not in flags and os.access(folder, os.W_OK) and "'" not in str(folder):
            os.environ["TF_XLA_FLAGS"] = f"{flags} {FLAG}='{folder}'"
            return folder
    return None


@contextlib.contextmanager
def reusing_compilations() -> Iterator[None]:
    import tensorflow as tf

    folder = _keep_compilations()
    try:
        yield
    except (tf.errors.OutOfRangeError, tf.errors.DataLossError, tf.errors.InternalError):
        # These are how a damaged file shows, and it must not fail the retry too.
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
        raise
