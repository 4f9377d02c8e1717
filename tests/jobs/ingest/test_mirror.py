import os

import pytest

from fadecast.infra.storage import Location
from fadecast.jobs.ingest.mirror import update_mirror


@pytest.fixture
def share(tmp_path):
    (tmp_path / "share" / "A1").mkdir(parents=True)
    for name in ("A1/first.csv", "cells.csv"):
        (tmp_path / "share" / name).write_text(name)
    return tmp_path / "share"


@pytest.fixture
def mirror(tmp_path):
    return Location(tmp_path / "mirror")


def copied(share, mirror):
    return [entry.path for entry in update_mirror(Location(share), Location(share).walk(), mirror)[0]]


def test_only_new_and_changed_files_are_copied(share, mirror):
    assert copied(share, mirror) == ["A1/first.csv", "cells.csv"]
    assert copied(share, mirror) == []

    (share / "A1" / "second.csv").write_text("new")
    (share / "cells.csv").write_text("same size")
    os.utime(share / "cells.csv", (1000, 1000))

    assert copied(share, mirror) == ["A1/second.csv", "cells.csv"]
    assert (mirror / "cells.csv").read_bytes() == b"same size"


def test_a_removed_file_leaves_the_mirror_but_an_unmounted_share_removes_nothing(share, mirror):
    copied(share, mirror)
    for name in ("cells.csv", "A1/first.csv"):
        (share / name).unlink()
        copied(share, mirror)

        assert [entry.path for entry in mirror.walk()] == ["A1/first.csv"]


def test_a_locked_file_holds_back_only_itself(share, mirror, monkeypatch):
    unlocked = Location.open

    def open_unless_locked(location, mode="rb"):
        if location.name == "cells.csv":
            raise PermissionError(13, "Permission denied")
        return unlocked(location, mode)

    monkeypatch.setattr(Location, "open", open_unless_locked)
    done, unreadable = update_mirror(Location(share), Location(share).walk(), mirror)

    assert ([entry.path for entry in done], list(unreadable)) == (["A1/first.csv"], ["cells.csv"])


def test_a_missing_inbox_is_one_sentence(fadecast, tmp_path):
    code, _, errors = fadecast("job", "stage", "--inbox", tmp_path / "unmounted")

    assert code == 2
    assert (
        errors
        == f"fadecast: The inbox {tmp_path}/unmounted does not exist. Mount it, or correct the `inbox` setting.\n"
    )


def test_hidden_and_excluded_files_are_listed_but_their_bytes_stay_behind(share, mirror):
    (share / ".env").write_text("not for the cluster")
    copied(share, mirror)

    update_mirror(Location(share), Location(share).walk(), mirror, exclude=["A1/*"])

    assert {entry.path: entry.size for entry in mirror.walk()} == {".env": 0, "A1/first.csv": 0, "cells.csv": 9}
    assert copied(share, mirror) == ["A1/first.csv"]
