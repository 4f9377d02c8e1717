"""`fadecast plan`: show how each Spark step would be sized, without running it."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from fadecast.jobs.catalog import SPARK_STEPS
from fadecast.jobs.cli.arguments import INBOX_HELP
from fadecast.jobs.cli.terminal import print_table
from fadecast.schemas.cluster import Cluster
from fadecast.schemas.errors import ResourceManagerUnavailableError
from fadecast.schemas.settings import Settings

if TYPE_CHECKING:
    from fadecast.jobs.planning.choice import Plan
    from fadecast.jobs.planning.options import Option

MAX_NODES_PRINTED = 12
# A shorter part of the predicted time would be printed as 0.
MIN_TERM_PRINTED_S = 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument("--inbox", help=INBOX_HELP)
    parser.add_argument(
        "--nodes", type=Path, metavar="FILE", help="plan for the YARN nodes that this TOML file describes"
    )


def run(args: argparse.Namespace, settings: Settings) -> None:
    """Print the cluster's resources, and each Spark step's plan with the alternatives to it."""
    from fadecast.infra.cluster_description import describe_cluster, read_cluster_file
    from fadecast.infra.storage import Location
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.runner.sizing import plan_attempt, usual_mode

    lake = Lake.of(settings).snapshot()
    inbox = Location(args.inbox or settings.inbox_uri)
    if args.nodes:
        spark_on_yarn = settings.spark.model_copy(update={"master": "yarn"})
        settings = settings.model_copy(update={"spark": spark_on_yarn})
    try:
        cluster = read_cluster_file(args.nodes) if args.nodes else describe_cluster(settings)
        _print_cluster(cluster)
    except ResourceManagerUnavailableError as fault:
        cluster = None
        print(f"The cluster's limits are unknown: {fault}.")
    mode = usual_mode(settings, lake)
    for name in SPARK_STEPS:
        attempt = plan_attempt(name, mode, run_id="", settings=settings, inbox=inbox, lake=lake, cluster=cluster)
        _print_plan(attempt.plan)


def _print_cluster(cluster: Cluster) -> None:
    """Print the resources that the queue may use and has free, and a table of the first nodes."""
    limit = cluster.queue_limit.capped_at(cluster.total)
    free = cluster.queue_free.capped_at(cluster.total)
    summary = f"{cluster.source}: at most {limit}"
    if free != limit:
        summary += f"; the queue has {free} free"
    print(summary)
    rows = [(node.name, str(node.total), str(node.free), round(node.speed, 2)) for node in cluster.nodes]
    print_table(["node", "size", "free", "speed"], rows[:MAX_NODES_PRINTED])
    if len(rows) > MAX_NODES_PRINTED:
        print(f"and {len(rows) - MAX_NODES_PRINTED} more")


def _print_plan(plan: "Plan") -> None:
    """Print the size chosen for a step, the parts of its predicted time, and a table of the alternatives."""
    time_model = plan.model.time
    if time_model.attempts:
        attempts = "attempt" if time_model.attempts == 1 else "attempts"
        basis = f"fitted on {time_model.attempts} past {attempts}"
    else:
        basis = "by rule of thumb"
    terms = [
        f"{seconds:.0f} {term}"
        for term, seconds in plan.chosen.seconds_by_term.items()
        if seconds >= MIN_TERM_PRINTED_S
    ]
    print(f"\n{plan.work.step}, for {plan.work.amount.description}: {plan}")
    print(f"Seconds, {basis}: {' + '.join(terms)}, give or take {time_model.margin:.0%}.")
    rows = [_option_row(option, is_chosen=option is plan.chosen) for option in _options_to_print(plan)]
    headings = [heading for heading, value in rows[0].items() if value is not None]
    print_table(headings, [[row[heading] for heading in headings] for row in rows])


def _options_to_print(plan: "Plan") -> list["Option"]:
    """Return all of a plan's options, or on YARN only those that no other option beats in both time and cost."""
    if not plan.chosen.request.on_yarn:
        return list(plan.options)
    frontier: list[Option] = []
    for option in sorted(plan.options, key=lambda option: (option.cost, option.seconds)):
        if not frontier or option.seconds < frontier[-1].seconds:
            frontier.append(option)
    return frontier


def _option_row(option: "Option", is_chosen: bool) -> dict[str, object]:
    """Return an option's row of the printed table, by heading. Energy and price are None if they are not known."""
    request = option.request
    executor_mb = request.overhead_mb + request.heap_mb if request.on_yarn else request.overhead_mb
    return {
        "": "chosen" if is_chosen else "",
        "executors": request.executors,
        "cores each": request.cores,
        "MB each": executor_mb,
        "seconds": round(option.seconds),
        "core-hours": round(option.core_hours, 3),
        "Wh": option.energy_wh and round(option.energy_wh, 1),
        "price": option.price and round(option.price, 4),
    }
