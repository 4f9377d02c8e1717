"""Finding and reading the cluster's own Hadoop configuration."""

import contextlib
import getpass
import hashlib
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from fadecast.infra.cache import cache_folder
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings

SITE_FILES = ("core-site.xml", "hdfs-site.xml", "yarn-site.xml")
XINCLUDE = "{http://www.w3.org/2001/XInclude}"
DEEPEST_NESTING = 10  # Of includes, and of ${name} within ${name}. The bound ends a circle.

HadoopConf = dict[str, str]


def hadoop_conf_dir(settings: Settings) -> Path | None:
    """The setting, else this home's `fadecast cluster`, else the environment's."""
    if settings.spark.hadoop_conf_dir:
        return Path(settings.resolve(str(settings.spark.hadoop_conf_dir)))
    if (own := settings.home / "cluster" / "conf").is_dir():
        return own
    named = os.environ.get("HADOOP_CONF_DIR") or os.environ.get("YARN_CONF_DIR")
    return Path(named) if named else None


def export_hadoop_conf(settings: Settings) -> None:
    """Sets HADOOP_CONF_DIR, through which the HDFS client, `deltalake` and spark-submit all learn of the cluster."""
    if folder := hadoop_conf_dir(settings):
        os.environ["HADOOP_CONF_DIR"] = str(folder)
        with contextlib.suppress(UsageError):  # Only a command that needs the cluster should fail for its files.
            os.environ["HADOOP_CONF_DIR"] = str(_self_contained(folder))


def read_hadoop_conf(settings: Settings) -> HadoopConf:
    folder = hadoop_conf_dir(settings)
    if folder is None or not (folder / "yarn-site.xml").is_file():
        found = f"{folder} holds no yarn-site.xml" if folder else "no Hadoop configuration is named"
        raise UsageError(
            f"`spark.master` is yarn, but {found}. Set `spark.hadoop_conf_dir`, or try `fadecast cluster up`."
        )
    return read_site_files(folder)


def read_site_files(folder: Path) -> HadoopConf:
    """Every property, with includes followed and ${name} filled in."""
    raw = {name: value for file in SITE_FILES for name, value in _properties(folder / file)}
    return {name: _expanded(value, raw) for name, value in raw.items()}


def write_site_file(path: Path, properties: dict[str, object]) -> None:
    root = ElementTree.Element("configuration")
    for name, value in properties.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = str(value)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8")


def uses_kerberos(conf: HadoopConf) -> bool:
    return conf.get("hadoop.security.authentication", "").lower() == "kerberos"


def hadoop_user() -> str:
    """Who we are to a cluster without Kerberos."""
    return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()


def resourcemanager_urls(conf: HadoopConf) -> list[str]:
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


def _self_contained(folder: Path) -> Path:
    """The folder, or a cached copy of it whose site files have no `xi:include` or ${name}.

    The HDFS client understands neither, and Spark does not ship included files to the containers.
    """
    texts = [(folder / name).read_bytes() for name in SITE_FILES if (folder / name).is_file()]
    conf = read_site_files(folder)
    as_written = {name: value for file in SITE_FILES for name, value in _properties(folder / file)}
    if conf == as_written and not any(b"XInclude" in text for text in texts):
        return folder
    others = sorted(file for file in folder.absolute().iterdir() if file.name not in SITE_FILES)
    copy = cache_folder() / f"hadoop-conf-{hashlib.sha256(repr((conf, others)).encode()).hexdigest()[:12]}"
    if not copy.exists():
        draft = Path(tempfile.mkdtemp(dir=copy.parent))
        for file in SITE_FILES:
            write_site_file(draft / file, {name: _expanded(text, conf) for name, text in _properties(folder / file)})
        for other in others:
            (draft / other.name).symlink_to(other)
        with contextlib.suppress(OSError):  # Another process has just made the same copy.
            draft.rename(copy)
    return copy


def _properties(path: Path, depth: int = 0) -> Iterator[tuple[str, str]]:
    if not path.exists():
        return
    if depth > DEEPEST_NESTING:
        raise UsageError(f"{path} includes itself. Fetch the Hadoop configuration from the cluster again.")
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, OSError) as error:
        raise UsageError(f"{path} cannot be read as XML: {error}. Fetch it from the cluster again.") from None
    yield from _properties_within(root, path, depth)


def _properties_within(element: ElementTree.Element, path: Path, depth: int) -> Iterator[tuple[str, str]]:
    if element.tag == "property":
        yield element.findtext("name", "").strip(), element.findtext("value", "").strip()
        return
    if element.tag == f"{XINCLUDE}include":
        included = path.parent / re.sub("^file:(//)?", "", element.get("href", ""))
        if included.is_file():
            yield from _properties(included, depth + 1)
            return
        if element.find(f"{XINCLUDE}fallback") is None:
            raise UsageError(f"{path} includes {included}, which is missing. Fetch it from the cluster.")
    for child in element:
        yield from _properties_within(child, path, depth)


def _expanded(value: str, properties: HadoopConf) -> str:
    for _ in range(DEEPEST_NESTING):
        value = re.sub(r"\$\{([^}]+)\}", lambda match: properties.get(match[1], match[0]), value)
    return value
