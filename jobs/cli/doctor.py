"""`fadecast doctor`: check an installation, and name the fix for each fault."""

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

Check = Callable[[Settings], str]
"""A check returns what it found if all is well, and otherwise raises an error that names the fix."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add a closing note to the command's help. It has no arguments but `--home`."""
    parser.epilog = "It changes no table. The last check runs a small Spark application, on YARN if so configured."


def run(args: argparse.Namespace, settings: Settings) -> int:
    """Run the checks, print a line for each, and return 1 if any has failed.

    A check that depends on one that has failed is skipped.
    """
    needed_by_spark: dict[str, Check] = {
        "java": _check_java,
        "versions": _check_versions,
        "login": _check_login,
        "storage": _check_storage,
        "cluster": _check_cluster,
    }
    if not settings.spark.on_yarn:
        del needed_by_spark["login"]
    failed = _run_checks(needed_by_spark | {"inbox": _check_inbox}, settings)
    if "storage" not in failed:
        failed |= _run_checks({"lake": _check_lake, "database": _check_database}, settings)
    if failed & needed_by_spark.keys():
        print("skip  spark     until the faults above are fixed")
    else:
        failed |= _run_checks({"spark": _check_spark}, settings)
    return 1 if failed else 0


def _run_checks(checks: dict[str, Check], settings: Settings) -> set[str]:
    """Run the checks in order, print a line for each, and return the names of those that failed."""
    failed = set()
    for name, check in checks.items():
        try:
            message = check(settings)
        except (FadecastError, OSError, RuntimeError) as error:  # The HDFS client raises RuntimeError.
            message = explain_access_error(str(error), settings) or str(error)
            failed.add(name)
        verdict = "FAIL" if name in failed else "ok"
        print(f"{verdict:<6}{name:<10}{message}", flush=True)
    return failed


def _check_java(_: Settings) -> str:
    """Check that a Java new enough for Spark is installed, and return its version and path."""
    return f"Java {require_java()} at {find_java()}"


def _check_versions(settings: Settings) -> str:
    """Check that the two PySpark packages match and TensorFlow is installed, and return the main versions."""
    from fadecast.infra.yarn.python_archive import require_tensorflow

    spark = version("pyspark")
    client = version("pyspark-client")
    if spark != client:
        raise FadecastError(
            f"pyspark {spark} and pyspark-client {client} share a folder and must match. "
            f"Run `pip install --force-reinstall pyspark=={spark} pyspark-client=={spark}`."
        )
    packages = (*PACKAGES_SHOWN, require_tensorflow(settings.spark.executor_gpus))
    return ", ".join([f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in packages)])


def _check_login(settings: Settings) -> str:
    """Check that this user can log in to Hadoop, and return how that is done."""
    if not uses_kerberos(read_hadoop_conf(settings)):
        if settings.spark.keytab:
            raise FadecastError("`spark.keytab` is set, but core-site.xml names no Kerberos. Check which is right.")
        return f"no Kerberos; HDFS and YARN treat this process as the user {hadoop_user()}"
    if fault := log_in_from_keytab(settings):
        raise FadecastError(fault)
    if settings.spark.principal:
        return f"Kerberos gives {settings.spark.principal} a ticket from the keytab"
    require_ticket()
    return "this user has a Kerberos ticket. Nights need it kept fresh, or else `spark.keytab`"


def _check_storage(settings: Settings) -> str:
    """Check that a file and a Delta table can be written under the storage root, and return a line that says so."""
    from fadecast.jobs.lake.delta import DeltaLog
    from fadecast.schemas.tables.planning import PLANS

    test_folder = Location(settings.storage_uri(f".doctor-{uuid.uuid4().hex}"))
    try:
        (test_folder / "file").write_bytes(b"")
        DeltaLog.create(PLANS, test_folder)  # `deltalake` has an HDFS client of its own.
    except OSError as error:
        raise FadecastError(
            f"Cannot write in {test_folder.parent}: {error}. Check `storage.root` and its rights."
        ) from None
    finally:
        with contextlib.suppress(OSError, RuntimeError):
            test_folder.remove()
    return f"{test_folder.parent} is writable"


def _check_lake(settings: Settings) -> str:
    """Check that no file of the lake is damaged, and return how many there are."""
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.lake.damage import require_undamaged

    lake = Lake.of(settings)
    if not lake.exists():
        return "there is none yet"
    file_count = require_undamaged(lake.snapshot())
    return f"all its {file_count:,} files are undamaged"


def _check_inbox(settings: Settings) -> str:
    """Check that the inbox can be listed, and return how many files it holds. A missing default inbox passes."""
    inbox = Location(settings.inbox_uri)
    try:
        if inbox.is_folder():
            return f"{inbox} holds {len(inbox.walk()):,} files"
    except OSError as error:
        raise FadecastError(f"Cannot list {inbox}: {error}. Let this user read it.") from None
    if settings.inbox:
        raise FadecastError(f"{inbox} does not exist. Mount it, or correct the `inbox` setting.")
    return f"none yet; scheduled runs need the `inbox` setting or the folder {inbox}"


def _check_cluster(settings: Settings) -> str:
    """Check that every Spark step would fit on the idle cluster or machine, and return what that offers."""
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
    for step in SPARK_STEPS:
        # Planning raises if a step cannot fit even with no data.
        work = Work(step, sizing_of(step), Amount(0))
        plan_step(work, submitted_mode(settings), settings, cluster, history=[], earlier_attempts=[], budget_s=0)
    scheduling = "" if cluster.counts_cores else ", and is scheduled by memory alone"
    return f"{cluster.source} offers {cluster.queue_limit.capped_at(cluster.total)}{scheduling}"


def _check_database(settings: Settings) -> str:
    """Check that PostgreSQL can be published to, if it is configured, and return where publishing goes."""
    if settings.publish.postgres_url is None:
        return f"publishing goes to {settings.publish_destination}"
    from fadecast.jobs.lake import Lake
    from fadecast.jobs.publish.postgres import check_postgres
    from fadecast.jobs.publish.step import with_last_published_schema

    lake = Lake.of(settings).snapshot()
    schema = with_last_published_schema(settings, lake).publish.postgres_schema
    return check_postgres(lake, settings.publish.postgres_url, schema)


def _check_spark(settings: Settings) -> str:
    """Run a small Spark application in the way that steps are submitted, and return what it reports."""
    from fadecast.jobs.runner.run import Run
    from fadecast.jobs.runner.submission import prepare_probe
    from fadecast.jobs.runner.supervisor import supervise

    probe_run = Run("doctor", datetime.now(UTC).date(), Location(settings.inbox_uri), settings, report_progress)
    attempt, submission = prepare_probe(probe_run)
    lines: list[str] = []
    supervise(attempt, submission.arguments, lines.append)
    return " ".join(line.removeprefix("probe: ") for line in lines)
