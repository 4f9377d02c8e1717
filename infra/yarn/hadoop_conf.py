"""Finding, reading and writing Hadoop's configuration files."""

import contextlib
import getpass
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from fadecast.infra.cache import cache_folder, short_hash
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import Settings

SITE_FILES = ("core-site.xml", "hdfs-site.xml", "yarn-site.xml")
XINCLUDE = "{http://www.w3.org/2001/XInclude}"
MAX_NESTING = 10  # How deeply includes and ${name} references may nest. The limit ends a loop.
# The default ports of the ResourceManager's web server.
DEFAULT_HTTP_PORT = 8088
DEFAULT_HTTPS_PORT = 8090

HadoopConf = dict[str, str]


def hadoop_conf_dir(settings: Settings) -> Path | None:
    """Return the folder with the Hadoop configuration, or None if there is none.

    It is the setting `spark.hadoop_conf_dir`, else that of this home's local cluster, else the environment's.
    """
    if settings.spark.hadoop_conf_dir:
        return Path(settings.resolve(str(settings.spark.hadoop_conf_dir)))
    local_cluster_conf = local_cluster_conf_dir(settings)
    if local_cluster_conf.is_dir():
        return local_cluster_conf
    named = os.environ.get("HADOOP_CONF_DIR") or os.environ.get("YARN_CONF_DIR")
    return Path(named) if named else None


def local_cluster_conf_dir(settings: Settings) -> Path:
    """Return the folder to which `fadecast cluster up` writes the Hadoop configuration. It may not exist."""
    return settings.home / "cluster" / "conf"


def export_hadoop_conf(settings: Settings) -> None:
    """Set HADOOP_CONF_DIR, through which the HDFS client, `deltalake` and spark-submit all find the cluster."""
    if folder := hadoop_conf_dir(settings):
        os.environ["HADOOP_CONF_DIR"] = str(folder)
        with contextlib.suppress(UsageError):  # Only a command that needs the cluster should fail for its files.
            os.environ["HADOOP_CONF_DIR"] = str(_flattened_conf_dir(folder))


def read_hadoop_conf(settings: Settings) -> HadoopConf:
    """Return the cluster's Hadoop properties, or raise UsageError if there is no yarn-site.xml."""
    folder = hadoop_conf_dir(settings)
    if folder is None or not (folder / "yarn-site.xml").is_file():
        found = f"{folder} holds no yarn-site.xml" if folder else "no Hadoop configuration is named"
        raise UsageError(
            f"`spark.master` is yarn, but {found}. Set `spark.hadoop_conf_dir`, or try `fadecast cluster up`."
        )
    return read_site_files(folder)


def read_site_files(folder: Path) -> HadoopConf:
    """Return every property in a folder's site files, with includes followed and each ${name} filled in."""
    raw = _unexpanded_properties(folder)
    return {name: _expand_variables(value, raw) for name, value in raw.items()}


def write_site_file(path: Path, properties: dict[str, object]) -> None:
    """Write properties as a Hadoop XML configuration file."""
    root = ElementTree.Element("configuration")
    for name, value in properties.items():
        entry = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(entry, "name").text = name
        ElementTree.SubElement(entry, "value").text = str(value)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8")


def uses_kerberos(conf: HadoopConf) -> bool:
    """Return whether the cluster authenticates with Kerberos."""
    return conf.get("hadoop.security.authentication", "").lower() == "kerberos"


def hadoop_user() -> str:
    """Return our user name on a cluster without Kerberos."""
    return os.environ.get("HADOOP_USER_NAME") or getpass.getuser()


def resourcemanager_urls(conf: HadoopConf) -> list[str]:
    """Return the ResourceManager's web address, or with high availability that of each ResourceManager."""
    uses_https = conf.get("yarn.http.policy", "").upper() == "HTTPS_ONLY"
    scheme = "https" if uses_https else "http"
    key = "webapp.https.address" if uses_https else "webapp.address"
    default_port = DEFAULT_HTTPS_PORT if uses_https else DEFAULT_HTTP_PORT
    suffixes = [""]
    if conf.get("yarn.resourcemanager.ha.enabled", "").lower() == "true":
        suffixes = [f".{name.strip()}" for name in conf.get("yarn.resourcemanager.ha.rm-ids", "").split(",")]
    urls = []
    for suffix in suffixes:
        host = conf.get(f"yarn.resourcemanager.hostname{suffix}")
        if address := conf.get(f"yarn.resourcemanager.{key}{suffix}"):
            urls.append(f"{scheme}://{address}")
        elif host:
            urls.append(f"{scheme}://{host}:{default_port}")
    return urls


def _flattened_conf_dir(folder: Path) -> Path:
    """Return the folder if its site files have no `xi:include` or ${name}, and otherwise a cached copy without them.

    The HDFS client understands neither, and Spark does not ship included files to the containers.
    """
    texts = [(folder / name).read_bytes() for name in SITE_FILES if (folder / name).is_file()]
    conf = read_site_files(folder)
    if conf == _unexpanded_properties(folder) and not any(b"XInclude" in text for text in texts):
        return folder
    other_files = sorted(file for file in folder.absolute().iterdir() if file.name not in SITE_FILES)
    content_hash = short_hash(repr((conf, other_files)).encode())
    copy = cache_folder() / f"hadoop-conf-{content_hash}"
    if not copy.exists():
        temporary = Path(tempfile.mkdtemp(dir=copy.parent))
        for file in SITE_FILES:
            properties = _read_properties(folder / file)
            write_site_file(temporary / file, {name: _expand_variables(text, conf) for name, text in properties})
        for other in other_files:
            (temporary / other.name).symlink_to(other)
        with contextlib.suppress(OSError):  # Another process has just made the same copy.
            temporary.rename(copy)
    return copy


def _unexpanded_properties(folder: Path) -> HadoopConf:
    """Return the properties of all the site files in a folder, with each ${name} left as it is written."""
    properties: HadoopConf = {}
    for file in SITE_FILES:
        properties.update(_read_properties(folder / file))
    return properties


def _read_properties(path: Path, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Yield the name and value of each property in an XML file and its includes. `depth` counts the includes so far."""
    if not path.exists():
        return
    if depth > MAX_NESTING:
        raise UsageError(f"{path} includes itself. Fetch the Hadoop configuration from the cluster again.")
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, OSError) as error:
        raise UsageError(f"{path} cannot be read as XML: {error}. Fetch it from the cluster again.") from None
    yield from _properties_within(root, path, depth)


def _properties_within(element: ElementTree.Element, path: Path, depth: int) -> Iterator[tuple[str, str]]:
    """Yield the name and value of each property at or below an element of the file `path`, following includes."""
    if element.tag == "property":
        yield element.findtext("name", "").strip(), element.findtext("value", "").strip()
        return
    if element.tag == f"{XINCLUDE}include":
        included = path.parent / re.sub("^file:(//)?", "", element.get("href", ""))
        if included.is_file():
            yield from _read_properties(included, depth + 1)
            return
        if element.find(f"{XINCLUDE}fallback") is None:
            raise UsageError(f"{path} includes {included}, which is missing. Fetch it from the cluster.")
    for child in element:
        yield from _properties_within(child, path, depth)


def _expand_variables(value: str, properties: HadoopConf) -> str:
    """Return the value with each ${name} replaced by that property, if there is one."""
    for _ in range(MAX_NESTING):
        value = re.sub(r"\$\{([^}]+)\}", lambda match: properties.get(match[1], match[0]), value)
    return value
