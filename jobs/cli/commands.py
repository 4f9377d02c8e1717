"""The subcommands of `fadecast`, grouped by who uses them."""

import textwrap

COMMANDS_BY_USER = {
    "For battery scientists and test engineers": {
        "forecast": "Forecast the cells in a file or folder. It needs no set-up, Java or training.",
        "inspect": "Show how one file is read, and what in it is repaired or refused.",
        "fetch": "Download a public data set of cells to try.",
        "demo": "Take a simulated fleet through the nightly pipeline, and show the result.",
        "predict": "Forecast other logs with the model that the nightly runs have tuned.",
        "whatif": "Forecast voltage and temperature under a planned load.",
        "confirm": "Accept a sudden reading or a change in cells.csv that is holding a cell back.",
    },
    "For analysts": {
        "query": "Run SQL over the tables.",
        "dump": "Write tables as CSV or Parquet files.",
        "report": "Write the morning report as one HTML file.",
    },
    "For data engineers: running the pipeline": {
        "init": "Write a commented fadecast.toml, and the DAG files if asked.",
        "run": "Run the whole nightly pipeline once, without Airflow.",
        "load": "Load and validate logs, without forecasting.",
        "airflow": "Start Airflow with fadecast's DAGs. Its web page is open to this machine only.",
        "status": "Show whether last night's run finished. Exits 1 if something needs attention.",
        "doctor": "Check Java, package versions, storage, cluster and database, and name each fix.",
    },
    "For data engineers: correcting stored data": {
        "forget": "Remove a file or a cell from the tables.",
        "void": "Take a wrong run out of the tables and their history, or bring it back.",
        "repair": "Rebuild damaged table files where there is no backup. It asks before anything is lost.",
    },
    "For data engineers: Spark and YARN": {
        "plan": "Show how each Spark step would be sized, and why.",
        "pack": "Upload the Python environment and code that YARN containers run.",
        "cluster": "Start, show or stop a YARN and HDFS cluster on this machine.",
    },
    "For machine-learning engineers": {
        "models": "List or show the trained models, or choose the one to forecast with.",
        "export": "Write the current fade model as a LiteRT file for a battery gateway.",
        "worker": "Train as one of several workers started by MPI or TF_CONFIG, without Spark.",
        "pretrain": "Train the pretrained fade model (the prior) from scratch, on simulated cells.",
    },
    "Called by the Airflow DAGs": {
        "job": "Run one step of the pipeline.",
        "submission": "Plan a Spark step, and print how to submit it.",
        "task": "Record that an Airflow task has failed, or has since succeeded.",
    },
}
COMMANDS = {name: summary for commands in COMMANDS_BY_USER.values() for name, summary in commands.items()}
"""The summary of every subcommand, by name."""


def format_command_list(width: int) -> str:
    """Return the list of commands for `fadecast --help`, under a heading for each group and wrapped to `width`."""
    name_width = max(map(len, COMMANDS))
    groups = []
    for heading, commands in COMMANDS_BY_USER.items():
        lines = [heading]
        for name, summary in commands.items():
            prefix = f"  {name:<{name_width}}  "
            lines.append(textwrap.fill(summary, width, initial_indent=prefix, subsequent_indent=" " * len(prefix)))
        groups.append("\n".join(lines))
    return "\n\n".join(groups)
