"""No command loses a file: not to its own output, to a failure, or to a signal."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.outside import ROOT
from tosa_mx.support.errors import UsageError
from tosa_mx.support.output import atomic_file, atomic_path, remove, together

RUN = "run m.mlir x.npz -o"
FOLDER = "run --test-desc desc.json"
GENERATE = "generate --select i1-to-i8-* -o suite"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples/round_trip.mlir", "m.mlir")
    np.savez("x.npz", weights=np.ones((64, 64), np.float32), other=np.ones(32))
    np.save("x.npy", np.ones((64, 64), np.float32))
    describe()


def describe(outputs=("mx.npy", "restored.npy")):
    names = {"ifm_name": ["weights"], "ofm_name": ["mx", "restored"]}
    files = {"tosa_file": "m.mlir", "ifm_file": ["x.npy"], "ofm_file": outputs}
    Path("desc.json").write_text(json.dumps(names | files))


def files():
    return {str(path): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(cli, line, words):
    before = files()
    outcome = cli(*line.split())
    assert (outcome.status, files()) == (2, before)
    assert words in outcome.err


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("line", "source"),
    [
        (f"{RUN} alias.npz", "m.mlir"),
        (f"{RUN} alias.npz", "x.npz"),
        ("convert m.mlir -o alias.tosa", "m.mlir"),
        ("convert x.npy -o alias.npz", "x.npy"),
        ("convert x.npz --to f4E2M1FN -o alias.npz", "x.npz"),
    ],
)
def test_no_output_replaces_an_input_through_a_link(cli, link, line, source):
    link(source, line.split()[-1])
    assert_refused(cli, line, f"would replace the input {source}")


@pytest.mark.parametrize(
    "line",
    [
        "run m.txt x.npz -o m.txt",
        "run m.txt x.npz -o sub/../m.txt",
        f"{RUN} x.npz",
        "convert x.npz --to f16 -o x.npz",
        "convert m.mlir --legalize -o m.mlir",
        "convert x.npz --select other -o x.npz",
        "convert x.npz --exclude other -o ./x.npz",
    ],
)
def test_no_output_replaces_an_input(cli, line):
    shutil.copy("m.mlir", "m.txt")
    Path("sub").mkdir()
    assert_refused(cli, line, "would replace the input")


def test_a_model_on_standard_input_is_an_input_too(cli, monkeypatch):
    with Path(shutil.copy("m.mlir", "m.txt")).open() as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        assert_refused(cli, "run - x.npz -o m.txt", "would replace the input")


@pytest.mark.parametrize("victim", ["m.mlir", "x.npy", "desc.json"])
def test_a_description_cannot_write_over_its_own_test(cli, victim):
    describe(["mx.npy", victim])
    assert_refused(cli, FOLDER, "would replace the input")


def test_a_conversion_that_loses_nothing_may_be_in_place(cli):
    assert cli("convert", "x.npz", "-o", "x.npz").status == 0
    assert cli("convert", "m.mlir", "--upgrade", "-o", "m.mlir").status == 0
    assert cli(*RUN.split(), "y.npz").status == 0
    assert (np.load("y.npz")["restored"] == 1).all()


@pytest.mark.parametrize(
    ("line", "victim"),
    [
        (f"{RUN} y.npz", "y.npz"),
        ("convert m.mlir -o y.tosa", "y.tosa"),
        ("convert x.npy --to mxint8 -o y.npy", "y_scale.npy"),
        (FOLDER, "restored.npy"),
        (GENERATE, "suite/i1-to-i8-random/expected.npz"),
    ],
)
def test_a_read_only_file_stays(cli, line, victim):
    assert cli(*line.split()).status == 0
    Path(victim).chmod(0o444)
    assert_refused(cli, line, "read-only")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{RUN} new/", "names a folder"),
        (f"{RUN} .", "names a folder"),
        (f"{RUN} new/y.npz", "the folder new does not exist"),
        ("inspect x.npz --plot new.png/", "names a folder"),
    ],
)
def test_a_folder_is_not_taken_for_a_file(cli, line, words):
    assert_refused(cli, line, words)


@pytest.mark.parametrize("failing", range(6))
def test_a_rename_that_fails_brings_the_old_files_back(monkeypatch, failing):
    before, calls, replace = files(), iter(range(99)), Path.replace

    def flaky(source, destination):
        if next(calls) == failing:
            raise PermissionError(1, "Operation not permitted")
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", flaky)
    with pytest.raises(UsageError, match="not permitted"), together():
        remove(Path("desc.json"))
        for name in ("x.npy", "new.npy", "x.npz"):
            with atomic_file(Path(name)) as file:
                file.write(b"new")
    assert files() == before


def test_a_file_that_failed_is_left_out_of_those_that_go_on():
    before = files()
    with together():
        with pytest.raises(ZeroDivisionError), atomic_file(Path("half")):
            raise ZeroDivisionError
        remove(Path("x.npy"))
    assert files().keys() == before.keys() - {"x.npy"}


def test_a_folder_is_filled_before_it_appears():
    with together(), atomic_path(Path("new")) as draft:
        draft.mkdir()
        with atomic_file(draft / "file") as file:
            file.write(b"whole")
    assert Path("new/file").read_bytes() == b"whole"


def signalled(line, name, event, part, disposition="SIG_DFL"):
    """Run a command, which gets a signal at each audit event that mentions `part`."""
    script = f"""import signal, sys
signal.signal(signal.{name}, signal.{disposition})
signal.signal(signal.SIGINT, signal.default_int_handler)
def hook(event, arguments):
    if event == {event!r} and {part!r} in str(arguments[0]):
        signal.raise_signal(signal.{name})
sys.addaudithook(hook)
from tosa_mx.__main__ import main
sys.exit(main())"""
    done = subprocess.run([sys.executable, "-c", script, *line.split()], capture_output=True, text=True)
    assert done.stderr == ""
    return done.returncode


@pytest.mark.parametrize(
    ("line", "name", "event", "part"),
    [
        (FOLDER, "SIGHUP", "open", ".restored.npy"),
        (FOLDER, "SIGQUIT", "open", ".restored.npy"),
        (GENERATE, "SIGHUP", "open", "unfinished/new/manifest"),
        (GENERATE, "SIGTERM", "os.mkdir", "unfinished"),
        *(("check m.mlir", "SIGINT", "import", module) for module in ("tosa_mx.support.errors", "lark")),
        (FOLDER, "SIGINT", "import", "datetime"),  # numpy would make an ImportError of it
    ],
)
def test_a_signal_leaves_everything_as_it_was(line, name, event, part):
    Path("suite").mkdir()
    before = files()
    assert (signalled(line, name, event, part), files()) == (128 + signal.Signals[name], before)


@pytest.mark.parametrize("line", [FOLDER, "convert x.npy --to mxint8 -o y.npy", GENERATE])
def test_a_signal_among_the_renames_waits_for_the_last(cli, line):
    assert cli(*line.split()).status == 0
    new = files()
    np.save("x.npy", np.full((64, 64), 5, np.float32))
    assert cli(*line.split(), *(["--seed=1"] if line == GENERATE else [])).status == 0
    Path("x.npy").write_bytes(new["x.npy"])
    assert files() != new
    part = "suite/i1" if line == GENERATE else ""
    assert (signalled(line, "SIGTERM", "os.rename", part), files()) == (143, new)


def test_nohup_keeps_a_command_running():
    assert signalled(FOLDER, "SIGHUP", "open", ".part", "SIG_IGN") == 0
