"""Arm's conformance suite, and our verdicts on it: `python -m tools.arm_suite FOLDER [OPERATOR...]`.

Operators that FOLDER lacks are generated first, which needs tosa-tools. Each test's verdict at level 8k
is then compared with the one that its description expects of the reference model.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tosa_mx
from benchmarks.harness import arm_tool
from tosa_mx.spec.operators import operator_names

# Arm's generator has no tests of its own for these.
_UNTESTED = (*operator_names("mlir", "custom", "variable"), "tosa.const_shape")
OPERATORS = tuple(name.removeprefix("tosa.") for name in operator_names() if name not in _UNTESTED)


class Case(NamedTuple):
    name: str
    operator: str
    folder: Path
    description: dict[str, Any]  # desc.json

    @property
    def model(self) -> Path:
        return self.folder / str(self.description["tosa_file"])

    @property
    def expected_failure(self) -> bool:
        return bool(self.description["expected_failure"])


def generate(folder: Path, operators: Iterable[str] = OPERATORS, jobs: int = 1) -> None:
    """Write each operator's tests to `folder/operator`, unless they are there."""
    programs = arm_tool("flatc").parent
    for operator in operators:
        if (folder / operator).exists():
            continue
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.resolve()) as scratch:
            options = {
                "operators": operator,
                "profile": "all",
                "extension": "all",
                "test-type": "both",
                "output-type": "binary",
                "ref-model-path": programs / "tosa_reference_model",
                "schema-path": programs / "tosa.fbs",
                "flatc-path": programs / "flatc",
                "generate-lib-path": programs.parent
                / "tosa_reference_model/libtosa_reference_generate_lib.so",
                "build-directory": Path(scratch, "build"),
                "output-directory": Path(scratch, "tests"),
            }
            flags = [f"--{flag}={value}" for flag, value in options.items()]
            command = ["tosa_verif_conformance_generator", *flags, f"-j{jobs}"]
            # The generator looks for its own scripts on PATH, even if their environment is not activated.
            path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
            done = subprocess.run(
                command, cwd=scratch, env=os.environ | {"PATH": path}, capture_output=True, text=True
            )
            if done.returncode:
                raise SystemExit(f"Arm's generator failed on {operator}:\n{done.stdout}{done.stderr}")
            Path(scratch, "tests").rename(folder / operator)


def cases(folder: Path, operators: Iterable[str] | None = None) -> list[Case]:
    return [
        Case(path.parent.name, operator, path.parent, json.loads(path.read_bytes()))
        for operator in (OPERATORS if operators is None else operators)
        for path in sorted((folder / operator).glob("operators/*/*/*/desc.json"))
    ]


def our_refusal(case: Case) -> str | None:
    """Why `check` refuses the test at level 8k, if it does."""
    try:
        report = tosa_mx.check(tosa_mx.load(case.model), tosa_mx.Target(level="8k"))
    except tosa_mx.ParseError as error:
        return str(error)
    return None if report.ok else "\n".join(map(str, report.diagnostics))


def disagreements(tests: Sequence[Case]) -> list[str]:
    return [
        refusal or f"{case.model}: accepted, but: {case.description.get('expected_failure_desc')}"
        for case in tests
        if ((refusal := our_refusal(case)) is not None) != case.expected_failure
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.arm_suite", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("operators", nargs="*", metavar="OPERATOR", default=OPERATORS, help="default: all")
    parser.add_argument("--sample", type=int, metavar="N", help="only N of the operators, chosen by the seed")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1, help="processes for Arm's generator")
    options = parser.parse_args()
    if unknown := set(options.operators) - set(OPERATORS):
        parser.error(f"Arm's suite has no tests for {', '.join(sorted(unknown))}")
    shuffled = random.Random(options.seed).sample(options.operators, len(options.operators))
    operators = shuffled[: options.sample]
    generate(options.folder, operators, options.jobs)
    tests = cases(options.folder, operators)
    wrong = disagreements(tests)
    negative = sum(case.expected_failure for case in tests)
    print(
        *wrong,
        f"{len(tests) - len(wrong)} of {len(tests)} verdicts agree ({negative} negative tests)",
        sep="\n",
    )
    return int(bool(wrong) or not tests)


if __name__ == "__main__":
    sys.exit(main())
