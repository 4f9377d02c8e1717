"""A client of the YARN ResourceManager's REST API."""

import json
import os
import ssl
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import requests

from fadecast.infra.yarn.hadoop_conf import hadoop_user, read_hadoop_conf, resourcemanager_urls
from fadecast.schemas.errors import ResourceManagerUnavailableError, UsageError
from fadecast.schemas.settings import Settings

LIVE_STATES = "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING"
CONNECT_TIMEOUT_S = 3
READ_TIMEOUT_S = 15
KILL_WAIT_S = 10
POLL_S = 0.2
JSON_HEADERS = {"Accept": "application/json", "Content-Type": "application/json"}

Json = dict[str, Any]


class RefusedError(ResourceManagerUnavailableError):
    """A ResourceManager is running, but has refused our login."""


@dataclass(frozen=True)
class ResourceManager:
    """A client of the REST API, whose methods return Hadoop's JSON.

    Attributes:
        urls: The web address of each ResourceManager. There are several under high availability.
        ca_file: The CA certificates to trust for HTTPS, or None for the default ones.
    """

    urls: Sequence[str]
    ca_file: str | None = None

    @classmethod
    def from_settings(cls, settings: Settings) -> "ResourceManager":
        """Return a client of the cluster that the Hadoop configuration names."""
        configured = settings.spark.ca_file and settings.resolve(str(settings.spark.ca_file))
        ca_file = configured or os.environ.get("REQUESTS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile
        if ca_file and not os.access(ca_file, os.R_OK):
            raise UsageError(f"The CA certificate {ca_file} cannot be read. Correct `spark.ca_file`.")
        return cls(resourcemanager_urls(read_hadoop_conf(settings)), ca_file)

    def nodes(self) -> list[Json]:
        """Return the running nodes."""
        return unwrap_list(self.call("GET", "nodes", {"states": "RUNNING"}).get("nodes"), "node")

    def scheduler(self) -> Json:
        """Return the scheduler's type and its tree of queues."""
        scheduler = self.call("GET", "scheduler").get("scheduler") or {}
        return dict(scheduler.get("schedulerInfo") or {})

    def live_applications(self, tag: str) -> list[Json]:
        """Return the applications with this tag that are waiting or running."""
        return unwrap_list(self.call("GET", "apps", {"states": LIVE_STATES, "applicationTags": tag}).get("apps"), "app")

    def application(self, application_id: str) -> Json:
        """Return the state and diagnostics of one application."""
        return dict(self.call("GET", f"apps/{application_id}").get("app") or {})

    def kill_tagged(self, tag: str) -> list[str]:
        """Kill the live applications with this tag, wait up to KILL_WAIT_S for them to end, and return their ids."""
        found = [application["id"] for application in self.live_applications(tag)]
        for application_id in found:
            self.call("PUT", f"apps/{application_id}/state", body={"state": "KILLED"})
        deadline = time.monotonic() + KILL_WAIT_S
        while found and time.monotonic() < deadline and self.live_applications(tag):
            time.sleep(POLL_S)
        return found

    def call(self, method: str, path: str, query: dict[str, str] | None = None, body: Json | None = None) -> Json:
        """Send a request for `/ws/v1/cluster/PATH` to each address in turn, and return the first JSON reply.

        A standby redirects to the active ResourceManager, or answers in plain text if there is none.

        Raises:
            ResourceManagerUnavailableError: If no address gives a reply. It is a RefusedError if one refused us.
        """
        faults = []
        error_class = ResourceManagerUnavailableError
        for url in self.urls:
            parameters = {"user.name": hadoop_user(), **(query or {})}
            request = requests.Request(
                method, f"{url}/ws/v1/cluster/{path}", JSON_HEADERS, params=parameters, json=body
            )
            try:
                reply_text = self._send(request.prepare())
                return dict(json.loads(reply_text or "{}") or {})
            except RefusedError as refusal:
                faults.append(f"{url} {refusal}")
                error_class = RefusedError
            except requests.exceptions.SSLError:
                faults.append(f"{url} has a certificate that is not trusted, so set `spark.ca_file` to its CA's")
            except requests.RequestException as error:
                faults.append(f"{url} gave a {type(error).__name__}")
            except json.JSONDecodeError:
                faults.append(f"{url} is on standby or is no ResourceManager")
        cause = "; ".join(faults) or "yarn-site.xml names none"
        raise error_class(f"the ResourceManager could not be asked ({cause})")

    def _send(self, request: requests.PreparedRequest) -> str:
        """Send one request and return the reply's text, logging in with Kerberos if the server asks for that."""
        with requests.Session() as session:
            session.trust_env = False  # A proxy meant for the internet does not reach the cluster.
            reply = session.send(request, timeout=(CONNECT_TIMEOUT_S, READ_TIMEOUT_S), verify=self.ca_file or True)
        if reply.status_code == HTTPStatus.UNAUTHORIZED and "Negotiate" in reply.headers.get("WWW-Authenticate", ""):
            return self._send_with_ticket(reply.request)
        if reply.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise RefusedError(f"answered {reply.status_code} {reply.reason}")
        reply.raise_for_status()
        return reply.text

    def _send_with_ticket(self, request: requests.PreparedRequest) -> str:
        """Send one request with our Kerberos ticket (SPNEGO), and return the reply's text.

        It runs curl, because Python's Kerberos packages have no Linux wheels and would need a compiler.
        """
        command = ["curl", "-q", "--silent", "--show-error", "--fail", "--noproxy", "*", "--negotiate", "--user", ":"]
        command += ["--location-trusted", "--max-time", str(READ_TIMEOUT_S), "--request", str(request.method)]
        for name, value in JSON_HEADERS.items():
            command += ["--header", f"{name}: {value}"]
        if self.ca_file:
            command += ["--cacert", self.ca_file]
        if isinstance(request.body, bytes):
            command += ["--data", request.body.decode()]
        try:
            completed = subprocess.run([*command, "--url", str(request.url)], capture_output=True, text=True)
        except FileNotFoundError:
            raise RefusedError("wants a Kerberos login, which needs `curl` on the PATH") from None
        if completed.returncode:
            raise RefusedError(f"wants a Kerberos login, and the request with one failed: {completed.stderr.strip()}")
        return completed.stdout


def unwrap_list(wrapper: Any, name: str) -> list[Json]:
    """Return the list that Hadoop's JSON wraps as {name: [...]}.

    Versions differ: an empty list may be null or {}, and a single item may lack its brackets.
    """
    items = wrapper.get(name) if isinstance(wrapper, dict) else wrapper
    return [items] if isinstance(items, dict) else list(items or [])
