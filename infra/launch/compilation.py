"""A cache of what XLA compiles, for the next worker on this machine.

For a lab with few cells, compiling takes as long as the training itself.
"""

import contextlib
import os
import platform
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from fadecast.infra.cache import cache_folder, short_hash
from fadecast.schemas.units import DAY_S

CACHE_FLAG = "--tf_xla_persistent_cache_directory"
MAX_AGE_DAYS = 30


def compilation_folder() -> Path:
    """Return the cache folder for this TensorFlow version, processor and set of XLA flags.

    XLA names a file by its computation alone, but the machine code in it suits only one such combination.
    """
    import tensorflow as tf

    cpu_info = Path("/proc/cpuinfo")
    features = re.findall(r"^(?:flags|Features).*", cpu_info.read_text(), re.MULTILINE) if cpu_info.exists() else []
    machine = repr((tf.__version__, platform.machine(), features[:1], os.environ.get("XLA_FLAGS")))
    return cache_folder() / f"xla-{short_hash(machine.encode())}"


def remove_old_compilations() -> None:
    """Delete cached compilations that are older than `MAX_AGE_DAYS`.

    Each new shape of network adds files. One that is still in use is simply compiled again.
    """
    oldest_kept = time.time() - MAX_AGE_DAYS * DAY_S
    with contextlib.suppress(OSError):  # The cache may be read-only, or another home's maintenance may be cleaning it.
        for file in cache_folder().glob("xla-*/*"):
            if file.stat().st_mtime < oldest_kept:
                file.unlink()


@contextlib.contextmanager
def compilation_cache() -> Iterator[None]:
    """Turn on XLA's cache, and delete it if the block fails with an error that a damaged cache file causes.

    This must precede TensorFlow's first operation.
    """
    import tensorflow as tf

    folder = _enable_cache()
    try:
        yield
    except (tf.errors.OutOfRangeError, tf.errors.DataLossError, tf.errors.InternalError):
        if folder:  # A damaged file must not fail the retry too.
            shutil.rmtree(folder, ignore_errors=True)
        raise


def _enable_cache() -> Path | None:
    """Point XLA at the cache folder through TF_XLA_FLAGS, and return the folder.

    If the user has named a cache of their own, or the folder is unusable, it changes nothing and returns None.
    """
    flags = os.environ.get("TF_XLA_FLAGS", "")
    try:
        folder = compilation_folder()
        folder.mkdir(exist_ok=True)
    except OSError:
        return None
    can_be_quoted = "'" not in str(folder)
    if CACHE_FLAG in flags or not can_be_quoted or not os.access(folder, os.W_OK):
        return None
    os.environ["TF_XLA_FLAGS"] = f"{flags} {CACHE_FLAG}='{folder}'"
    return folder
