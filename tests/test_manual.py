"""The manual's examples give what it says, its links lead somewhere, and it stays short."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.outside import ROOT, library, program

PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def transcript(page):
    """Each command in a `console` block, with the output shown under it."""
    for block in re.findall(r"(?ms)^```console\n(.*?)^```", text_of(page)):
        yield from re.findall(r"(?m)^\$ (.*<<'EOF'\n(?s:.*?)^EOF|.*)\n((?:(?!\$ ).*\n)*)", block)


def shell(command, folder):
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    words = [program("bash"), "-c", f"exec 2>&1\n{command}"]
    return subprocess.run(words, cwd=folder, env=environment, capture_output=True)


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/checking.md",
        "docs/running.md",
        "docs/comparing.md",
        "docs/models.md",
        "docs/lowering.md",
        "docs/tensors.md",
        "docs/checkpoints.md",
    ],
)
def test_commands(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    commands = [(command, shown) for command, shown in transcript(page) if not command.startswith("pip ")]
    assert commands
    for command, shown in commands:
        assert shell(command, tmp_path).stdout.decode() == shown, command


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "simulators"),
    [
        ("docs/c-model.md", ["verilator"]),
        ("docs/conformance.md", ["iverilog"]),
        ("docs/dot-products.md", ["iverilog"]),
        ("docs/dot-walkthrough.md", ["iverilog"]),
        ("docs/hardware-walkthrough.md", ["iverilog"]),
    ],
)
def test_simulations(page, simulators, tmp_path):
    for simulator in simulators:
        program(simulator)
    test_commands(page, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "status"), [("", 0), ("KEPT_BITS=24", 1)])
def test_the_cocotb_bench(fault, status, tmp_path):
    program("iverilog")
    library("cocotb")
    folder = shutil.copytree(ROOT / "examples/dot_product", tmp_path / "bench")
    done = shell(f"python sign_off.py design.toml {fault}", folder)
    assert done.returncode == status
    assert (b"keeps 24 bits" in done.stdout) == bool(fault)


@pytest.mark.slow
def test_the_compiler_walkthrough(tmp_path):
    """It downloads MiniLM."""
    library("transformers")
    library("iree.compiler")
    page = "docs/compiler-walkthrough.md"
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    export, name = re.search(r"(?m)^(python .*)\ncd (.*)", text_of(page)).groups()
    done = shell(export, tmp_path)
    assert done.returncode == 0, done.stdout.decode()
    pytorchs_digits = re.compile(r"1\d\d\.\d  passes")  # they depend on the machine's BLAS
    for command, shown in transcript(page):
        printed = shell(command, tmp_path / name).stdout.decode()
        assert pytorchs_digits.sub("", printed) == pytorchs_digits.sub("", shown), command
    plain, scaled = ((tmp_path / name / file).stat().st_size for file in ("model.tosa", "mx.tosa"))
    f32_weights = 6 * (4 * 384 * 384 + 2 * 384 * 1536) * 4
    assert scaled - (plain - f32_weights) < f32_weights / 6


def test_the_example_that_the_readme_starts_with():
    done = subprocess.run([sys.executable, ROOT / "examples/round_trip.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "round_trip.mlir: valid" in done.stdout
    assert 18 < float(re.search(r"noise: (\S+) dB", done.stdout)[1]) < 20  # MXFP4 on bell-shaped data


def test_the_readme_shows_lines_of_the_example():
    (shown,) = re.findall(r"(?ms)^```mlir\n(.*?)^```", text_of("README.md"))
    assert set(shown.splitlines()) <= set(map(str.strip, text_of("examples/round_trip.mlir").splitlines()))


def python_sections():
    """Each runs alone, as a reader who looks it up would run it."""
    for page in PAGES:
        for section in re.split(r"(?m)^#+ ", text_of(page)):
            if ">>> " in section:
                yield pytest.param(section, id=f"{page.name}: {section.splitlines()[0]}")


@pytest.mark.parametrize("section", list(python_sections()))
def test_python(section, monkeypatch):
    if "torch_mlir" in section:
        library("torch_mlir.execution_engine")
    monkeypatch.chdir(ROOT)
    examples = doctest.DocTestParser().get_doctest(section, {}, "the manual", None, 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted
    assert not outcome.failed


def test_the_manual_stays_short():
    manual = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    assert sum(len(text_of(page).split()) for page in manual) < 27_000


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", text_of(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text_of(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append((page.name, path, anchor))
    assert not broken


def test_the_pages_that_the_source_names_exist():
    sources = [
        path for folder in ("tosa_mx", "tools", "benchmarks") for path in (ROOT / folder).rglob("*.py")
    ]
    named = {page for source in sources for page in re.findall(r"docs/[\w-]+\.md", text_of(source))}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []
