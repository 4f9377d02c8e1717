"""Airflow operators for fadecast's steps. They reach fadecast only through its executable.

A *step* is one part of a run, such as `ingest` or `train`. Steps write the *lake*, fadecast's Delta tables, one run at
a time. An *audit* is a step that tests another's changes before they are committed: `validate` or `check`.

A failed task raises with fadecast's message on the cause and the fix. It is retried unless a setting is wrong or an
audit has failed.

Example:
    from airflow.sdk import DAG

    from fadecast_operators import PlainStep, SparkStep, dag_options
    from fadecast_site import LABS

    with DAG("fadecast_hourly", schedule="@hourly", **dag_options(LABS[0])):
        PlainStep(task_id="stage") >> SparkStep(task_id="ingest")
"""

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

# DAG parameters that the operators read. Put them in a DAG's `params` as "date", "inbox" and "accept".
DATE = Param(None, type=["null", "string"], format="date", description="The day to run for. Empty: the run's own day.")
INBOX = Param(None, type=["null", "string"], description="The folder with the logs. Empty: the `inbox` setting.")
ACCEPT = Param(False, type="boolean", description="Accept, in this run alone, whatever fails its audit.")

# The steps and commands that write to the published database, and so are given its password.
PUBLISHING_COMMANDS = ("publish", "report", "void", "run")

# SparkSubmitOperator's arguments that reach spark-submit as they are. Those that stand for a setting are named in
# SparkStep's signature, and any other is refused.
FORWARDED_ARGUMENTS = (
    "files",
    "py_files",
    "jars",
    "packages",
    "exclude_packages",
    "properties_file",
    "post_submit_commands",
)
SUPPORTED_ARGUMENTS = (
    *FORWARDED_ARGUMENTS,
    "application",
    "application_args",
    "conf",
    "env_vars",
    "keytab",
    "principal",
)


def dag_options(lab: Lab) -> dict[str, Any]:
    """Return the keyword arguments for `DAG` that all of a lab's DAGs share.

    To schedule in local time, give `start_date` here that time zone.

    Args:
        lab: One of the `LABS`. The DAG's tasks use its home folder.

    Returns:
        The start date, tags and retries, a limit of one run at a time, and the callbacks that send alerts and record
        failures for `fadecast status`.

    Example:
        with DAG(f"{lab.name}_weekly", schedule="@weekly", **dag_options(lab)):
            PlainStep(task_id="maintain")
    """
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
    """Return the Airflow asset that is updated whenever the lab's published tables change.

    Args:
        lab: One of the `LABS`.

    Returns:
        The asset NAME_tables. The `extra` of each event is what `fadecast status --json` prints.

    Example:
        DAG("refresh_dashboards", schedule=[published_tables(LABS[0])])
    """
    return Asset(f"{lab.name}_tables")


