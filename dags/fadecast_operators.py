"""Airflow operators for fadecast's steps. They know fadecast only as an executable."""

import inspect
import json
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Asset, BaseOperator, Connection, Context, Param
from airflow.sdk.exceptions import AirflowException

from fadecast_alerts import failure_alerts
from fadecast_process import Process, postgres_password, when_lake_is_free
from fadecast_site import LABS, Lab

DEFAULT_ARGS = {"retries": 2, "retry_delay": timedelta(minutes=5), "on_failure_callback": failure_alerts()}
DATE = Param(None, type=["null", "string"], format="date", description="The day to run for. Empty: the run's own day.")
INBOX = Param(None, type=["null", "string"], description="The folder with the logs. Empty: the `inbox` setting.")
ACCEPT = Param(False, type="boolean", description="Accept, in this run alone, whatever fails its audit.")

# The steps and commands that write to the published database, and so are given its password.
PUBLISHERS = ("publish", "report", "void", "run")

# SparkSubmitOperator's arguments that reach spark-submit as they are. Those that stand for a setting are named in
# SparkStep's signature, and any other is refused.
PASSED_ON = ("files", "py_files", "jars", "packages", "exclude_packages", "properties_file", "post_submit_commands")
HONOURED = (*PASSED_ON, "application", "application_args", "conf", "env_vars", "keytab", "principal")


def dag_options(lab: Lab) -> dict[str, Any]:
    """What all of a lab's DAGs have in common. For schedules in local time, give `start_date` that time zone."""
    return {
        "start_date": datetime(2020, 1, 1, tzinfo=UTC),
        "catchup": False,
        "max_active_runs": 1,
        "default_args": DEFAULT_ARGS | {"lab": lab.name},
        "tags": {"fadecast", lab.name},
    }


def published_tables(lab: Lab) -> Asset:
    return Asset(f"{lab.name}_tables")


class SparkStep(SparkSubmitOperator):
    """Submits a Spark step, or with `application` a PySpark script of your own. Every try gets a new plan."""

    def __init__(
        self,
        *,
        lab: str = LABS[0].name,
        step: str | None = None,
        skip_if_busy: bool = False,
        defer_audit: bool = False,
        yarn_queue: str | None = None,
        deploy_mode: str | None = None,
        num_executors: int | None = None,
        executor_cores: int | None = None,
        executor_memory: str | None = None,
        driver_memory: str | None = None,
        **kwargs: Any,
    ) -> None:
        options: dict[str, Any] = kwargs | {"durable": False}  # Steps are idempotent, so a retry starts afresh.
        super().__init__(**options)
        _refuse_unsupported(self, kwargs)
        self.lab, self.step = _lab_named(lab), step or _own_name(self)
        self.skip_if_busy, self.defer_audit = skip_if_busy, defer_audit
        self._settings = {
            "SPARK__QUEUE": yarn_queue,
            "SPARK__DEPLOY_MODE": deploy_mode,
            "SPARK__EXECUTORS": num_executors,
            "TRAIN__WORKERS": num_executors,
            "SPARK__EXECUTOR_CORES": executor_cores,
            "SPARK__EXECUTOR_MEMORY_MB": executor_memory and _megabytes(executor_memory),
            "SPARK__DRIVER_MEMORY_MB": driver_memory and _megabytes(driver_memory),
        }
        self._running: Process | None = None

    def execute(self, context: Context) -> Any:
        settings = self._settings | {"SPARK__KEYTAB": self.keytab, "SPARK__PRINCIPAL": self.principal}
        overrides = {f"FADECAST_{name}": str(value) for name, value in settings.items() if value}
        variables = {name: str(value) for name, value in (self.env_vars or {}).items()}
        self._running = running = Process(self, self.lab, variables | overrides | _acceptance(context))
        when_lake_is_free(lambda: self._submit(context, running, variables), self.skip_if_busy)
        return running.result

    def on_kill(self) -> None:
        if self._running:
            self._running.stop()

    def _submit(self, context: Context, running: Process, variables: dict[str, str]) -> None:
        arguments = _step_arguments(context, self)
        if self.application:
            arguments += [f"--application={self.application}"]
            arguments += [f"--argument={word}" for word in self.application_args or ()]
        submission = json.loads(running.run("submission", *arguments, "--unless-small"))
        if submission is None:  # Too little work to be worth a JVM.
            running.run("job", *arguments)
            return
        # Credentials travel only in the environment, since Spark's properties are seen on its command line.
        places = ("spark.executorEnv", "spark.yarn.appMasterEnv")
        conf = {f"{place}.{name}": value for place in places for name, value in variables.items()} | (self.conf or {})
        hook = _FadecastHook(submission, running, conf, **{name: getattr(self, name) for name in PASSED_ON})
        try:
            hook.submit(submission["application"], env=running.environment)
        except AirflowException:
            running.check()  # Raises fadecast's own sentence, in place of the whole command line.
            raise


