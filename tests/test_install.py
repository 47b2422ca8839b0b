"""The project can be installed on each Python that it offers."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parent.parent
OFFERED = SpecifierSet(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"])


@pytest.mark.parametrize("python", list(OFFERED.filter(f"3.{minor}" for minor in range(30))))
def test_the_requirements_resolve(python):
    command = [sys.executable, "-m", "uv", "pip", "compile", "--system-certs", "--extra=dev", "pyproject.toml"]
    done = subprocess.run([*command, f"--python-version={python}"], cwd=ROOT, capture_output=True, text=True)
    if "Failed to fetch" in done.stderr and not os.environ.get("CI"):
        pytest.skip("needs a package index")
    assert done.returncode == 0, done.stderr


def make_venv(folder):
    """Run the step of `make env` that comes before anything is downloaded."""
    shutil.copy(ROOT / "Makefile", folder)
    subprocess.run(["make", "interpreter", "CONDA=", f"PYTHON={sys.executable}"], cwd=folder, check=True)


def test_a_half_made_environment_is_made_again_and_a_sound_one_is_kept(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / ".venv"], check=True)
    make_venv(tmp_path)
    assert (tmp_path / ".venv/bin/pip").exists()

    (tmp_path / ".venv/mine").touch()
    make_venv(tmp_path)
    assert (tmp_path / ".venv/mine").exists()
