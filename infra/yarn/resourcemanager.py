"""The ResourceManager's REST API."""

import json
import os
import ssl
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import requests

from fadecast.infra.yarn.hadoop_conf import hadoop_user, read_hadoop_conf, resourcemanager_urls
from fadecast.schemas.errors import ResourceManagerUnavailableError, UsageError
from fadecast.schemas.settings import Settings

LIVE_STATES = "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING"
TIMEOUT_S = (3, 15)
KILL_WAIT_S = 10
JSON_HEADERS = {"Accept": "application/json", "Content-Type": "application/json"}

Json = dict[str, Any]


class RefusedError(ResourceManagerUnavailableError):
    """A ResourceManager runs, but will not answer us."""


@dataclass(frozen=True)
class ResourceManager:
    urls: Sequence[str]
    ca_file: str | None = None

    @classmethod
    def from_settings(cls, settings: Settings) -> "ResourceManager":
        own = settings.spark.ca_file and settings.resolve(str(settings.spark.ca_file))
        ca_file = own or os.environ.get("REQUESTS_CA_BUNDLE") or ssl.get_default_verify_paths().cafile
        if ca_file and not os.access(ca_file, os.R_OK):
            raise UsageError(f"The CA certificate {ca_file} cannot be read. Correct `spark.ca_file`.")
        return cls(resourcemanager_urls(read_hadoop_conf(settings)), ca_file)

    def nodes(self) -> list[Json]:
        return listed(self.call("GET", "nodes", {"states": "RUNNING"}).get("nodes"), "node")

    def scheduler(self) -> Json:
        return dict((self.call("GET", "scheduler").get("scheduler") or {}).get("schedulerInfo") or {})

    def live_applications(self, tag: str) -> list[Json]:
        return listed(self.call("GET", "apps", {"states": LIVE_STATES, "applicationTags": tag}).get("apps"), "app")

    def application(self, application_id: str) -> Json:
        return dict(self.call("GET", f"apps/{application_id}").get("app") or {})

    def kill_tagged(self, tag: str) -> list[str]:
        """Kills the live applications with this tag, waits a little for their room, and returns their ids."""
        found = [application["id"] for application in self.live_applications(tag)]
        for application_id in found:
            self.call("PUT", f"apps/{application_id}/state", body={"state": "KILLED"})
        deadline = time.monotonic() + KILL_WAIT_S
        while found and time.monotonic() < deadline and self.live_applications(tag):
            time.sleep(0.2)
        return found

    def call(self, method: str, path: str, query: dict[str, str] | None = None, body: Json | None = None) -> Json:
        """Tries each address. A standby redirects to the active one, or answers in plain text if there is none."""
        faults, kind = [], ResourceManagerUnavailableError
        for url in self.urls:
            parameters = {"user.name": hadoop_user(), **(query or {})}
            request = requests.Request(
                method, f"{url}/ws/v1/cluster/{path}", JSON_HEADERS, params=parameters, json=body
            )
            try:
                return dict(json.loads(self._send(request.prepare()) or "{}") or {})
            except RefusedError as refusal:
                faults.append(f"{url} {refusal}")
                kind = RefusedError
            except requests.exceptions.SSLError:
                faults.append(f"{url} has a certificate that is not trusted, so set `spark.ca_file` to its CA's")
            except requests.RequestException as error:
                faults.append(f"{url} gave a {type(error).__name__}")
            except json.JSONDecodeError:
                faults.append(f"{url} is on standby or is no ResourceManager")
        cause = "; ".join(faults) or "yarn-site.xml names none"
        raise kind(f"the ResourceManager could not be asked ({cause})")

    def _send(self, request: requests.PreparedRequest) -> str:
        with requests.Session() as session:
            session.trust_env = False  # A proxy meant for the internet does not reach the cluster.
            reply = session.send(request, timeout=TIMEOUT_S, verify=self.ca_file or True)
        if reply.status_code == 401 and "Negotiate" in reply.headers.get("WWW-Authenticate", ""):
            return self._send_with_ticket(reply.request)
        if reply.status_code in (401, 403):
            raise RefusedError(f"answered {reply.status_code} {reply.reason}")
        reply.raise_for_status()
        return reply.text

    def _send_with_ticket(self, request: requests.PreparedRequest) -> str:
        """SPNEGO, through curl: Python's Kerberos packages have no Linux wheels, and would need a compiler."""
        command = ["curl", "-q", "--silent", "--show-error", "--fail", "--noproxy", "*", "--negotiate", "--user", ":"]
        command += ["--location-trusted", "--max-time", str(TIMEOUT_S[1]), "--request", str(request.method)]
        command += [word for header in JSON_HEADERS.items() for word in ("--header", ": ".join(header))]
        command += ["--cacert", self.ca_file] if self.ca_file else []
        command += ["--data", request.body.decode()] if isinstance(request.body, bytes) else []
        try:
            done = subprocess.run([*command, "--url", str(request.url)], capture_output=True, text=True)
        except FileNotFoundError:
            raise RefusedError("wants a Kerberos login, which needs `curl` on the PATH") from None
        if done.returncode:
            raise RefusedError(f"wants a Kerberos login, and refused ours: {done.stderr.strip()}")
        return done.stdout


def listed(wrapper: Any, name: str) -> list[Json]:
    """Hadoop wraps a list as {name: [...]}. Versions differ: none is null or {}, and one may lack its brackets."""
    items = wrapper.get(name) if isinstance(wrapper, dict) else wrapper
    return [items] if isinstance(items, dict) else list(items or [])
