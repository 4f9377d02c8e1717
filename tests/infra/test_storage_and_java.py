import pytest

from infra.java import require_java
from infra.storage import Location
from schemas.errors import FadecastError


def test_names_are_never_patterns(tmp_path):
    folder = Location(str(tmp_path))
    for name in ("a1", "a[1]", "a*"):
        (folder / name).write_bytes(name.encode())
    (folder / "a*").remove()
    assert {file.name: file.read_bytes() for file in folder.children()} == {"a1": b"a1", "a[1]": b"a[1]"}


def test_a_walk_follows_links_but_not_in_a_circle(tmp_path):
    (tmp_path / "share").mkdir()
    (tmp_path / "share" / "log.csv").write_text("x")
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox" / "cycler").symlink_to(tmp_path / "share")
    (tmp_path / "share" / "back").symlink_to(tmp_path / "inbox")
    assert [entry.path for entry in Location(str(tmp_path / "inbox")).walk()] == ["cycler/log.csv"]


def test_missing_java_names_the_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(FadecastError, match=r"no Java under JAVA_HOME.*apt install"):
        require_java()


def test_old_java_is_named(tmp_path, monkeypatch):
    java = tmp_path / "bin" / "java"
    java.parent.mkdir()
    java.write_text("#!/bin/sh\necho 'openjdk version \"1.8.0_392\"' >&2\n")
    java.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(FadecastError, match="is Java 8"):
        require_java()
