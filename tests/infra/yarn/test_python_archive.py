import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from fadecast.infra.yarn.python_archive import needed_packages
from fadecast.schemas.errors import UsageError

UNPACK_WITHOUT_COMPILING = """
import sys, pathlib, shutil
from fadecast.infra.yarn.python_archive import LAUNCHER, _interpreter_files
root = pathlib.Path(sys.argv[1])
for name, file in dict(_interpreter_files()).items():
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, root / name)
(root / "bin" / "python").write_text(LAUNCHER)
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Makes these the only installed packages. Each keyword is a name, with the list of what it requires."""

    def install(**packages):
        for name, requires in packages.items():
            lines = [f"Name: {name.replace('_', '-')}", "Version: 2.22", *(f"Requires-Dist: {r}" for r in requires)]
            (folder := tmp_path / f"{name}-2.22.dist-info").mkdir()
            (folder / "METADATA").write_text("\n".join(lines))
        monkeypatch.setattr(sys, "path", [str(tmp_path)])

    return install


def test_the_gpu_build_is_packed_in_place_of_the_cpu_build_and_with_cuda_only_if_asked(installed):
    installed(fadecast=["tensorflow-cpu"], tensorflow=['cudnn; extra == "and-cuda"'], cudnn=[])

    assert [package.name for package in needed_packages(gpus=1)] == ["cudnn", "tensorflow"]
    assert [package.name for package in needed_packages(gpus=0)] == ["tensorflow"]


@pytest.mark.parametrize(("others", "complaint"), [({}, "cannot use a GPU"), ({"tensorflow": []}, "both installed")])
def test_gpus_are_refused_while_the_cpu_build_is_installed(installed, others, complaint):
    installed(fadecast=["tensorflow-cpu"], tensorflow_cpu=[], **others)

    with pytest.raises(UsageError, match=f"{complaint}.*pip uninstall tensorflow-cpu"):
        needed_packages(gpus=1)


@pytest.mark.skipif(sys.platform != "linux", reason="only a Linux Python is packed")
def test_a_python_whose_library_is_in_lib64_starts_once_packed(tmp_path):
    """PYTHONPLATLIBDIR stands for the `lib64` that RHEL, Fedora and SUSE compile in."""
    base, packed, library = tmp_path / "usr", tmp_path / "packed", Path(sysconfig.get_path("stdlib"))
    (base / "bin").mkdir(parents=True)
    (base / "lib64").symlink_to(library.parent)
    python = shutil.copy(sys.executable, base / "bin" / "python3")
    as_on_rhel = os.environ | {"PYTHONPLATLIBDIR": "lib64", "LD_LIBRARY_PATH": str(library.parent)}
    ours = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[3]), sysconfig.get_path("purelib")])}
    subprocess.run([python, "-c", UNPACK_WITHOUT_COMPILING, packed], env=as_on_rhel | ours, check=True)
    command = ["sh", packed / "bin" / "python", "-c", "import sqlite3; print(sqlite3.__file__)"]
    started = subprocess.run(command, env={"PYTHONPLATLIBDIR": "lib64", "PATH": os.defpath}, capture_output=True)

    assert started.stdout.decode().startswith(f"{packed}/lib64/"), started.stderr
