"""`fadecast doctor`"""

import argparse
import platform
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from importlib.metadata import version

from infra.java import find_java, require_java
from infra.storage import Location
from jobs.cli.terminal import say
from schemas.errors import FadecastError, UnansweredError
from schemas.settings import Settings

PACKAGES_SHOWN = ("fadecast", "apache-airflow", "pyspark", "deltalake")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It changes no table. The last check runs a small Spark application, on YARN if so configured."


def run(args: argparse.Namespace, settings: Settings) -> int:
    checks = {"java": _java, "versions": _versions, "storage": _storage, "cluster": _cluster}
    ready = all([_passes(name, check, settings) for name, check in checks.items()])  # noqa: C419 - run them all
    others = [_passes("inbox", _inbox, settings), _passes("database", _database, settings)]
    if not ready:
        print("skip  spark     until the faults above are fixed")
    return 0 if ready and _passes("spark", _spark, settings) and all(others) else 1


def _passes(name: str, check: Callable[[Settings], str], settings: Settings) -> bool:
    try:
        passed, finding = True, check(settings)
    except FadecastError as error:
        passed, finding = False, str(error)
    print(f"{'ok' if passed else 'FAIL':<6}{name:<10}{finding}", flush=True)
    return passed


def _java(_: Settings) -> str:
    return f"Java {require_java()} at {find_java()}"


def _versions(_: Settings) -> str:
    spark, client = version("pyspark"), version("pyspark-client")
    if spark != client:
        raise FadecastError(
            f"pyspark {spark} and pyspark-client {client} share a folder and must match. "
            f"Run `pip install --force-reinstall pyspark=={spark} pyspark-client=={spark}`."
        )
    return ", ".join([f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in PACKAGES_SHOWN)])


def _storage(settings: Settings) -> str:
    from jobs.lake import Lake

    trial = Location(settings.stored(f".doctor-{uuid.uuid4().hex}"))
    try:
        trial.write_bytes(b"")
        trial.remove()
    except OSError as error:
        raise FadecastError(f"Cannot write in {trial.parent}: {error}. Check `storage.root` and its rights.") from None
    lake = Lake.of(settings)
    lake.snapshot()
    return f"{trial.parent} takes writes, and {'its lake opens' if lake.exists() else 'holds no lake yet'}"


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
    from infra.sensing import sense
    from jobs.planning.choice import plan_step
    from jobs.planning.prediction import Work
    from jobs.runner.sizing import submitted_mode

    try:
        cluster = sense(settings).emptied()
    except UnansweredError as fault:
        if " answered 40" in str(fault):
            return f"the ResourceManager refuses unauthenticated questions ({fault}), so the configured sizes apply"
        raise FadecastError(f"No ResourceManager answers: {fault}. Start it, or check yarn-site.xml.") from None
    plan_step(Work("train", 0), submitted_mode(settings), settings, cluster, [], [], 0)  # Raises if it can never fit.
    return f"{cluster.source} offers {cluster.queue_limit.capped(cluster.total)}"


def _database(settings: Settings) -> str:
    url, schema = settings.publish.postgres_url, settings.publish.postgres_schema
    if url is None:
        return f"publishing goes to {settings.published_place}"
    import psycopg

    may_publish = (
        "select case when to_regnamespace(quote_ident(%(data)s)) is null "
        "then has_database_privilege(current_database(), 'create') else has_schema_privilege(%(data)s, 'create') end"
    )
    try:
        with psycopg.connect(url, connect_timeout=10) as session:
            allowed = session.execute(may_publish, {"data": f"{schema}_data"}).fetchone() == (True,)
            server = session.info.server_version // 10_000
    except psycopg.Error as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise FadecastError(f"{url}: {cause}. Check the server, `publish.postgres_url` and PGPASSWORD.") from None
    if not allowed:
        raise FadecastError(f"This user may not create tables at {url}. Grant it CREATE on the database.")
    return f"PostgreSQL {server} at {url} lets this user publish"


def _spark(settings: Settings) -> str:
    from jobs.runner.night import Run
    from jobs.runner.submission import prepare_probe
    from jobs.runner.supervisor import supervise

    trial = Run("doctor", datetime.now(UTC).date(), Location(settings.inbox_uri), settings, say)
    attempt, submission = prepare_probe(trial)
    lines: list[str] = []
    supervise(attempt, submission.arguments, lines.append)
    return " ".join(line.removeprefix("probe: ") for line in lines)
