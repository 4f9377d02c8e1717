import re
import subprocess
import sys

import pytest

from fadecast.jobs.cli.commands import COMMANDS, COMMANDS_BY_USER
from fadecast.jobs.cli.main import main
from tests.made_up_runs import store_run

HEAVY = {"airflow", "deltalake", "duckdb", "great_expectations", "pandas", "pyspark", "tensorflow"}


def test_help_imports_nothing_heavy():
    script = f"""if True:
        import contextlib, sys
        from fadecast.jobs.cli.main import main
        for command in {list(COMMANDS)}:
            with contextlib.suppress(SystemExit):
                main([command, "--help"])
        print({HEAVY} & sys.modules.keys(), file=sys.stderr)
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (done.stdout.count("usage: fadecast"), done.stderr) == (len(COMMANDS), "set()\n")


def test_help_lists_each_command_once_under_those_who_use_it(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    _, _, *paragraphs = capsys.readouterr().out.split("\n\n")

    listed = {text.splitlines()[0]: re.findall(r"^  (\w+)  ", text, re.MULTILINE) for text in paragraphs}
    assert listed["For analysts"] == ["query", "dump", "report"]
    assert sorted(name for heading in COMMANDS_BY_USER for name in listed[heading]) == sorted(COMMANDS)


def test_init_writes_settings_and_dags_and_never_overwrites(home, fadecast):
    assert fadecast("init", "--dags", home / "dags")[0] == 0
    assert "# eol_threshold = 0.8" in (home / "fadecast.toml").read_text()
    edited = [home / "fadecast.toml", home / "dags" / "fadecast_nightly.py"]
    for path in edited:
        path.write_text("# mine")
    assert fadecast("init", "--dags", home / "dags")[0] == 0
    assert [path.read_text() for path in edited] == ["# mine", "# mine"]


@pytest.mark.parametrize("command", [["query", "from runs"], ["status"], ["report"], ["models", "list"], ["export"]])
def test_a_home_without_a_lake_is_named(home, fadecast, command):
    code, _, said = fadecast(*command)
    assert (code, f"There is no lake at {home}" in said, home.exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("command", "named"),
    [
        (["query", "select nonsense from runs"], "nonsense"),
        (["query", ""], "empty"),
        (["dump", "nonsense", "--out", "unused"], "There is no table `nonsense`"),
        (["models", "promote", "9"], "There is no model 9"),
        (["models", "show"], "No fade model has been trained"),
        (["report", "--run-id", "nonsense"], "No run `nonsense`"),
        (["demo"], "simulated cells must stay out"),
    ],
)
def test_a_mistake_is_named_and_exits_2(settings, fadecast, command, named):
    store_run(settings, 1)
    code, printed, said = fadecast(*command)
    assert (code, printed, named in said) == (2, "", True)


def test_a_table_shows_control_characters_as_text(settings, fadecast):
    store_run(settings, 1, ["a\x1b[2Jb"])
    assert fadecast("query", "select cell_id, soh from cell_status")[1].splitlines()[2] == r"a\x1b[2Jb  0.9"
