"""Airflow operators for fadecast's steps. They know fadecast only as an executable."""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Asset, BaseOperator, Context, Param

from fadecast_alerts import failure_alerts
from fadecast_callbacks import Recorder
from fadecast_process import Output, Process, postgres_password, when_lake_is_free
from fadecast_runs import run_arguments
from fadecast_site import LABS, Lab
from fadecast_spark import Application

DEFAULT_ARGS = {"retries": 2, "retry_delay": timedelta(minutes=5)}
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
    """Returns what all of a lab's DAGs have in common. For local times, give `start_date` that time zone."""
    recorder = Recorder(lab)
    callbacks = {
        "on_failure_callback": [*failure_alerts(), recorder.task_failed],
        "on_success_callback": recorder.task_succeeded,
    }
    return {
        "start_date": datetime(2020, 1, 1, tzinfo=UTC),
        "catchup": False,
        "max_active_runs": 1,
        "default_args": DEFAULT_ARGS | callbacks | {"lab": lab.name},
        "on_failure_callback": recorder.dag_failed,
        "tags": {"fadecast", lab.name},
    }


def published_tables(lab: Lab) -> Asset:
    return Asset(f"{lab.name}_tables")


class SparkStep(SparkSubmitOperator):
    """Submits a Spark step, or with `application` a PySpark script of your own. Every try gets a new plan.

    The task returns the run's id, the model version and the step's counts, for XCom. Of SparkSubmitOperator's other
    arguments it takes `files`, `py_files`, `jars`, `packages`, `exclude_packages`, `properties_file` and
    `post_submit_commands`, and refuses the rest when the DAG is read.

    :param lab: The name of one of the `LABS`. By default the DAG's, or else the first.
    :param step: The step to run. By default the `task_id`, without the prefix of a task group.
    :param skip_if_busy: Skip the task while another run writes the lake, instead of waiting.
    :param defer_audit: Keep the step's changes out of sight until a later task runs `validate` or `check`.
    :param yarn_queue: The queue, in place of the setting `spark.queue`.
    :param deploy_mode: `cluster` or `client`, in place of the setting `spark.deploy_mode`.
    :param num_executors: The number of executors, or of workers for a step that trains, in place of the plan's.
    :param executor_cores: The cores of each executor, in place of the plan's.
    :param executor_memory: The Java heap of each executor, such as `512m` or `2g`.
    :param driver_memory: The Java heap of the driver, such as `512m` or `2g`.
    :param application: A PySpark script on the Airflow worker, to run in place of a step. (templated)
    :param application_args: The arguments of that script. (templated)
    :param conf: Spark properties that override the planned ones. (templated)
    :param env_vars: Variables for fadecast, the driver and the executors. They are no place for secrets. (templated)
    :param keytab: The Kerberos keytab, in place of the setting `spark.keytab`. (templated)
    :param principal: The Kerberos principal, in place of the setting `spark.principal`. (templated)
    """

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
        self._running: Process | Application | None = None

    def execute(self, context: Context) -> Any:
        settings = self._settings | {"SPARK__KEYTAB": self.keytab, "SPARK__PRINCIPAL": self.principal}
        overrides = {f"FADECAST_{name}": str(value) for name, value in settings.items() if value}
        variables = {name: str(value) for name, value in (self.env_vars or {}).items()}
        process = Process(self, self.lab, variables | overrides | _acceptance(context))
        when_lake_is_free(lambda: self._submit(context, process, variables), self.skip_if_busy)
        return process.output.result

    def on_kill(self) -> None:
        if self._running:
            self._running.stop()

    def _submit(self, context: Context, process: Process, variables: dict[str, str]) -> None:
        self._running = process
        arguments = _step_arguments(context, self)
        if self.application:
            arguments += [f"--application={self.application}"]
            arguments += [f"--argument={word}" for word in self.application_args or ()]
        submission = json.loads(process.run("submission", *arguments, "--unless-idle"))
        if submission is None:  # There is nothing for Spark to do.
            process.run("job", *arguments)
            return
        # Credentials travel only in the environment, since Spark's properties are seen on its command line.
        places = ("spark.executorEnv", "spark.yarn.appMasterEnv")
        conf = {f"{place}.{name}": value for place in places for name, value in variables.items()} | (self.conf or {})
        process.output = Output(self)
        self._running = application = Application(self.lab, submission, process.output)
        application.run(process.environment, conf, **{name: getattr(self, name) for name in PASSED_ON})


class Command(BaseOperator):
    """Runs any fadecast command on the Airflow worker. The events of its outlets say which night the tables then show.

    :param words: A function from the run's parameters to the command's words, or to None if there is nothing to do.
    :param lab: The name of one of the `LABS`. By default the DAG's, or else the first.
    :param skip_if_busy: Skip the task while another run writes the lake, instead of waiting.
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
        return running.output.result

    def on_kill(self) -> None:
        if self._running:
            self._running.stop()

    def _words(self, context: Context) -> list[str] | None:
        return self.words(context["params"])


class PlainStep(Command):
    """Runs a step that needs no Spark, on the Airflow worker. It also takes `lab` and `skip_if_busy`, as Command does.

    :param step: The step to run. By default the `task_id`, without the prefix of a task group.
    :param defer_audit: Keep the step's changes out of sight until a later task runs `validate` or `check`.
    :param begins_night: Turn the standing report's banner red until a `report` task writes it again.
    """

    def __init__(
        self, *, step: str | None = None, defer_audit: bool = False, begins_night: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.step, self.defer_audit, self.begins_night = step or _own_name(self), defer_audit, begins_night

    def _words(self, context: Context) -> list[str]:
        return ["job", *_step_arguments(context, self), *(["--begins-night"] if self.begins_night else [])]


def _step_arguments(context: Context, task: SparkStep | PlainStep) -> list[str]:
    arguments = [task.step, *run_arguments(context, task.lab)]
    if inbox := context["params"].get("inbox"):
        arguments.append(f"--inbox={inbox}")
    if task.defer_audit:
        arguments.append("--defer-audit")
    return arguments


def _own_name(task: BaseOperator) -> str:
    """The `task_id` as it was written, without the prefix of a task group."""
    return task.task_id.rpartition(".")[2]


def _refuse_unsupported(task: SparkStep, given: dict[str, Any]) -> None:
    """Raises for an argument of SparkSubmitOperator that SparkStep would otherwise silently ignore."""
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
    """Returns the environment variable that lets failed audits through, if the run was triggered with `accept`."""
    return {"FADECAST_GATE__ENFORCE": "false"} if context["params"].get("accept") else {}


def _lab_named(name: str) -> Lab:
    return {lab.name: lab for lab in LABS}[name]
