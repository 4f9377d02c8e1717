"""`fadecast cluster up|status|down`"""

import argparse
import re
from typing import TYPE_CHECKING

from fadecast.infra.local_cluster.configuration import ClusterOptions, NodeSize
from fadecast.infra.local_cluster.security import USER_PRINCIPAL
from fadecast.jobs.cli.terminal import print_table, report_progress
from fadecast.schemas.errors import FadecastError, UsageError
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    from fadecast.infra.local_cluster.daemons import LocalCluster

DEFAULT_NODES = (NodeSize(2, 5120), NodeSize(2, 5120))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("up", "status", "down"))
    options = parser.add_argument_group("options of `up`", "With none of them, it starts the cluster as it last was.")
    options.add_argument(
        "--node",
        action="append",
        type=_node_size,
        metavar="CORES:MB",
        help="one NodeManager of this size; repeat it for each (default: two of 2:5120)",
    )
    options.add_argument("--secure", action="store_true", help="with Kerberos, its own KDC, and HTTPS")
    options.add_argument(
        "--set",
        action="append",
        type=_property,
        metavar="NAME=VALUE",
        help="a hadoop.* or yarn.* property of your own; repeat it for each",
    )


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.infra.local_cluster.daemons import LocalCluster

    cluster = LocalCluster.of_home(settings.home)
    has_options = args.node or args.secure or args.set
    if has_options and args.action != "up":
        raise UsageError("--node, --secure and --set belong to `fadecast cluster up`.")
    if args.action == "down":
        report_progress(f"Stopped {cluster.down()} processes. HDFS keeps its data in {cluster.folder}.")
        return
    if args.action == "up":
        nodes = tuple(args.node or cluster.options.nodes or DEFAULT_NODES)
        asked = ClusterOptions(nodes, args.secure, tuple(args.set or ()))
        _up(cluster, asked if has_options else cluster.options._replace(nodes=nodes))
    _show(cluster, settings)
    if not settings.spark.on_yarn:
        report_progress(f"To use it, put these settings in {settings.home / 'fadecast.toml'}:\n\n[spark]")
        for name, value in _spark_settings(cluster).items():
            report_progress(f'{name} = "{value}"')
        report_progress(f'\n[storage]\nroot = "{cluster.storage_root}"')


def _up(cluster: "LocalCluster", options: ClusterOptions) -> None:
    daemons = cluster.daemons().values()
    if not daemons or not all(daemons):
        cluster.up(options, report_progress)
    elif options != cluster.options:
        raise UsageError("The cluster is up with other options. Run `fadecast cluster down` first.")


def _spark_settings(cluster: "LocalCluster") -> dict[str, object]:
    security = cluster.security
    login = {"keytab": security.user_keytab, "principal": USER_PRINCIPAL, "ca_file": security.certificate}
    return {"master": "yarn", **(login if cluster.options.secure else {})}


def _show(cluster: "LocalCluster", settings: Settings) -> None:
    from fadecast.infra.hadoop_access import hadoop_access
    from fadecast.infra.yarn.capacity import running_nodes
    from fadecast.infra.yarn.resourcemanager import ResourceManager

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
    own = Settings.model_validate({"home": settings.home, "spark": _spark_settings(cluster)})
    with hadoop_access(own):
        nodes = running_nodes(ResourceManager.from_settings(own))
    print()
    print_table(["node", "size", "free"], [(node.name, str(node.total), str(node.free)) for node in nodes])
    print(f"\nHDFS is at {cluster.hdfs}, and YARN's web page at {cluster.resourcemanager_url}.")


def _node_size(text: str) -> NodeSize:
    match = re.fullmatch(r"([1-9]\d{0,3}):(\d{4,7})", text)
    if match is None or int(match[2]) < 1024:
        raise argparse.ArgumentTypeError(f"{text!r} is not CORES:MB with at least 1024 MB, such as 2:4096")
    return NodeSize(int(match[1]), int(match[2]))


def _property(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value
