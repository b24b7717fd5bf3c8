"""Reading a generated suite with plain numpy, and writing results for it."""

import json
import shutil

import numpy as np


def cases(suite):
    return json.loads((suite / "manifest.json").read_text())["cases"]


def names(suite):
    return [case["name"] for case in cases(suite)]


def arrays(path):
    with np.load(path) as archive:
        return {key: archive[key] for key in archive if not key.startswith("__")}


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def perfect_results(suite, results):
    """What a right implementation leaves, in the suite's own layout."""
    for case in cases(suite):
        folder = results / case["name"]
        folder.mkdir(parents=True)
        if case["refuse"]:
            (folder / "refused").touch()
        for path in (suite / case["name"]).glob("expected*"):
            shutil.copy(path, folder / path.name.replace("expected_", "").replace("expected", "outputs"))
    return results


def verdicts(cli, suite, results, *flags):
    """The exit status, and the JSON report's cases by name."""
    outcome = cli("verify", suite, results, "--format", "json", *flags)
    assert outcome.err == ""
    return outcome.status, {case["name"]: case for case in json.loads(outcome.out)["cases"]}
