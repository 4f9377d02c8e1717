"""A site's own Airflow, which has never heard of fadecast, and a mail server for its alerts."""

import email
import email.policy
import json
import socket
import socketserver
import subprocess
import sys
import threading

import requests

from fadecast.infra.airflow.dag_files import installed_program
from fadecast.infra.airflow.server import AirflowServer
from tests.recipes import ROOT


def install_airflow(folder):
    uv = installed_program("uv")
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    wanted = [
        "apache-airflow",
        "apache-airflow-providers-apache-spark",
        "--constraint",
        ROOT / "requirements.lock",
    ]
    subprocess.run([uv, "pip", "install", "-q", "--compile-bytecode", "--python", folder, *wanted], check=True)


class SiteAirflow(AirflowServer):
    @classmethod
    def on_a_free_port(cls, environment, home, dags):
        with socket.create_server(("127.0.0.1", 0)) as free:
            return cls(environment / "bin" / "airflow", home, dags, free.getsockname()[1])

    @property
    def environment(self):
        """Only the DAG files say where fadecast is."""
        ours = ("FADECAST_", "PYTHONPATH", "VIRTUAL_ENV", "PGPASSWORD")
        inherited = {name: value for name, value in super().environment.items() if not name.startswith(ours)}
        return inherited | {
            "PATH": f"{self.program.parent}:/usr/bin:/bin",
            "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "3600",
        }

    def api(self, path, method="GET", body=None):
        login = {"username": "admin", "password": json.loads(self.password_file.read_text())["admin"]}
        with requests.Session() as session:
            session.trust_env = False
            token = session.post(f"{self.url}/auth/token", json=login, timeout=60).json()["access_token"]
            session.headers["Authorization"] = f"Bearer {token}"
            reply = session.request(method, f"{self.url}/api/v2/{path}", json=body, timeout=60)
        assert reply.ok, reply.text
        return reply.json()

    def trigger(self, dag, **conf):
        """Returns the run's address in the API."""
        self.api(f"dags/{dag}", "PATCH", {"is_paused": False})
        self.api(f"dags/{dag}/dagRuns", "POST", {"dag_run_id": "by-test", "logical_date": None, "conf": conf})
        return f"dags/{dag}/dagRuns/by-test"

    def task_states(self, run):
        return {task["task_id"]: task["state"] for task in self.api(f"{run}/taskInstances")["task_instances"]}

    def task_log(self, dag, task):
        files = sorted((self.home / "airflow" / "logs").glob(f"dag_id={dag}/*/task_id={task}/*.log"))
        return "".join(file.read_text() for file in files)


class MailServer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _SmtpSession)
        self.messages = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def bodies(self, subject):
        return [message.get_body().get_content() for message in self.messages if message["Subject"] == subject]


class _SmtpSession(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                content = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.messages.append(email.message_from_bytes(content, policy=email.policy.default))
            self.wfile.write(b"221 bye\r\n" if line.upper().startswith(b"QUIT") else b"250 ok\r\n")
