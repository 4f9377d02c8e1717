"""Finding and reading the cluster's own Hadoop configuration."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from schemas.errors import UsageError
from schemas.settings import Settings

SITE_FILES = ("core-site.xml", "yarn-site.xml")


def hadoop_conf_dir(settings: Settings) -> Path | None:
    """The setting, else this home's `fadecast cluster`, else the environment's."""
    if settings.spark.hadoop_conf_dir:
        return Path(settings.resolve(str(settings.spark.hadoop_conf_dir)))
    if (own := settings.home / "cluster" / "conf").is_dir():
        return own
    named = os.environ.get("HADOOP_CONF_DIR") or os.environ.get("YARN_CONF_DIR")
    return Path(named) if named else None


def export_hadoop_conf(settings: Settings) -> None:
    """The HDFS client, `deltalake` and spark-submit all learn of the cluster through this one variable."""
    if folder := hadoop_conf_dir(settings):
        os.environ["HADOOP_CONF_DIR"] = str(folder)


def read_hadoop_conf(settings: Settings) -> dict[str, str]:
    folder = hadoop_conf_dir(settings)
    if folder is None or not (folder / "yarn-site.xml").is_file():
        found = f"{folder} holds no yarn-site.xml" if folder else "no Hadoop configuration is named"
        raise UsageError(
            f"`spark.master` is yarn, but {found}. Set `spark.hadoop_conf_dir`, or try `fadecast cluster up`."
        )
    raw = {name: value for file in SITE_FILES for name, value in _properties(folder / file).items()}
    return {name: _expanded(value, raw) for name, value in raw.items()}


def resourcemanager_urls(conf: dict[str, str]) -> list[str]:
    """One web address, or with high availability one for each ResourceManager."""
    secure = conf.get("yarn.http.policy", "").upper() == "HTTPS_ONLY"
    scheme, key, port = ("https", "webapp.https.address", 8090) if secure else ("http", "webapp.address", 8088)
    suffixes = [""]
    if conf.get("yarn.resourcemanager.ha.enabled", "").lower() == "true":
        suffixes = [f".{name.strip()}" for name in conf.get("yarn.resourcemanager.ha.rm-ids", "").split(",")]
    urls = []
    for suffix in suffixes:
        host = conf.get(f"yarn.resourcemanager.hostname{suffix}")
        if address := conf.get(f"yarn.resourcemanager.{key}{suffix}") or (host and f"{host}:{port}"):
            urls.append(f"{scheme}://{address}")
    return urls


def _properties(path: Path) -> dict[str, str]:
    if not path.exists():
        return {}
    try:
        entries = ElementTree.parse(path).iter("property")
    except ElementTree.ParseError as error:
        raise UsageError(f"{path} is not valid XML: {error}. Fetch it from the cluster again.") from None
    return {entry.findtext("name", "").strip(): entry.findtext("value", "").strip() for entry in entries}


def _expanded(value: str, properties: dict[str, str]) -> str:
    for _ in range(5):  # Hadoop lets ${name} nest; the bound ends a circle.
        value = re.sub(r"\$\{([^}]+)\}", lambda match: properties.get(match[1], match[0]), value)
    return value
