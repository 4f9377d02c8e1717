"""Access to S3, or to a compatible server.

Credentials, region and endpoint come from AWS's usual variables, files and roles.
"""

import functools
import io
import os
import re
from collections.abc import Iterator
from typing import IO, Any

SCHEME = "s3://"
BUFFER_BYTES = 1 << 20
# Names a role to assume with the credentials that the usual chain finds. `deltalake` reads this variable itself.
ROLE_VARIABLE = "AWS_IAM_ROLE_ARN"
UNUSABLE_KEY = "its key has `//`, `/./` or `/../` in it, so copy it to a plain key"
# Matches an error of Arrow's S3 client, or of that of `deltalake`.
CLIENT_ERROR = re.compile(r"AWS Error|Generic S3 error|Error performing [A-Z]+ http|provided credentials")


def s3_filesystem() -> Any:
    """Return Arrow's S3 client as an fsspec file system, for the current AWS_* variables.

    It caches no listings, so it sees at once what another process has written.
    """
    aws_variables = frozenset((name, value) for name, value in os.environ.items() if name.startswith("AWS_"))
    return _cached_filesystem(aws_variables)


def open_file(path: str, mode: str) -> IO[bytes]:
    """Open the object at `bucket/key` as a buffered file, in mode "rb" or "wb"."""
    client = s3_filesystem().fs
    if mode == "rb":
        return io.BufferedReader(client.open_input_file(path), BUFFER_BYTES)
    return io.BufferedWriter(client.open_output_stream(path, compression=None), BUFFER_BYTES)


def is_folder(path: str) -> bool:
    """Return whether `bucket/prefix` is a folder. Raise if S3 denies the request, where fsspec would return False."""
    return bool(s3_filesystem().fs.get_file_info(path).type.name == "Directory")


def files_below(path: str) -> Iterator[tuple[str, int, float, str]]:
    """Yield (relative path, size in bytes, modification time in Unix seconds, error) for each file below a folder.

    These are the fields of `storage.FileEntry`. The error is empty, unless the file's key cannot be opened.
    """
    from pyarrow.fs import FileSelector

    for found in s3_filesystem().fs.get_file_info(FileSelector(path, recursive=True)):
        if found.is_file:
            name = found.path.removeprefix(f"{path}/")
            # S3 allows any key, but Arrow's client opens only those that are plain paths.
            is_plain = not {"", ".", ".."} & set(name.split("/"))
            error = "" if is_plain else UNUSABLE_KEY
            yield name, found.size, found.mtime.timestamp(), error


def delta_options() -> dict[str, str]:
    """Return the storage options that the separate S3 client in `deltalake` needs beyond the environment."""
    # With an endpoint other than Amazon's, it would look for no profile and assume no role unless it is made to.
    options = {"AWS_FORCE_CREDENTIAL_LOAD": "true"}
    if os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://"):
        options["aws_allow_http"] = "true"
    return options


def explain_s3_error(text: str) -> str | None:
    """Return the cause and the fix on one line, if `text` is an error of either S3 client or a traceback with one."""
    if not (errors := [line for line in text.splitlines() if CLIENT_ERROR.search(line)]):
        return None
    cause = errors[-1].strip().rstrip(".")
    return (
        f"Cannot use S3. {cause}. Check the bucket, AWS_REGION, AWS_ENDPOINT_URL and the credentials: "
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a profile, a role or the Airflow connection."
    )


@functools.cache
def _cached_filesystem(aws_variables: frozenset[tuple[str, str]]) -> Any:
    """Return the S3 file system for these AWS_* variables, creating one for each distinct set."""
    from fsspec.implementations.arrow import ArrowFSWrapper
    from pyarrow.fs import S3FileSystem

    variables = dict(aws_variables)
    client = S3FileSystem(
        endpoint_override=variables.get("AWS_ENDPOINT_URL"),
        region=variables.get("AWS_REGION"),
        role_arn=variables.get(ROLE_VARIABLE),
        allow_delayed_open=True,  # A small file then takes one request, not three.
    )
    return ArrowFSWrapper(client, skip_instance_cache=True)
