"""Replies take the shapes that Hadoop's "ResourceManager REST APIs" page documents. tests/cluster asks a real one."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest

from fadecast.infra.yarn.capacity import UnclearLimitsError, describe_yarn_cluster
from fadecast.infra.yarn.resourcemanager import ResourceManager
from fadecast.schemas.cluster import Resources
from fadecast.schemas.errors import ResourceManagerUnavailableError, UsageError
from fadecast.schemas.settings.spark import SparkSettings


@pytest.fixture
def serve():
    """Starts a server whose `answer(method, path, query)` gives a status, headers and a body."""
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def respond(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                address = urlsplit(self.path)
                status, headers, body = answer(self.command, address.path, parse_qs(address.query))
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

            do_GET = do_PUT = respond  # noqa: N815

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def replying(**bodies):
    return lambda method, path, query: (200, {}, bodies[path.removeprefix("/ws/v1/cluster/")])


def resource(cores, memory_mb, gpus=None):
    kinds = [] if gpus is None else [{"name": "yarn.io/gpu", "value": gpus}]
    return {"vCores": cores, "memory": memory_mb, "resourceInformations": {"resourceInformation": kinds}}


def node(name, **more):
    used = {"usedMemoryMB": 10_000, "usedVirtualCores": 5}
    return {"id": name, "availMemoryMB": 40_000, "availableVirtualCores": 45, **used, **more}


NODES = {"nodes": {"node": [node("a:1"), node("b:1")]}}  # 100 cores and 100,000 MB.


def capacity_queue(name, most, used=(0, 0), children=(), **more):
    queue = {"queueName": name, "absoluteMaxCapacity": most, "resourcesUsed": resource(*used)}
    queue |= {"AMResourceLimit": resource(10, 10_000), **more}
    return queue | ({"queues": {"queue": list(children)}} if children else {})


def capacity(*queues):
    return {
        "scheduler": {"schedulerInfo": {"type": "capacityScheduler", "queueName": "root", "queues": {"queue": queues}}}
    }


def fair_queue(name, most, used, children=None):
    queue = {"queueName": name, "maxResources": resource(*most), "usedResources": resource(*used)}
    return queue | ({"childQueues": children} if children else {})


def sensed(serve, scheduler, queue, nodes=NODES, conf=None):
    resourcemanager = ResourceManager([serve(replying(nodes=nodes, scheduler=scheduler))])
    return describe_yarn_cluster(resourcemanager, SparkSettings(queue=queue), conf or {})


@pytest.mark.parametrize("name", ["lab", "research.lab", "root.research.lab"])
def test_a_capacity_queue_is_held_by_its_own_limit_and_by_its_parents_use(serve, name):
    lab = capacity_queue("lab", 30.000002, used=(5, 5000), maximumAllocation=resource(8, 16_384))
    cluster = sensed(serve, capacity(capacity_queue("research", 50, (40, 10_000), [lab])), name)

    assert cluster.queue_limit == Resources(30, 30_000)
    assert cluster.queue_free == Resources(10, 25_000)
    assert cluster.largest_container[:2] == (8, 16_384)
    assert cluster.nodes[0].free == Resources(45, 40_000)


def test_one_user_gets_no_more_than_the_user_limit_factor_allows(serve, monkeypatch):
    monkeypatch.setenv("HADOOP_USER_NAME", "airflow")
    users = {"user": [{"username": name, "resourcesUsed": resource(4, 4000)} for name in ("airflow", "other")]}
    lab = capacity_queue("lab", 100, (8, 8000), absoluteCapacity=10, userLimitFactor=2, users=users)
    cluster = sensed(serve, capacity(lab), "lab")

    assert (cluster.queue_limit, cluster.queue_free) == (Resources(20, 20_000), Resources(16, 16_000))


def test_an_unknown_capacity_queue_is_refused_with_those_that_exist(serve):
    with pytest.raises(UsageError, match=r"no queue `lab`.*root\.a, root\.b"):
        sensed(serve, capacity(capacity_queue("a", 50), capacity_queue("b", 50)), "lab")


@pytest.mark.parametrize("wrapped", [lambda q: {"queue": [q]}, lambda q: {"queue": q}, lambda q: [q]])
def test_a_fair_queue_is_found_however_its_version_wraps_the_list(serve, wrapped):
    root = fair_queue("root", (100, 100_000), (10, 20_000), wrapped(fair_queue("root.lab", (12, 24_000), (2, 4000))))
    scheduler = {"scheduler": {"schedulerInfo": {"type": "fairScheduler", "rootQueue": root}}}
    cluster = sensed(serve, scheduler, "lab", conf={"yarn.scheduler.increment-allocation-mb": "512"})

    assert (cluster.queue_limit, cluster.queue_free) == (Resources(12, 24_000), Resources(10, 20_000))
    assert cluster.memory_step_mb == 512
    with pytest.raises(UnclearLimitsError):
        sensed(serve, scheduler, "made_on_demand")


def test_the_default_calculator_sets_no_limit_on_cores(serve):
    cluster = sensed(serve, capacity(capacity_queue("lab", 1, AMResourceLimit=resource(1, 1000))), "lab")

    assert (cluster.counts_cores, cluster.queue_limit.capped_at(cluster.total)) == (False, Resources(100, 1000))


def test_gpus_are_counted_and_labelled_nodes_are_not(serve):
    with_gpus = node("a:1", usedResource=resource(5, 10_000, gpus=1), availableResource=resource(45, 40_000, gpus=3))
    nodes = {"nodes": {"node": [with_gpus, node("b:1", nodeLabels=["reserved"])]}}
    (found,) = sensed(serve, capacity(capacity_queue("default", 100)), "default", nodes).nodes

    assert (found.gpus, found.free.gpus) == (4, 3)


@pytest.mark.parametrize("empty", [None, {}, ""])
def test_empty_replies_are_empty_lists(serve, empty):
    resourcemanager = ResourceManager([serve(replying(nodes={"nodes": empty}, apps={"apps": empty}))])

    assert resourcemanager.nodes() == resourcemanager.live_applications("tag") == []


def test_a_standby_redirects_questions_and_kills_to_the_active_one(serve):
    live = [{"id": "application_1_0007"}]

    def active(method, path, query):
        if (method, path) == ("PUT", "/ws/v1/cluster/apps/application_1_0007/state"):
            live.clear()
            return 202, {}, {"state": "RUNNING"}
        return 200, {}, {"apps": {"app": live} if query["applicationTags"] == ["ours"] else None}

    def standby(method, path, query):
        return 307, {"Location": f"{address}{path}?{urlencode(query, doseq=True)}"}, "This is standby RM."

    address = serve(active)

    assert ResourceManager([serve(standby)]).kill_tagged("ours") == ["application_1_0007"]
    assert not live


def test_a_standby_that_knows_no_active_one_is_passed_over(serve):
    lost = serve(lambda *_: (200, {"Refresh": "3"}, "Can not find any active RM."))

    assert len(ResourceManager([lost, serve(replying(nodes=NODES))]).nodes()) == 2


def test_when_none_answers_the_error_says_what_each_did(serve):
    secured, lost = serve(lambda *_: (401, {}, "")), serve(lambda *_: (200, {}, "standby"))

    with pytest.raises(
        ResourceManagerUnavailableError, match=f"{secured} answered 401 Unauthorized; {lost} is on standby"
    ):
        ResourceManager([secured, lost]).nodes()
