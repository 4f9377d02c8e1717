"""`fadecast doctor`"""

import argparse
import contextlib
import platform
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from importlib.metadata import version

from fadecast.infra.hadoop_access import explain_access_error, log_in_from_keytab, require_ticket
from fadecast.infra.java import find_java, require_java
from fadecast.infra.storage import Location
from fadecast.infra.yarn.hadoop_conf import hadoop_user, read_hadoop_conf, uses_kerberos
from fadecast.jobs.cli.terminal import report_progress
from fadecast.schemas.errors import FadecastError, ResourceManagerUnavailableError
from fadecast.schemas.settings import Settings

PACKAGES_SHOWN = ("fadecast", "apache-airflow", "pyspark", "deltalake")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It changes no table. The last check runs a small Spark application, on YARN if so configured."


def run(args: argparse.Namespace, settings: Settings) -> int:
    needed_by_spark = {"java": _java, "versions": _versions, "login": _login, "storage": _storage, "cluster": _cluster}
    if not settings.spark.on_yarn:
        del needed_by_spark["login"]
    failed = _failures(needed_by_spark | {"inbox": _inbox}, settings)
    if "storage" not in failed:  # Both read it.
        failed |= _failures({"lake": _lake, "database": _database}, settings)
    if failed & needed_by_spark.keys():
        print("skip  spark     until the faults above are fixed")
        return 1
    return 0 if _passes("spark", _spark, settings) and not failed else 1


def _failures(checks: dict[str, Callable[[Settings], str]], settings: Settings) -> set[str]:
    return {name for name, check in checks.items() if not _passes(name, check, settings)}


def _passes(name: str, check: Callable[[Settings], str], settings: Settings) -> bool:
    try:
        passed, finding = True, check(settings)
    except (FadecastError, OSError, RuntimeError) as error:  # The HDFS client raises RuntimeError.
        passed, finding = False, explain_access_error(str(error), settings) or str(error)
    print(f"{'ok' if passed else 'FAIL':<6}{name:<10}{finding}", flush=True)
    return passed


def _java(_: Settings) -> str:
    return f"Java {require_java()} at {find_java()}"


def _versions(settings: Settings) -> str:
    from fadecast.infra.yarn.python_archive import require_tensorflow

    spark, client = version("pyspark"), version("pyspark-client")
    if spark != client:
        raise FadecastError(
            f"pyspark {spark} and pyspark-client {client} share a folder and must match. "
            f"Run `pip install --force-reinstall pyspark=={spark} pyspark-client=={spark}`."
        )
    packages = (*PACKAGES_SHOWN, require_tensorflow(settings.spark.executor_gpus))
    return ", ".join([f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in packages)])


def _login(settings: Settings) -> str:
    if not uses_kerberos(read_hadoop_conf(settings)):
        if settings.spark.keytab:
            raise FadecastError("`spark.keytab` is set, but core-site.xml names no Kerberos. Check which is right.")
        return f"no Kerberos; HDFS and YARN take us for the user {hadoop_user()}"
    if fault := log_in_from_keytab(settings):
        raise FadecastError(fault)
    if settings.spark.principal:
        return f"Kerberos gives {settings.spark.principal} a ticket from the keytab"
    require_ticket()
    return "this user has a Kerberos ticket. Nights need it kept fresh, or else `spark.keytab`"


def _storage(settings: Settings) -> str:
    from fadecast.jobs.lake.delta import DeltaLog
    from fadecast.schemas.tables.planning import PLANS

    trial = Location(settings.storage_uri(f".doctor-{uuid.uuid4().hex}"))
    try:
        (trial / "file").write_bytes(b"")
        DeltaLog.create(PLANS, trial)  # `deltalake` has an HDFS client of its own.
    except OSError as error:
        raise FadecastError(f"Cannot write in {trial.parent}: {error}. Check `storage.root` and its rights.") from None
    finally:
        with contextlib.suppress(OSError, RuntimeError):
            trial.remove()
    return f"{trial.parent} takes writes"


def _lake(settings: Settings) -> str:
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.damage import require_undamaged

    lake = Lake.of(settings)
    return f"all its {require_undamaged(lake.snapshot()):,} files are whole" if lake.exists() else "there is none yet"


def _inbox(settings: Settings) -> str:
    inbox = Location(settings.inbox_uri)
    try:
        if inbox.is_folder():
            return f"{inbox} holds {len(inbox.walk()):,} files"
    except OSError as error:
        raise FadecastError(f"Cannot list {inbox}: {error}. Let this user read it.") from None
    if settings.inbox:
        raise FadecastError(f"{inbox} does not exist. Mount it, or correct the `inbox` setting.")
    return f"none yet; scheduled runs need the `inbox` setting or the folder {inbox}"


def _cluster(settings: Settings) -> str:
    from fadecast.infra.cluster_description import describe_cluster
    from fadecast.infra.yarn.capacity import UnclearLimitsError
    from fadecast.infra.yarn.resourcemanager import RefusedError
    from fadecast.jobs.catalog import SPARK_STEPS
    from fadecast.jobs.planning.choice import plan_step
    from fadecast.jobs.planning.work import Amount, Work
    from fadecast.jobs.runner.sizing import sizing_of, submitted_mode

    try:
        cluster = describe_cluster(settings).when_idle()
    except (RefusedError, UnclearLimitsError) as fault:
        return f"the configured sizes apply, because {fault}"
    except ResourceManagerUnavailableError as fault:
        raise FadecastError(f"No plan can be made, because {fault}. Check yarn-site.xml, and that it runs.") from None
    for step in SPARK_STEPS:  # Each raises if it can never fit.
        plan_step(Work(step, sizing_of(step), Amount(0)), submitted_mode(settings), settings, cluster, [], [], 0)
    scheduling = "" if cluster.counts_cores else ", and is scheduled by memory alone"
    return f"{cluster.source} offers {cluster.queue_limit.capped_at(cluster.total)}{scheduling}"


def _database(settings: Settings) -> str:
    if settings.publish.postgres_url is None:
        return f"publishing goes to {settings.publish_destination}"
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.publish.postgres import check_postgres
    from fadecast.jobs.publish.step import with_last_published_schema

    lake = Lake.of(settings).snapshot()
    return check_postgres(
        lake, settings.publish.postgres_url, with_last_published_schema(settings, lake).publish.postgres_schema
    )


def _spark(settings: Settings) -> str:
    from fadecast.jobs.runner.run import Run
    from fadecast.jobs.runner.submission import prepare_probe
    from fadecast.jobs.runner.supervisor import supervise

    trial = Run("doctor", datetime.now(UTC).date(), Location(settings.inbox_uri), settings, report_progress)
    attempt, submission = prepare_probe(trial)
    lines: list[str] = []
    supervise(attempt, submission.arguments, lines.append)
    return " ".join(line.removeprefix("probe: ") for line in lines)
