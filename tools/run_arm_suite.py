"""Run Arm's conformance suite with `tosa-mx run --test-desc`, and have `tosa_verify` judge the results.

    python -m tools.run_arm_suite FOLDER [OPERATOR...] [--sample N] [--torch]

The suite is generated into FOLDER, or reused from there. Needs `pip install tosa-tools==2026.11.0`.
"""

import argparse
import contextlib
import io
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.harness import arm_tool
from tools import arm_suite
from tosa_mx.cli.main import command_parser
from tosa_mx.support.errors import Error, Status

_PARSER = command_parser("run")


def failure(case: arm_suite.Case, references: Path, use_torch: bool = False) -> str | None:
    """Why a case fails, if it does."""
    description = case.folder / "desc.json"
    with tempfile.TemporaryDirectory() as name:
        results = Path(name)
        status, message = _run("--test-desc", str(description), "--output-dir", name)
        if status != (Status.INVALID if case.expected_failure else Status.OK):
            return f"exit status {status}: {message[:300]}"
        if case.expected_failure:
            return "it left files behind" if any(results.iterdir()) else None
        expected = references / case.name
        if use_torch:
            from tools.torch_references import same_references, write_references

            quick = Path(tempfile.mkdtemp(dir=results))
            if write_references(case, quick):
                if expected.exists() and not same_references(case, quick, expected):
                    return "PyTorch's reference differs from Arm's"
                expected = quick
        _ensure_reference(description, expected)
        return verify_on_arm(case, results, expected)


def verify_on_arm(case: arm_suite.Case, results: Path, expected: Path) -> str | None:
    """Why `tosa_verify` rejects the results in a folder, if it does."""
    for output, files in judged_files(case).items():
        command = [
            str(arm_tool("tosa_verify")),
            f"--test_desc={case.folder / 'desc.json'}",
            f"--ofm_name={output}",
            f"--imp_result_file={_paths(results, files)}",
            f"--ref_result_file={_paths(expected, files)}",
        ]
        if case.description["test_requirements"].get("bounds_file_required"):
            command.append(f"--bnd_result_file={_paths(expected, [f'bounds_{file}' for file in files])}")
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            return f"tosa_verify rejects {output}: {(done.stdout + done.stderr)[:600]}"
    return None


def _run(*arguments: str) -> tuple[Status, str]:
    """`tosa-mx run` in this process, which is ten times faster than starting one for each test."""
    options = _PARSER.parse_args(arguments)
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            return options.main(options), ""
    except Error as error:
        return error.status, str(error)


def _ensure_reference(description: Path, folder: Path) -> None:
    """The float64 results of Arm's model. They take longer than ours, so they are kept."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = tempfile.mkdtemp(dir=folder.parent)
        flags = [f"--test_desc={description}", f"--output_dir={draft}", "--precise_mode=1"]
        subprocess.run([arm_tool("tosa_reference_model"), *flags], capture_output=True, check=True)
        Path(draft).rename(folder)


def judged_files(case: arm_suite.Case) -> dict[str, list[str]]:
    """The files that are judged together: an output's, and its scales' where those are another output."""
    listed = zip(case.description["ofm_name"], case.description["ofm_file"], strict=True)
    files = {name: [file] for name, file in listed}
    for name, rules in case.description["meta"]["compliance"]["tensors"].items():
        if rules.get("scale_tensor_name") in files:
            files[name] += files.pop(rules["scale_tensor_name"])
    return files


def _paths(folder: Path, files: list[str]) -> str:
    """With the scales of a block-scaled tensor, which descriptions leave out."""
    paths = [folder / file for file in files]
    scales = paths[0].with_stem(paths[0].stem + "_scale")
    return ",".join(map(str, [*paths, scales] if scales.exists() else paths))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "operators", nargs="*", default=arm_suite.OPERATORS, metavar="OPERATOR", help="default: all"
    )
    parser.add_argument("--sample", type=int, metavar="N", help="a seeded sample of N tests of each operator")
    parser.add_argument("--references", type=Path, help="where Arm's results are kept (FOLDER/references)")
    parser.add_argument("--torch", action="store_true", help="take dot products' references from PyTorch")
    options = parser.parse_args()
    arm_suite.generate(options.folder, options.operators)
    counts: Counter[str] = Counter()
    for operator in options.operators:
        chosen = arm_suite.cases(options.folder, [operator])
        if options.sample is not None:
            chosen = random.Random(operator).sample(chosen, min(options.sample, len(chosen)))
        for case in chosen:
            why = failure(case, options.references or options.folder / "references", options.torch)
            counts["failed" if why else "refused" if case.expected_failure else "verified"] += 1
            if why:
                print(f"FAILED {case.name}: {' '.join(why.split())}")
        print(f"{operator}: {len(chosen)} tests", flush=True)
    print(f"{counts['verified']} verified, {counts['refused']} rightly refused, {counts['failed']} failed")
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
