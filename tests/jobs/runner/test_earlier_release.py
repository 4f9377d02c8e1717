"""The runbook's commands on a home that fadecast 0.2.0 made, with fade model 1 and state model 2."""

import json
import zipfile
from pathlib import Path

import pytest

from fadecast.jobs.lake import Lake
from fadecast.jobs.publish.step import with_last_published_schema
from fadecast.jobs.runner.run import manual_run
from fadecast.schemas.settings import load_settings
from fadecast.schemas.tables.models import MODELS
from fadecast.schemas.tables.runs import RUNS

POSTGRES = {"FADECAST_PUBLISH__POSTGRES_URL": "postgresql://127.0.0.1:9/lab"}


@pytest.fixture(autouse=True)
def _released_home(home):
    (sample,) = (Path(__file__).parents[2] / "format_3").glob("*.zip")
    with zipfile.ZipFile(sample) as archive:
        archive.extractall(home)


def test_promote_changes_a_state_model_only_if_it_is_named(fadecast, settings):
    before = Lake.of(settings).snapshot().rows(MODELS)

    code, _, said = fadecast("models", "promote", 2)

    assert (code, "Model 2 is a state model" in said, "fade models are: 1" in said) == (2, True, True)
    assert Lake.of(settings).snapshot().rows(MODELS) == before
    assert fadecast("models", "promote", 2, "--model", "state")[0] == 0
    assert [row["model_version"] for row in Lake.of(settings).snapshot().rows(MODELS) if row["is_pinned"]] == [2]


def test_its_runs_get_their_kind_with_the_next_commit(fadecast, settings):
    fadecast("job", "maintain")

    assert {run["kind"] for run in Lake.of(settings).snapshot().rows(RUNS)} == {"night", "maintenance"}


def test_a_run_goes_on_though_it_recorded_a_setting_that_has_gone(fadecast, settings):
    with manual_run(settings, "edit") as lake:
        night = next(run for run in lake.runs.values() if run["forecast_at"])
        recorded = json.loads(night["settings"])
        recorded["life"]["gone"] = 1
        del recorded["life"]["eol_threshold"]
        night["settings"] = json.dumps(recorded)

    code, _, said = fadecast("job", "publish", "--run-id", night["run_id"], "--date", night["run_date"])

    assert (code, "[life] has changed" in said) == (0, False)


@pytest.mark.parametrize("where", ["published_schema", "settings"])
def test_a_shell_publishes_to_the_schema_that_the_labs_dag_last_used(settings, home, where):
    with manual_run(settings, "edit") as lake:
        for run in lake.runs.values():
            publish = {"postgres_url": "postgresql://db/lab", "postgres_schema": "aachen"}
            run[where] = "aachen" if where == "published_schema" else json.dumps({"publish": publish})

    def schema(**variables):
        return with_last_published_schema(load_settings(home, POSTGRES | variables), lake).publish.postgres_schema

    assert (schema(), schema(FADECAST_PUBLISH__POSTGRES_SCHEMA="fadecast")) == ("aachen", "fadecast")
