"""`fadecast cluster up|status|down`"""

import argparse
import re
from typing import TYPE_CHECKING

from infra.local_cluster.configuration import NodeSize
from jobs.cli.terminal import print_table, say
from schemas.errors import FadecastError, UsageError
from schemas.settings import Settings

if TYPE_CHECKING:
    from infra.local_cluster.daemons import LocalCluster

DEFAULT_NODES = (NodeSize(2, 5120), NodeSize(2, 5120))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("up", "status", "down"))
    parser.add_argument(
        "--node",
        action="append",
        type=_node_size,
        metavar="CORES:MB",
        help="with `up`, one NodeManager of this size; repeat it for each (default: two of 2:5120)",
    )


def run(args: argparse.Namespace, settings: Settings) -> None:
    from infra.local_cluster.daemons import LocalCluster

    cluster = LocalCluster.of_home(settings.home)
    if args.node and args.action != "up":
        raise UsageError("--node belongs to `fadecast cluster up`.")
    if args.action == "down":
        say(f"Stopped {cluster.down()} processes. HDFS keeps its data in {cluster.folder}.")
        return
    if args.action == "up":
        _up(cluster, args.node)
    _show(cluster)
    if not settings.spark.on_yarn:
        say(f'To use it, set `master = "yarn"` under [spark] and `root = "{cluster.hdfs}/fadecast"` under [storage].')


def _up(cluster: "LocalCluster", nodes: list[NodeSize] | None) -> None:
    daemons = cluster.daemons().values()
    if not daemons or not all(daemons):
        cluster.up(nodes or cluster.node_sizes or DEFAULT_NODES, say)
    elif nodes and nodes != cluster.node_sizes:
        raise UsageError("The cluster is up with other node sizes. Run `fadecast cluster down` first.")


def _show(cluster: "LocalCluster") -> None:
    from infra.yarn.capacity import sense_yarn
    from infra.yarn.resourcemanager import ResourceManager

    daemons = cluster.daemons()
    if not any(daemons.values()):
        raise FadecastError("The cluster is down. `fadecast cluster up` starts it.")
    print_table(
        ["daemon", "process"], [(name, process.pid if process else "stopped") for name, process in daemons.items()]
    )
    if not all(daemons.values()):
        raise FadecastError(
            f"A daemon has stopped; {cluster.folder / 'logs'} says why. `cluster up` restarts them all."
        )
    nodes = sense_yarn(ResourceManager([cluster.resourcemanager_url]), "default", {}).nodes
    print()
    print_table(["node", "size", "free"], [(node.name, str(node.total), str(node.free)) for node in nodes])
    print(f"\nHDFS is at {cluster.hdfs}, and YARN's web page at {cluster.resourcemanager_url}.")


def _node_size(text: str) -> NodeSize:
    match = re.fullmatch(r"([1-9]\d{0,3}):(\d{4,7})", text)
    if match is None or int(match[2]) < 1024:
        raise argparse.ArgumentTypeError(f"{text!r} is not CORES:MB with at least 1024 MB, such as 2:4096")
    return NodeSize(int(match[1]), int(match[2]))