class SparkStep(SparkSubmitOperator):
    """An operator that submits a Spark step, or with `application` a PySpark script of your own.

    It needs no Spark connection. Every try gets a new plan of its executors and memory, from the lab's settings.

    Args:
        lab: The name of one of the `LABS`. By default the DAG's, or else the first.
        step: The step to run. By default the `task_id`, without the prefix of a task group.
        skip_if_busy: Skip the task while another run writes the lake, instead of waiting.
        defer_audit: Keep the step's changes uncommitted until a later task runs `validate` or `check`.
        yarn_queue: The queue, in place of the setting `spark.queue`.
        deploy_mode: `cluster` or `client`, in place of the setting `spark.deploy_mode`.
        num_executors: The number of executors, or of workers for a step that trains, in place of the plan's.
        executor_cores: The cores of each executor, in place of the plan's.
        executor_memory: The Java heap of each executor, such as `512m` or `2g`.
        driver_memory: The Java heap of the driver, such as `512m` or `2g`.
        application: A PySpark script on the Airflow worker, to run in place of a step. (templated)
        application_args: The arguments of that script. (templated)
        conf: Spark properties that override the planned ones. (templated)
        env_vars: Variables for fadecast, the driver and the executors. They show on spark-submit's command line, so
            put no secrets in them. (templated)
        keytab: The Kerberos keytab, in place of the setting `spark.keytab`. (templated)
        principal: The Kerberos principal, in place of the setting `spark.principal`. (templated)
        **kwargs: BaseOperator's arguments, such as `task_id`, and these of SparkSubmitOperator: `files`, `py_files`,
            `jars`, `packages`, `exclude_packages`, `properties_file` and `post_submit_commands`.

    Returns:
        For XCom, a dict with the run's id, the model version and the step's counts.

    Raises:
        ValueError: When the DAG is read, for any other argument of SparkSubmitOperator, or a wrong memory size.

    Example:
        train = SparkStep(task_id="train", yarn_queue="lab", num_executors=4)
        rollup = SparkStep(task_id="rollup", application="/opt/lab/rollup.py", application_args=["--lot", "A"])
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
        """Check and keep the arguments, which the class's docstring describes."""
        options: dict[str, Any] = kwargs | {"durable": False}  # Steps are idempotent, so a retry starts afresh.
        super().__init__(**options)
        _refuse_unsupported(self, kwargs)
        self.lab = _lab_named(lab)
        self.step = step or _bare_task_id(self)
        self.skip_if_busy = skip_if_busy
        self.defer_audit = defer_audit
        # Each of these that is set replaces a setting, as the environment variable FADECAST_<name>.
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
        """Plan and run the step once the lake is free, and return its result for XCom."""
        settings = self._settings | {"SPARK__KEYTAB": self.keytab, "SPARK__PRINCIPAL": self.principal}
        overrides = {f"FADECAST_{name}": str(value) for name, value in settings.items() if value}
        variables = {name: str(value) for name, value in (self.env_vars or {}).items()}
        process = Process(self, self.lab, variables | overrides | _accept_variables(context))
        when_lake_is_free(lambda: self._submit(context, process, variables), self.skip_if_busy)
        return process.output.result

    def on_kill(self) -> None:
        """Stop the running command or Spark application. Airflow calls this when the task is stopped."""
        if self._running:
            self._running.stop()

    def _submit(self, context: Context, process: Process, variables: dict[str, str]) -> None:
        """Have `fadecast submission` size a Spark application for the step, and then submit it and wait for it.

        A step that has no data to process is run without Spark instead, only so that it is recorded.
        `variables` are the task's `env_vars`, which the driver and the executors get too.
        """
        self._running = process
        arguments = _step_arguments(context, self)
        if self.application:
            arguments += [f"--application={self.application}"]
            arguments += [f"--argument={word}" for word in self.application_args or ()]
        submission = json.loads(process.run("submission", *arguments, "--unless-idle"))
        if submission is None:  # There is nothing for Spark to do.
            process.run("job", *arguments)
            return
        # Only `env_vars` become properties. Credentials stay in the environment, off spark-submit's command line.
        conf: dict[str, Any] = {}
        for prefix in ("spark.executorEnv", "spark.yarn.appMasterEnv"):
            conf |= {f"{prefix}.{name}": value for name, value in variables.items()}
        conf |= self.conf or {}
        process.output = Output(self)
        application = Application(self.lab, submission, process.output)
        self._running = application
        forwarded = {name: getattr(self, name) for name in FORWARDED_ARGUMENTS}
        application.run(process.environment, conf, **forwarded)


class Command(BaseOperator):
    """An operator that runs any fadecast command on the Airflow worker.

    The event of each asset in `outlets` carries what `fadecast status --json` prints afterwards.

    Args:
        words: A function from the run's parameters to the command's arguments, without `fadecast` and `--home`.
            If it returns None, the task does nothing and succeeds.
        lab: The name of one of the `LABS`. By default the DAG's, or else the first.
        skip_if_busy: Skip the task while another run writes the lake, instead of waiting.
        **kwargs: BaseOperator's arguments, such as `task_id` and `outlets`.

    Returns:
        For XCom, the step's result if the command runs one, as from PlainStep. Otherwise None.

    Example:
        Command(task_id="release", words=lambda params: ["confirm", params["cell"]])
    """

    def __init__(
        self,
        *,
        words: Callable[[Mapping[str, Any]], list[str] | None] = lambda _: None,
        lab: str = LABS[0].name,
        skip_if_busy: bool = False,
        **kwargs: Any,
    ) -> None:
        """Keep the arguments, which the class's docstring describes."""
        super().__init__(**kwargs)
        self.words = words
        self.lab = _lab_named(lab)
        self.skip_if_busy = skip_if_busy
        self._running: Process | None = None

    def execute(self, context: Context) -> Any:
        """Run the command once the lake is free, fill in the outlets' events, and return its result for XCom."""
        if not (words := self._command_words(context)):
            return None
        step_or_command = words[1] if words[0] == "job" else words[0]
        password = postgres_password(self.lab) if step_or_command in PUBLISHING_COMMANDS else {}
        process = Process(self, self.lab, password | _accept_variables(context))
        self._running = process
        when_lake_is_free(lambda: process.run(*words), self.skip_if_busy)
        for asset in self.outlets:
            context["outlet_events"][asset].extra = json.loads(process.run("status", "--json"))
        return process.output.result

    def on_kill(self) -> None:
        """Stop the running command. Airflow calls this when the task is stopped."""
        if self._running:
            self._running.stop()

    def _command_words(self, context: Context) -> list[str] | None:
        """Return the arguments of the fadecast command for this run, or None if there is nothing to do."""
        return self.words(context["params"])


