"""`fadecast plan`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from fadecast.jobs.catalog import SPARK_STEPS
from fadecast.jobs.cli.terminal import print_table
from fadecast.schemas.cluster import Cluster
from fadecast.schemas.errors import ResourceManagerUnavailableError
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    from fadecast.jobs.planning.choice import Plan
    from fadecast.jobs.planning.options import Option

NODES_SHOWN = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--inbox", help="the folder with the logs (default: the `inbox` setting)")
    parser.add_argument(
        "--nodes", type=Path, metavar="FILE", help="plan for the YARN nodes that this TOML file describes"
    )


def run(args: argparse.Namespace, settings: Settings) -> None:
    from fadecast.infra.cluster_description import describe_cluster, read_cluster_file
    from fadecast.infra.storage import Location
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.runner.sizing import plan_attempt, usual_mode

    tables, inbox, cluster = Lake.of(settings).snapshot(), Location(args.inbox or settings.inbox_uri), None
    if args.nodes:
        settings = settings.model_copy(update={"spark": settings.spark.model_copy(update={"master": "yarn"})})
    try:
        cluster = read_cluster_file(args.nodes) if args.nodes else describe_cluster(settings)
        _show_cluster(cluster)
    except ResourceManagerUnavailableError as fault:
        print(f"The cluster's limits are unknown: {fault}.")
    mode = usual_mode(settings, tables)
    for name in SPARK_STEPS:
        _show_plan(plan_attempt(name, mode, "", settings, inbox, tables, cluster).plan)


def _show_cluster(cluster: Cluster) -> None:
    limit, free = (resources.capped_at(cluster.total) for resources in (cluster.queue_limit, cluster.queue_free))
    print(f"{cluster.source}: at most {limit}" + (f"; the queue has {free} free" if free != limit else ""))
    rows = [(node.name, str(node.total), str(node.free), round(node.speed, 2)) for node in cluster.nodes]
    print_table(["node", "size", "free", "speed"], rows[:NODES_SHOWN])
    if len(rows) > NODES_SHOWN:
        print(f"and {len(rows) - NODES_SHOWN} more")


def _show_plan(plan: "Plan") -> None:
    work, time = plan.work, plan.model.time
    basis = (
        f"fitted on {time.attempts} past attempt{'s' * (time.attempts != 1)}" if time.attempts else "by rule of thumb"
    )
    terms = " + ".join(
        f"{seconds:.0f} {term}" for term, seconds in plan.chosen.seconds_by_term.items() if seconds >= 0.5
    )
    print(f"\n{work.step}, for {work.amount.description}: {plan}")
    print(f"Seconds, {basis}: {terms}, give or take {time.margin:.0%}.")
    rows = [_columns(option, plan) for option in _trade_off(plan)]
    known = [name for name, value in rows[0].items() if value is not None]
    print_table(known, [[row[name] for name in known] for row in rows])


def _trade_off(plan: "Plan") -> list["Option"]:
    """The options worth showing: on YARN, those that no other beats in both time and cost."""
    if not plan.chosen.request.on_yarn:
        return list(plan.options)
    frontier: list[Option] = []
    for option in sorted(plan.options, key=lambda option: (option.cost, option.seconds)):
        if not frontier or option.seconds < frontier[-1].seconds:
            frontier.append(option)
    return frontier


def _columns(option: "Option", plan: "Plan") -> dict[str, object]:
    request = option.request
    return {
        "": "chosen" if option is plan.chosen else "",
        "executors": request.executors,
        "cores each": request.cores,
        "MB each": request.overhead_mb + request.heap_mb * request.on_yarn,
        "seconds": round(option.seconds),
        "core-hours": round(option.core_hours, 3),
        "Wh": option.energy_wh and round(option.energy_wh, 1),
        "price": option.price and round(option.price, 4),
    }
