"""A real PostgreSQL server of the tests' own on loopback, and a PgBouncer in transaction mode before it."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg

PASSWORD = "not-in-any-log-7Qx"
# Round robin hands each transaction another session, as a busy pool does.
PGBOUNCER = """\
[databases]
postgres = host=127.0.0.1 port={port}
by_statement = host=127.0.0.1 port={port} dbname=postgres pool_mode=statement
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {pooled_port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
server_round_robin = 1
server_login_retry = 1
query_wait_timeout = 20
"""


def _program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    found = debian[-1] if debian else shutil.which(name) or shutil.which(name, path="/usr/sbin")
    assert found, f"`{name}` is not installed: run tests/cluster/install-servers.sh"
    return str(found)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class PostgresServer:
    def __init__(self):
        # PostgreSQL refuses to run as root, and its own user cannot enter pytest's folders.
        self._user = "postgres" if os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="fadecast-postgres-"))
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free, socket.create_server(("127.0.0.1", 0)) as other:
            self.port, self.pooled_port = free.getsockname()[1], other.getsockname()[1]
        self._run("initdb", "-D", "data", "-U", "lab", "-A", "scram-sha-256", "-E", "UTF8", "--pwfile=password", "-N")

    @property
    def url(self):
        return f"postgresql://lab@127.0.0.1:{self.port}/postgres"

    @property
    def pooled_url(self):
        return f"postgresql://lab@127.0.0.1:{self.pooled_port}/postgres"

    @contextlib.contextmanager
    def running(self):
        (self._folder / "users.txt").write_text(f'"lab" "{PASSWORD}"')
        (self._folder / "pgbouncer.ini").write_text(PGBOUNCER.format(port=self.port, pooled_port=self.pooled_port))
        self.start()
        command = [_program("pgbouncer"), "--quiet", "pgbouncer.ini"]
        with subprocess.Popen(command, cwd=self._folder, user=self._user) as pgbouncer:
            try:
                while pgbouncer.poll() is None and not _listens(self.pooled_port):
                    time.sleep(0.05)
                yield self
            finally:
                pgbouncer.kill()
                self.stop()
                shutil.rmtree(self._folder)

    def connect(self, pooled=False, **login):
        url = self.pooled_url if pooled else self.url
        return psycopg.connect(url, autocommit=True, **({"password": PASSWORD} | login))

    def pool_answers(self):
        """PgBouncer turns clients away for a while after its server has been down."""
        with contextlib.suppress(psycopg.OperationalError), self.connect(pooled=True) as session:
            return session.execute("select true").fetchone()[0]

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        if (self._folder / "data" / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "fast")

    def _run(self, program, *arguments):
        subprocess.run(
            [_program(program), *arguments], cwd=self._folder, user=self._user, check=True, capture_output=True
        )
