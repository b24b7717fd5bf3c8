"""However it is installed, the package runs the example away from the checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from support.outside import ROOT, library, program

pytestmark = pytest.mark.slow


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    folder = tmp_path_factory.mktemp("clone")
    output_of(program("git"), "clone", "--quiet", ROOT, folder)
    return folder


def install_and_run_example(requirement, folder, **build_environment):
    """Returns what `--version` prints."""
    output_of(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    python = folder / "venv/bin/python"
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", requirement]
    output_of(*install, env=os.environ | build_environment, cwd=folder)
    shutil.copytree(ROOT / "examples", folder / "examples")
    assert "Signal to quantisation noise" in output_of(python, "examples/round_trip.py", cwd=folder)
    output_of(python, "-m", "tosa_mx", "convert", "examples/round_trip.mlir", "-o", "m.tosa", cwd=folder)
    output_of(python, "-m", "tosa_mx", "check", "--spirv", "m.tosa", cwd=folder)
    assert list(folder.glob("venv/lib/*/site-packages/tosa_mx/py.typed"))
    return output_of(python.with_name("tosa-mx"), "--version", cwd=folder)


def test_a_wheel_built_from_the_sdist_has_the_compiled_kernel(clone, tmp_path):
    library("build")
    output_of(sys.executable, "-m", "build", "--outdir", tmp_path, clone, cwd=tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    assert "kernel: numpy" not in install_and_run_example(wheel, tmp_path)


def test_a_git_url_installs_without_a_compiler(clone, tmp_path):
    version = install_and_run_example(f"git+{clone.as_uri()}", tmp_path, CC="false", PIP_NO_CACHE_DIR="1")
    assert "kernel: numpy" in version