class Command(BaseOperator):
    """Runs the fadecast command that `words` makes of the run's parameters, or nothing if it returns None.

    The events of its outlets say which night the tables then show.
    """

    def __init__(
        self,
        *,
        words: Callable[[Mapping[str, Any]], list[str] | None] = lambda _: None,
        lab: str = LABS[0].name,
        skip_if_busy: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.words, self.lab, self.skip_if_busy = words, _lab_named(lab), skip_if_busy
        self._running: Process | None = None

    def execute(self, context: Context) -> Any:
        if not (words := self._words(context)):
            return None
        publishes = (words[1] if words[0] == "job" else words[0]) in PUBLISHERS
        password = postgres_password(self.lab) if publishes else {}
        self._running = running = Process(self, self.lab, password | _acceptance(context))
        when_lake_is_free(lambda: running.run(*words), self.skip_if_busy)
        for asset in self.outlets:
            context["outlet_events"][asset].extra = json.loads(running.run("status", "--json"))
        return running.result

    def on_kill(self) -> None:
        if self._running:
            self._running.stop()

    def _words(self, context: Context) -> list[str] | None:
        return self.words(context["params"])


class PlainStep(Command):
    """Runs a step that needs no Spark, on the Airflow worker."""

    def __init__(
        self, *, step: str | None = None, defer_audit: bool = False, begins_night: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.step, self.defer_audit, self.begins_night = step or _own_name(self), defer_audit, begins_night

    def _words(self, context: Context) -> list[str]:
        return ["job", *_step_arguments(context, self), *(["--begins-night"] if self.begins_night else [])]


class _FadecastHook(SparkSubmitHook):
    """Runs fadecast's own spark-submit. It rests on three private members of the hook, which a test pins."""

    def __init__(self, submission: dict[str, Any], running: Process, conf: dict[str, Any], **options: Any) -> None:
        self._submission, self._running = submission, running
        planned = {key: submission[key] for key in ("name", "deploy_mode", "application_args")}
        super().__init__(conf=submission["conf"] | conf, **planned, **options)

    def get_connection(self, conn_id: str) -> Connection:  # type: ignore[override]
        """The master comes from fadecast's settings, so a site needs no Spark connection."""
        return Connection(conn_id=conn_id, conn_type="spark", host=self._submission["master"])

    def _get_spark_binary_path(self) -> list[str]:
        return list(self._submission["launcher"])

    def _process_spark_submit_log(self, itr: Iterator[Any]) -> None:
        self._running.follow(self._submit_sp, itr)


def run_id(context: Context, lab: Lab) -> str:
    """This DAG run's name in fadecast's `runs` table."""
    kind = context["dag_run"].dag_id.removeprefix(f"{lab.name}_")
    return f"{kind}-{run_date(context)}-{context['dag_run'].run_after:%H%M%S}"


def run_date(context: Context) -> str:
    """The `date` parameter, or else the run's day in the DAG's time zone."""
    run = context["dag_run"]
    # A schedule of data intervals dates a run by its interval's start, which is the night before.
    moment = (run.run_type == "manual" and run.logical_date) or run.run_after
    return str(context["params"].get("date") or moment.astimezone(context["dag"].timezone).date())


def _step_arguments(context: Context, task: SparkStep | PlainStep) -> list[str]:
    arguments = [task.step, f"--run-id={run_id(context, task.lab)}", f"--date={run_date(context)}"]
    if inbox := context["params"].get("inbox"):
        arguments.append(f"--inbox={inbox}")
    if task.defer_audit:
        arguments.append("--defer-audit")
    return arguments


def _own_name(task: BaseOperator) -> str:
    """The `task_id` as it was written, without the prefix of a task group."""
    return task.task_id.rpartition(".")[2]


def _refuse_unsupported(task: SparkStep, given: dict[str, Any]) -> None:
    known = inspect.signature(SparkSubmitOperator.__init__).parameters
    changed = [name for name, value in given.items() if value and name in known and value != known[name].default]
    refused = [name for name in changed if name not in HONOURED]
    if task.proxy_user:
        raise ValueError(
            f"{task.task_id}: SparkStep takes no `proxy_user`, since fadecast also writes HDFS from the Airflow "
            "worker. Use that user's `keytab` and `principal`, or without Kerberos set HADOOP_USER_NAME."
        )
    if refused:
        raise ValueError(
            f"{task.task_id}: SparkStep takes no `{refused[0]}`. Use `conf`, or the [spark] section of fadecast.toml."
        )


def _megabytes(size: str) -> int:
    if not (match := re.fullmatch(r"(\d+)([mg])b?", str(size).strip().lower())):
        raise ValueError(f"{size!r} is no memory size. Write it as 512m or 2g.")
    return int(match[1]) * (1024 if match[2] == "g" else 1)


def _acceptance(context: Context) -> dict[str, str]:
    return {"FADECAST_GATE__ENFORCE": "false"} if context["params"].get("accept") else {}


def _lab_named(name: str) -> Lab:
    return {lab.name: lab for lab in LABS}[name]
