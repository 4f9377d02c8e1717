import pytest

from infra.yarn.configuration import read_hadoop_conf, resourcemanager_urls
from schemas.errors import UsageError
from schemas.settings import load_settings


def conf_of(home, properties):
    entries = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>" for name, value in properties.items()
    )
    (home / "yarn-site.xml").write_text(f"<configuration>{entries}</configuration>")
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
