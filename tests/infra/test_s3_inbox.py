"""An inbox on S3, served by a stand-in that keeps keys as they are. The real server of tests/cluster tidies them."""

import os
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import pyarrow.fs
import pytest
from packaging.requirements import Requirement

from fadecast.infra import s3
from fadecast.infra.storage import Location
from fadecast.jobs.ingest.mirror import mirrored_inbox, update_mirror
from fadecast.jobs.lake import Lake
from fadecast.schemas.settings import load_settings
from fadecast.schemas.tables.ingest import FILES

TABLE = b"cycle,discharge_capacity_ah\n1,1.0\n2,0.99\n3,0.98\n"
KEYS = ["inbox//c.csv", "inbox/a.csv", "inbox/lot//b.csv"]


class Bucket(BaseHTTPRequestHandler):
    """Lists KEYS, and gives TABLE for each of them."""

    def do_HEAD(self):
        self.answer(200 if self.path.removeprefix("/lab/") in KEYS else 404, TABLE, with_body=False)

    def do_GET(self):
        if "list-type" not in urlsplit(self.path).query:
            return self.answer(200, TABLE)
        facts = f"<Size>{len(TABLE)}</Size><LastModified>2026-01-01T00:00:00Z</LastModified>"
        listing = "".join(f"<Contents><Key>{key}</Key>{facts}</Contents>" for key in KEYS)
        return self.answer(200, f"<ListBucketResult><KeyCount>3</KeyCount>{listing}</ListBucketResult>".encode())

    def answer(self, status, body, with_body=True):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if with_body:
            self.wfile.write(body)

    def log_message(self, *_):
        """Keeps the test's output free of requests."""


@pytest.fixture
def inbox(monkeypatch):
    for inherited in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(inherited)
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield Location("s3://lab/inbox")
        server.shutdown()


def test_a_key_with_two_slashes_is_refused_alone(inbox, fadecast, settings):
    code, _, said = fadecast("load", inbox)

    statuses = {row["path"]: row["status"] for row in Lake.of(settings).snapshot().rows(FILES)}
    assert (code, statuses) == (0, {"/c.csv": "refused", "a.csv": "loaded", "lot//b.csv": "refused"})
    assert "copy it to a plain key" in said


def test_containers_on_yarn_read_a_mirror_and_so_need_no_credentials(inbox, home, tmp_path):
    on_yarn = load_settings(home, {"FADECAST_SPARK__MASTER": "yarn", "FADECAST_STORAGE__ROOT": "hdfs://namenode/lab"})
    assert mirrored_inbox(on_yarn, inbox).uri == "hdfs://namenode/lab/staged-inbox"

    mirror = Location(str(tmp_path / "mirror"))
    copied, unreadable = update_mirror(inbox, inbox.walk(), mirror)

    assert ([entry.path for entry in copied], list(unreadable)) == (["a.csv"], ["/c.csv", "lot//b.csv"])
    assert (mirror / "a.csv").read_bytes() == TABLE
    assert update_mirror(inbox, inbox.walk(), mirror)[0] == []


def test_arrows_client_is_given_the_role_that_deltalake_assumes(inbox, monkeypatch):
    monkeypatch.setenv("AWS_IAM_ROLE_ARN", "arn:aws:iam::1:role/lab")

    with mock.patch.object(pyarrow.fs, "S3FileSystem") as client:  # The real one would ask Amazon for the role.
        s3.s3_filesystem()

    assert client.call_args.kwargs["role_arn"] == "arn:aws:iam::1:role/lab"


def test_a_pyarrow_whose_s3_client_lacks_our_options_is_not_installed():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    (arrow,) = (one for one in map(Requirement, project["dependencies"]) if one.name == "pyarrow")

    assert list(arrow.specifier.filter(["20.0.0", "21.0.0"])) == ["21.0.0"]
