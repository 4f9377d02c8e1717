"""Rewriting `hdfs://` addresses so that the client in `hdfs-native` and `deltalake` reads them as Hadoop does."""

import contextlib
import functools
import os
import socket
from pathlib import Path
from urllib.parse import urlsplit

from fadecast.infra.yarn.hadoop_conf import HadoopConf, read_site_files, uses_kerberos
from fadecast.schemas.errors import FadecastError, UsageError

SCHEME = "hdfs://"
NAMENODE_PORT = "8020"
PROBE_TIMEOUT_S = 2


def client_uri(uri: str) -> str:
    """Return an `hdfs://` URI with its NameNode's address in full. Return any other URI as it is."""
    if not uri.startswith(SCHEME):
        return uri
    namenode, slash, path = uri.removeprefix(SCHEME).partition("/")
    return f"{SCHEME}{_full_namenode_address(namenode, os.environ.get('HADOOP_CONF_DIR'))}{slash}{path}"


def live_namenode_first(uri: str) -> dict[str, str]:
    """Return the Hadoop property that lists the URI's NameNodes beginning with one that accepts connections.

    It is empty if the URI names no highly available name service, or none of its NameNodes answers. `deltalake` asks
    the NameNodes in order for every read, and can deadlock if the first is down.
    """
    service = urlsplit(client_uri(uri)).netloc
    conf = _cached_conf(os.environ.get("HADOOP_CONF_DIR"))
    key = f"dfs.ha.namenodes.{service}"
    names = conf.get(key, "").replace(",", " ").split()
    for index, name in enumerate(names):
        host, _, port = conf.get(f"dfs.namenode.rpc-address.{service}.{name}", "").rpartition(":")
        with contextlib.suppress(OSError, ValueError), socket.create_connection((host, int(port)), PROBE_TIMEOUT_S):
            return {key: ",".join(names[index:] + names[:index])}
    return {}


@functools.cache
def _cached_conf(conf_dir: str | None) -> HadoopConf:
    """Return the Hadoop properties in a configuration folder, reading each folder only once."""
    return read_site_files(Path(conf_dir)) if conf_dir else {}


@functools.cache
def _full_namenode_address(namenode: str, conf_dir: str | None) -> str:
    """Return a NameNode's address as HOST:PORT, or the name of a highly available name service as it is.

    An empty `namenode` stands for `fs.defaultFS`. Under Kerberos, the host is usually replaced by its IP address.
    """
    conf = _cached_conf(conf_dir)
    if not namenode:
        if not conf.get("fs.defaultFS", "").startswith(SCHEME):
            raise UsageError("hdfs:/// needs `fs.defaultFS` in core-site.xml. Write hdfs://NAMENODE:PORT/ instead.")
        namenode = conf["fs.defaultFS"].removeprefix(SCHEME).rstrip("/")
    if f"dfs.ha.namenodes.{namenode}" in conf:
        return namenode
    host, _, port = namenode.partition(":")
    try:
        ip_address = socket.gethostbyname(host)
    except (OSError, UnicodeError):
        raise FadecastError(
            f"`{host}` is neither a known host nor a name service in hdfs-site.xml. "
            "Check `storage.root`, `inbox` and `spark.hadoop_conf_dir`."
        ) from None
    # Hadoop labels a delegation token with the NameNode's IP address, and the client looks for the label in the URI.
    if uses_kerberos(conf) and conf.get("hadoop.security.token.service.use_ip", "true").lower() == "true":
        host = ip_address
    return f"{host}:{port or NAMENODE_PORT}"
