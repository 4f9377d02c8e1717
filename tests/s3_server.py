"""A real S3 server of the tests' own on loopback: SeaweedFS, with one user and one bucket."""

import contextlib
import json
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from pyarrow.fs import AwsStandardS3RetryStrategy, S3FileSystem

KEY, SECRET, REGION, BUCKET = "lab", "not-in-any-log-3Zk", "us-east-1", "lab"
USERS = {
    "identities": [{"name": "lab", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}]
}
START_S = 120


@contextlib.contextmanager
def s3_server(folder):
    """Yields the environment of a client. It names endpoint, keys and region, so that no client looks further."""
    weed = shutil.which("weed") or shutil.which("weed", path=Path(sys.prefix, "seaweedfs", "bin"))
    assert weed, "SeaweedFS is not installed: run tests/cluster/install-servers.sh"
    (folder / "users.json").write_text(json.dumps(USERS))
    ports = _free_ports(f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc"))
    command = [
        *(weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.peers=none", "-master.volumeSizeLimitMB=64", "-volume.max=100", "-volume.minFreeSpace=0"),
        *("-filer", "-filer.localSocket=filer.sock"),
        *("-s3", "-s3.config=users.json", "-s3.localSocket=s3.sock", "-s3.port.iceberg=0"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            _make_bucket(endpoint, server)
            yield {
                "AWS_ENDPOINT_URL": endpoint,
                "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_REGION": REGION,
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            server.kill()


def _free_ports(names):
    with contextlib.ExitStack() as held:
        return {name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in names}


def _make_bucket(endpoint, server):
    """Waits until the server takes a file."""
    client = S3FileSystem(
        access_key=KEY, secret_key=SECRET, region=REGION, endpoint_override=endpoint, allow_bucket_creation=True,
        retry_strategy=AwsStandardS3RetryStrategy(max_attempts=1),
    )  # fmt: skip
    deadline = time.monotonic() + START_S
    while True:
        try:
            client.create_dir(BUCKET)
            with client.open_output_stream(f"{BUCKET}/ready") as stream:
                stream.write(b"yes")
            return
        except OSError:
            if server.poll() is not None or time.monotonic() > deadline:
                raise
            time.sleep(0.5)
