"""S3, or a server that speaks it. Credentials, region and endpoint come from AWS's usual variables, files and roles."""

import functools
import io
import os
from collections.abc import Iterator
from typing import IO, Any

SCHEME = "s3://"
BUFFER_BYTES = 1 << 20


def s3_filesystem() -> Any:
    """Arrow's own client behind fsspec. It keeps no listings, so it sees at once what another process has written."""
    return _filesystem(frozenset(item for item in os.environ.items() if item[0].startswith("AWS_")))


def open_file(path: str, mode: str) -> IO[bytes]:
    client = s3_filesystem().fs
    if mode == "rb":
        return io.BufferedReader(client.open_input_file(path), BUFFER_BYTES)
    return io.BufferedWriter(client.open_output_stream(path, compression=None), BUFFER_BYTES)


def is_folder(path: str) -> bool:
    """Raises if S3 refuses to say, where fsspec would answer no."""
    return bool(s3_filesystem().fs.get_file_info(path).type.name == "Directory")


def files_below(path: str) -> Iterator[tuple[str, int, float]]:
    """Each file's path within the folder, size and Unix time, from one listing."""
    from pyarrow.fs import FileSelector

    for found in s3_filesystem().fs.get_file_info(FileSelector(path, recursive=True)):
        if found.is_file:
            yield found.path.removeprefix(f"{path}/"), found.size, found.mtime.timestamp()


def delta_options() -> dict[str, str]:
    """What `deltalake`, which has a client of its own, needs beyond the environment."""
    return {"aws_allow_http": "true"} if os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://") else {}


def explain_s3_error(text: str) -> str | None:
    """The cause and the fix, if `text` is an error of the S3 client."""
    if "AWS Error" not in text:
        return None
    return (
        f"Cannot use S3. {text.rstrip('.')}. Check the bucket, AWS_REGION, AWS_ENDPOINT_URL and the credentials: "
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, a profile, a role or the Airflow connection."
    )


@functools.cache
def _filesystem(aws_variables: frozenset[tuple[str, str]]) -> Any:
    from fsspec.implementations.arrow import ArrowFSWrapper
    from pyarrow.fs import S3FileSystem

    variables = dict(aws_variables)
    client = S3FileSystem(
        endpoint_override=variables.get("AWS_ENDPOINT_URL"),
        region=variables.get("AWS_REGION"),
        allow_delayed_open=True,  # A small file then takes one request, not three.
    )
    return ArrowFSWrapper(client, skip_instance_cache=True)
