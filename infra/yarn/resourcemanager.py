"""The ResourceManager's REST API."""

import getpass
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import requests

from infra.yarn.configuration import read_hadoop_conf, resourcemanager_urls
from schemas.errors import UnansweredError
from schemas.settings import Settings

LIVE_STATES = "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING"
TIMEOUT_S = (3, 15)
KILL_WAIT_S = 10

Json = dict[str, Any]


@dataclass(frozen=True)
class ResourceManager:
    urls: Sequence[str]

    @classmethod
    def of(cls, settings: Settings) -> "ResourceManager":
        return cls(resourcemanager_urls(read_hadoop_conf(settings)))

    def nodes(self) -> list[Json]:
        return listed(self._call("GET", "nodes", {"states": "RUNNING"}).get("nodes"), "node")

    def scheduler(self) -> Json:
        return dict((self._call("GET", "scheduler").get("scheduler") or {}).get("schedulerInfo") or {})

    def live_applications(self, tag: str) -> list[Json]:
        return listed(self._call("GET", "apps", {"states": LIVE_STATES, "applicationTags": tag}).get("apps"), "app")

    def application(self, application_id: str) -> Json:
        return dict(self._call("GET", f"apps/{application_id}").get("app") or {})

    def kill_tagged(self, tag: str) -> list[str]:
        """Kills the live applications with this tag, waits a little for their room, and returns their ids."""
        doomed = [application["id"] for application in self.live_applications(tag)]
        for application_id in doomed:
            self._call("PUT", f"apps/{application_id}/state", body={"state": "KILLED"})
        deadline = time.monotonic() + KILL_WAIT_S
        while doomed and time.monotonic() < deadline and self.live_applications(tag):
            time.sleep(0.2)
        return doomed

    def _call(self, method: str, path: str, query: dict[str, str] | None = None, body: Json | None = None) -> Json:
        """Tries each address. A standby redirects to the active one, or answers in plain text if there is none."""
        faults = []
        with requests.Session() as session:
            session.trust_env = False  # A proxy meant for the internet does not reach the cluster.
            for url in self.urls:
                try:
                    reply = session.request(
                        method,
                        f"{url}/ws/v1/cluster/{path}",
                        params={"user.name": hadoop_user(), **(query or {})},
                        json=body,
                        headers={"Accept": "application/json"},
                        timeout=TIMEOUT_S,
                        verify=os.environ.get("REQUESTS_CA_BUNDLE") or True,
                    )
                    reply.raise_for_status()
                    return dict(reply.json() or {})
                except requests.HTTPError:
                    faults.append(f"{url} answered {reply.status_code} {reply.reason}")
                except requests.JSONDecodeError:
                    faults.append(f"{url} is on standby or is no ResourceManager")
                except requests.RequestException as error:
                    faults.append(f"{url} gave a {type(error).__name__}")
        raise UnansweredError("; ".join(faults) or "yarn-site.xml names no ResourceManager")


def hadoop_user() -> str:
    return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()


def listed(wrapper: Any, name: str) -> list[Json]:
    """Hadoop wraps a list as {name: [...]}. Versions differ: none is null or {}, and one may lack its brackets."""
    items = wrapper.get(name) if isinstance(wrapper, dict) else wrapper
    return [items] if isinstance(items, dict) else list(items or [])