class PlainStep(Command):
    """An operator that runs a step that needs no Spark, on the Airflow worker.

    Args:
        step: The step to run. By default the `task_id`, without the prefix of a task group.
        defer_audit: Keep the step's changes uncommitted until a later task runs `validate` or `check`.
        begins_night: Mark the current report as outdated, with a red banner, until a `report` task writes it again.
        lab: The name of one of the `LABS`. By default the DAG's, or else the first.
        skip_if_busy: Skip the task while another run writes the lake, instead of waiting.
        **kwargs: BaseOperator's arguments, such as `task_id` and `outlets`.

    Returns:
        For XCom, a dict with the run's id, the model version and the step's counts.

    Example:
        PlainStep(task_id="check") >> PlainStep(task_id="publish", outlets=[published_tables(lab)])
    """

    def __init__(
        self, *, step: str | None = None, defer_audit: bool = False, begins_night: bool = False, **kwargs: Any
    ) -> None:
        """Keep the arguments, which the class's docstring describes."""
        super().__init__(**kwargs)
        self.step = step or _bare_task_id(self)
        self.defer_audit = defer_audit
        self.begins_night = begins_night

    def _command_words(self, context: Context) -> list[str]:
        """Return the arguments of the `fadecast job` command that runs this step."""
        words = ["job", *_step_arguments(context, self)]
        if self.begins_night:
            words.append("--begins-night")
        return words


def _step_arguments(context: Context, task: SparkStep | PlainStep) -> list[str]:
    """Return the arguments that `fadecast job` and `fadecast submission` share: the step, its run and its options."""
    arguments = [task.step, *run_arguments(context, task.lab)]
    if inbox := context["params"].get("inbox"):
        arguments.append(f"--inbox={inbox}")
    if task.defer_audit:
        arguments.append("--defer-audit")
    return arguments


def _bare_task_id(task: BaseOperator) -> str:
    """Return the `task_id` as it was written, without the prefix of a task group."""
    return task.task_id.rpartition(".")[2]


def _refuse_unsupported(task: SparkStep, given: dict[str, Any]) -> None:
    """Raise ValueError for a given argument of SparkSubmitOperator that SparkStep would otherwise silently ignore."""
    known = inspect.signature(SparkSubmitOperator.__init__).parameters
    changed = [name for name, value in given.items() if value and name in known and value != known[name].default]
    refused = [name for name in changed if name not in SUPPORTED_ARGUMENTS]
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
    """Return the megabytes in a Spark memory size, such as `512m` or `2g`."""
    if not (match := re.fullmatch(r"(\d+)([mg])b?", str(size).strip().lower())):
        raise ValueError(f"{size!r} is no memory size. Write it as 512m or 2g.")
    return int(match[1]) * (1024 if match[2] == "g" else 1)


def _accept_variables(context: Context) -> dict[str, str]:
    """Return the environment variable that commits data despite a failed audit, if the run's `accept` is set, or {}."""
    return {"FADECAST_GATE__ENFORCE": "false"} if context["params"].get("accept") else {}


def _lab_named(name: str) -> Lab:
    """Return the entry of `LABS` with this name."""
    return {lab.name: lab for lab in LABS}[name]
