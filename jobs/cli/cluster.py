"""`fadecast cluster up|status|down`: manage a YARN and HDFS cluster on this machine."""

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
MIN_NODE_MB = 1024


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("action", choices=("up", "status", "down"))
    options = parser.add_argument_group("options of `up`", "With none of them, it starts the cluster as it last was.")
    options.add_argument(
        "--node",
        action="append",
        type=_parse_node_size,
        metavar="CORES:MB",
        help="one NodeManager of this size; repeat it for each (default: two of 2:5120)",
    )
    options.add_argument("--secure", action="store_true", help="with Kerberos, its own KDC, and HTTPS")
    options.add_argument(
        "--set",
        action="append",
        type=_parse_property,
        metavar="NAME=VALUE",
        help="a hadoop.* or yarn.* property of your own; repeat it for each",
    )


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Start, show or stop the cluster. If the home does not use YARN yet, print the settings for that."""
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
        if has_options:
            options = ClusterOptions(nodes, args.secure, tuple(args.set or ()))
        else:
            options = cluster.options._replace(nodes=nodes)
        _start(cluster, options)
    _print_status(cluster, settings)
    if not settings.spark.on_yarn:
        report_progress(f"To use it, put these settings in {settings.home / 'fadecast.toml'}:\n\n[spark]")
        for name, value in _spark_settings(cluster).items():
            report_progress(f'{name} = "{value}"')
        report_progress(f'\n[storage]\nroot = "{cluster.storage_root}"')


def _start(cluster: "LocalCluster", options: ClusterOptions) -> None:
    """Start the cluster if any daemon is down. If all are up but with other options, raise `UsageError`."""
    processes = cluster.daemons().values()
    if not processes or not all(processes):
        cluster.up(options, report_progress)
    elif options != cluster.options:
        raise UsageError("The cluster is up with other options. Run `fadecast cluster down` first.")


def _spark_settings(cluster: "LocalCluster") -> dict[str, object]:
    """Return the [spark] settings with which a home can use this cluster."""
    spark: dict[str, object] = {"master": "yarn"}
    if cluster.options.secure:
        security = cluster.security
        spark |= {"keytab": security.user_keytab, "principal": USER_PRINCIPAL, "ca_file": security.certificate}
    return spark


def _print_status(cluster: "LocalCluster", settings: Settings) -> None:
    """Print the cluster's daemons, nodes and addresses. Raise `FadecastError` if any daemon is not running."""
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
    cluster_settings = Settings.model_validate({"home": settings.home, "spark": _spark_settings(cluster)})
    with hadoop_access(cluster_settings):
        nodes = running_nodes(ResourceManager.from_settings(cluster_settings))
    print()
    print_table(["node", "size", "free"], [(node.name, str(node.total), str(node.free)) for node in nodes])
    print(f"\nHDFS is at {cluster.hdfs}, and YARN's web page at {cluster.resourcemanager_url}.")


def _parse_node_size(text: str) -> NodeSize:
    """Parse one value of `--node`, such as 2:4096."""
    match = re.fullmatch(r"([1-9]\d{0,3}):(\d{4,7})", text)
    if match is None or int(match[2]) < MIN_NODE_MB:
        raise argparse.ArgumentTypeError(f"{text!r} is not CORES:MB with at least {MIN_NODE_MB} MB, such as 2:4096")
    return NodeSize(int(match[1]), int(match[2]))


def _parse_property(text: str) -> tuple[str, str]:
    """Parse one value of `--set` into the property's name and value."""
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value
