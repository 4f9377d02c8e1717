import re
import tomllib
from pathlib import Path

import pytest

from fadecast.schemas.dictionary import data_dictionary
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import load_settings
from fadecast.schemas.settings.template import settings_template

DOCS = Path(__file__).parents[2] / "docs"


def test_the_environment_overrides_the_file(tmp_path):
    (tmp_path / "fadecast.toml").write_text("[train]\nworkers = 3\nseed = 5\n")
    settings = load_settings(tmp_path, {"FADECAST_TRAIN__WORKERS": "2", "FADECAST_LIFE__HORIZON_DAYS": "[7]"})
    assert (settings.train.workers, settings.train.seed, settings.life.horizon_days) == (2, 5, (7,))


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("FADECAST_TRAIN__WORKER", "2", "no setting `train.worker`; did you mean `train.workers`"),
        ("FADECAST_TRAIN_WORKERS", "2", "no setting `train_workers`; did you mean `train.workers`"),
        ("FADECAST_PUBLISH__PORT", "2", "no setting `publish.port`"),
        ("FADECAST_NONSENSE", "2", "no setting `nonsense`"),
        ("FADECAST_LIFE__EOL_THRESHOLD", "80", "`life.eol_threshold` is wrong: Input should be less than 1"),
        ("FADECAST_STORAGE__ROOT", "gs://bucket", "`storage.root` is wrong: must be a folder, or an hdfs:// or s3://"),
    ],
)
def test_a_wrong_setting_is_named(tmp_path, variable, value, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load_settings(tmp_path, {variable: value})


def test_the_variables_that_kubernetes_sets_for_a_service_are_no_settings(tmp_path):
    of_a_service = ["SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTP_WEB", "PORT", "PORT_80_TCP", "PORT_53_UDP_ADDR"]
    environment = {f"FADECAST_{service}{name}": "80" for service in ("", "AIRFLOW_WEB_") for name in of_a_service}

    assert load_settings(tmp_path, environment) == load_settings(tmp_path, {})


@pytest.mark.parametrize("url", ["postgresql://me:s3cret@db/lab", "postgresql://db/lab?password=s3cret"])
def test_a_password_in_the_url_is_refused_without_being_repeated(tmp_path, url):
    with pytest.raises(UsageError, match="must not hold a password") as refusal:
        load_settings(tmp_path, {"FADECAST_PUBLISH__POSTGRES_URL": url})
    assert "s3cret" not in str(refusal.value)


def test_broken_toml_is_named_with_its_line(tmp_path):
    (tmp_path / "fadecast.toml").write_text("[train\n")
    with pytest.raises(UsageError, match=r"fadecast.toml is not valid TOML.*line 1"):
        load_settings(tmp_path, {})


def test_the_template_uncommented_gives_the_defaults(tmp_path):
    defaults = load_settings(tmp_path, {})
    uncommented = re.sub(r"^# (\w+ = .+)$", r"\1", settings_template(), flags=re.MULTILINE)
    (tmp_path / "fadecast.toml").write_text(uncommented)
    assert tomllib.loads(uncommented)["life"]["eol_threshold"] == 0.8
    assert load_settings(tmp_path, {}) == defaults


def test_the_generated_docs_are_current():
    assert (DOCS / "fadecast.toml").read_text() == settings_template(), "run `make docs`"
    assert (DOCS / "tables.md").read_text() == data_dictionary(), "run `make docs`"
