"""Input past a limit is refused in a few lines, and trouble while writing leaves nothing behind."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.outside import ROOT
from support.processes import run_capped
from tosa_mx.support.errors import UsageError
from tosa_mx.support.output import atomic_file, inside

MODEL, INPUTS = ROOT / "examples/round_trip.mlir", ROOT / "examples/weights.npz"
SPLAT = "tensor<1024x1024x1024x1024xf32>"

EXCESSES = {
    "nested modules": (lambda: "module {" * 50_000 + "}" * 50_000, 2, "nest deeper"),
    "nested arrays": (lambda: "#a = " + "[" * 50_000 + "]" * 50_000, 2, "nest deeper"),
    "nested locations": (lambda: "#a = loc(" + '"n"(' * 2_000_000, 2, "nest deeper"),
    "nested foreign types": (lambda: "!a = !x.y" + "<" * 20_000_000, 2, "nest deeper"),
    "nested elements": (
        lambda: f"#a = dense<{'[' * 50_000}1{']' * 50_000}> : tensor<1xi8>",
        1,
        "do not nest",
    ),
    "doubling aliases": (
        lambda: "#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(60)),
        2,
        "aliases expand",
    ),
    "chained aliases": (
        lambda: "#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}]\n" for n in range(5_000)),
        2,
        "nest deeper",
    ),
    "aliased type": (
        lambda: f"!t = !x.y<{'a' * 2_000_000}>\n#a = [{'1 : !t, ' * 2000}1]",
        2,
        "aliases expand",
    ),
    "aliased array": (
        lambda: f"#a = array<i8: {'1, ' * 9999}1>\n#b = [{'#a, ' * 200}1]",
        2,
        "aliases expand",
    ),
    "aliased location": (
        lambda: f'#a = loc("{"a" * 2_000_000}"("b":1:1))\n' + '"a.b"() : () -> () loc(#a)\n' * 2000,
        2,
        "aliases expand",
    ),
    "blank lines": (lambda: "\n" * 60_000_000 + "?", 1, ":60000001:1:"),
    "many elements": (lambda: f"#a = dense<[{'1.,' * 30_000_000}1.]> : tensor<2xf32>", 1, "are listed"),
    "spaces in sparse": (lambda: f"#a = sparse<1{' ' * 2_000_000}1> : tensor<2xi8>", 1, "expected sparse"),
    "open string": (lambda: '#a = "' + "x" * 20_000_000, 1, "never closed"),
    "open escapes": (lambda: '#a = "' + '\\"' * 10_000_000, 1, "never closed"),
    "open data": (lambda: '#a = dense<"0x' + "0" * 20_000_000, 1, "never closed"),
    "long string": (lambda: '#a = "' + "x" * 20_000_000 + '"', 2, "longer than the limit"),
    "long number": (lambda: "#a = " + "1" * 5_000, 2, "longer than the limit"),
    "long dimension": (lambda: f"!a = tensor<{'1' * 5_000}xf32>", 2, "longer than the limit"),
    "many dimensions": (lambda: f"!a = tensor<{'9x' * 1_000_000}f32>", 2, "more dimensions"),
    "4 TB splat": (
        lambda: (
            f"func.func @main() -> {SPLAT} {{\n%0 = tosa.const values(dense<1.0> : {SPLAT}) : () -> {SPLAT}\n"
            f"return %0 : {SPLAT} }}"
        ),
        2,
        "--max-tensor-bytes",
    ),
}


# These test only bulk. The quick tests of the text reader get the same messages from small files.
FLOODS = ("blank lines", "many elements", "open string", "open escapes", "open data")


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow if name in FLOODS else ()) for name in EXCESSES]
)
def test_excess_is_refused_under_a_memory_cap(tmp_path, name):
    text, status, message = EXCESSES[name]
    (tmp_path / "m.mlir").write_text(text())
    done = run_capped("run", "m.mlir", "-o", "out.npz", cwd=tmp_path)
    assert (done.returncode, message in done.stderr) == (status, True), done.stderr[:1000]
    assert len(done.stderr) < 600
    assert [path.name for path in tmp_path.iterdir()] == ["m.mlir"]


WRITERS = [("run", MODEL, INPUTS), ("convert", INPUTS, "--to", "f8E5M2"), ("generate", "--select", "*f32*")]


@pytest.mark.parametrize("command", WRITERS, ids=lambda command: command[0])
def test_a_full_disk_leaves_what_was_there(tmp_path, command):
    output = tmp_path / "out.npz"
    before = {} if command[0] == "generate" else {output: b"precious"}
    for path, content in before.items():
        path.write_bytes(content)
    done = run_capped(*command, "-o", output, file_bytes=2000)
    assert done.returncode == 2
    assert "cannot write" in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = run_capped("check", MODEL, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_standard_output_is_an_error():
    with Path("/dev/full").open("w") as full:
        done = run_capped("check", MODEL, stdout=full)
    assert (done.returncode, done.stderr) == (2, "tosa-mx: error: input or output: No space left on device\n")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_just_before_the_output_appears_leaves_nothing(tmp_path, number):
    script = (
        "import signal, sys, tosa_mx.cli.main as m\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def hook(event, arguments):\n"
        "    if event == 'os.rename' and str(arguments[1]).endswith('.npz'):\n"
        f"        signal.raise_signal({number:d})\n"
        "sys.addaudithook(hook)\n"
        "sys.exit(m.main())"
    )
    command = [sys.executable, "-c", script, "run", MODEL, INPUTS, "-o", tmp_path / "out.npz"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (128 + number, "", [])


def test_output_goes_through_a_link_and_keeps_the_mode(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.touch(mode=0o600)
    link.symlink_to(real)
    with atomic_file(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (True, b"new", 0o600)


@pytest.mark.parametrize("name", ["", ".", "..", "../x", "a/../../x", "/x", "a\\b", "a\0", "\x1b[2J", "up/x"])
def test_a_name_cannot_lead_out_of_its_folder(tmp_path, name):
    (tmp_path / "up").symlink_to(tmp_path.parent)
    with pytest.raises(UsageError, match="inside"):
        inside(tmp_path, name)
