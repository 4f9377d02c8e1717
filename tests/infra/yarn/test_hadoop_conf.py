import os
import socket
from pathlib import Path

import pytest

from fadecast.infra.hdfs_address import client_uri, live_namenode_first
from fadecast.infra.storage import Location
from fadecast.infra.yarn.hadoop_conf import export_hadoop_conf, read_hadoop_conf, resourcemanager_urls
from fadecast.schemas.errors import UsageError
from fadecast.schemas.settings import load_settings


def conf_of(home, properties):
    site_file(home / "yarn-site.xml", entries(properties))
    return read_hadoop_conf(load_settings(home, {"FADECAST_SPARK__HADOOP_CONF_DIR": "."}))


@pytest.mark.parametrize(
    ("properties", "urls"),
    [
        ({"hostname": "rm"}, ["http://rm:8088"]),
        ({"hostname": "rm", "webapp.address": "${yarn.resourcemanager.hostname}:99"}, ["http://rm:99"]),
        (
            {"ha.enabled": "true", "ha.rm-ids": "x, y", "hostname.x": "one", "webapp.address.y": "two:77"},
            ["http://one:8088", "http://two:77"],
        ),
        ({}, []),
    ],
)
def test_the_resourcemanagers_are_found_as_hadoop_finds_them(tmp_path, properties, urls):
    conf = conf_of(tmp_path, {f"yarn.resourcemanager.{name}": value for name, value in properties.items()})

    assert resourcemanager_urls(conf) == urls


def test_an_https_cluster_is_asked_on_its_https_port(tmp_path):
    conf = conf_of(tmp_path, {"yarn.http.policy": "HTTPS_ONLY", "yarn.resourcemanager.hostname": "rm"})

    assert resourcemanager_urls(conf) == ["https://rm:8090"]


def test_a_folder_without_yarn_site_names_the_setting(tmp_path):
    with pytest.raises(UsageError, match=r"holds no yarn-site\.xml. Set `spark\.hadoop_conf_dir`"):
        read_hadoop_conf(load_settings(tmp_path, {"FADECAST_SPARK__HADOOP_CONF_DIR": "."}))


def site_file(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{body}</configuration>')


def entries(properties):
    return "".join(f"<property><name>{n}</name><value>{v}</value></property>" for n, v in properties.items())


def test_the_hdfs_client_is_given_site_files_without_includes_or_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HADOOP_CONF_DIR", str(site := tmp_path / "site"))
    optional = '<xi:include href="absent.xml"><xi:fallback/></xi:include>'
    site_file(site / "core-site.xml", entries({"host": "nn"}) + '<xi:include href="more/ha.xml"/>' + optional)
    site_file(site / "more" / "ha.xml", entries({"fs.defaultFS": "hdfs://${host}:9000"}))
    (site / "ssl-client.xml").write_text("kept")
    export_hadoop_conf(load_settings(tmp_path, {}))
    flat = Path(os.environ["HADOOP_CONF_DIR"])

    assert "<value>hdfs://nn:9000</value>" in (flat / "core-site.xml").read_text()
    assert (flat / "ssl-client.xml").read_text() == "kept"


def test_a_missing_include_is_named(tmp_path):
    site_file(tmp_path / "yarn-site.xml", '<xi:include href="queues.xml"/>')

    with pytest.raises(UsageError, match=r"includes .*queues\.xml, which is missing"):
        read_hadoop_conf(load_settings(tmp_path, {"FADECAST_SPARK__HADOOP_CONF_DIR": "."}))


KERBEROS = {"hadoop.security.authentication": "kerberos"}


@pytest.mark.parametrize(
    ("properties", "written", "meant"),
    [
        ({}, "localhost", "localhost:8020"),
        ({"fs.defaultFS": "hdfs://localhost:9000/"}, "", "localhost:9000"),
        (KERBEROS, "localhost:9000", "127.0.0.1:9000"),
        (KERBEROS | {"hadoop.security.token.service.use_ip": "false"}, "localhost:9000", "localhost:9000"),
        (KERBEROS | {"dfs.ha.namenodes.Lab": "a,b"}, "Lab", "Lab"),
    ],
)
def test_a_namenode_is_spelled_as_hadoop_labels_its_tokens(tmp_path, monkeypatch, properties, written, meant):
    site_file(tmp_path / "core-site.xml", entries(properties))
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))

    assert client_uri(f"hdfs://{written}/lab/a b") == f"hdfs://{meant}/lab/a b"


def test_deltalake_is_told_to_begin_with_a_namenode_that_answers(tmp_path, monkeypatch):
    with socket.socket() as dead, socket.create_server(("127.0.0.1", 0)) as live:
        dead.bind(("127.0.0.1", 0))
        ports = {"a": dead.getsockname()[1], "b": live.getsockname()[1]}
        addresses = {f"dfs.namenode.rpc-address.Lab.{name}": f"127.0.0.1:{port}" for name, port in ports.items()}
        site_file(tmp_path / "hdfs-site.xml", entries(addresses | {"dfs.ha.namenodes.Lab": "a, b"}))
        monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))

        assert live_namenode_first("hdfs://Lab/lake") == {"dfs.ha.namenodes.Lab": "b,a"}
        assert live_namenode_first("hdfs://localhost:9000/lake") == {}


def test_a_keystore_in_a_file_does_not_stop_the_hdfs_client(tmp_path, monkeypatch):
    site_file(tmp_path / "core-site.xml", entries({"hadoop.security.key.provider.path": "jceks://file/keys.jceks"}))
    monkeypatch.setenv("HADOOP_CONF_DIR", str(tmp_path))

    assert Location("hdfs://localhost:9003/lab").filesystem.port == 9003  # It connects only when it is used.
