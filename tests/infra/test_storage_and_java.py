import os

import pytest

from fadecast.infra.java import require_java
from fadecast.infra.storage import Location
from fadecast.schemas.errors import FadecastError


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


@pytest.mark.parametrize("call", ["unlink", "rmdir"])
def test_a_folder_is_removed_though_a_writer_finishes_in_it_meanwhile(tmp_path, monkeypatch, call):
    folder, original = tmp_path / "attempt", getattr(os, call)
    folder.mkdir()
    (folder / ".draft").touch()

    def after_the_writer(*arguments, **options):
        monkeypatch.undo()
        (folder / ".draft").unlink(missing_ok=True)
        (folder / "news").touch()
        original(*arguments, **options)

    monkeypatch.setattr(os, call, after_the_writer)
    Location(str(folder)).remove()
    assert not folder.exists()


def test_a_walk_passes_over_a_folder_that_goes_meanwhile(tmp_path, monkeypatch):
    (tmp_path / "log.csv").touch()
    (tmp_path / "temporary").mkdir()
    scan = os.scandir

    def list_and_lose(folder):
        listing = list(scan(folder))
        (tmp_path / "temporary").rmdir()
        return listing

    monkeypatch.setattr(os, "scandir", list_and_lose)
    assert [entry.path for entry in Location(str(tmp_path)).walk()] == ["log.csv"]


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
