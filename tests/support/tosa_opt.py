"""tosa-opt's verdicts in strict mode, many models to a call."""

import re
from bisect import bisect_right
from itertools import accumulate

import tosa_mx
from support.outside import arm
from tosa_mx.checker.divergences import divergences_at
from tosa_mx.ir import all_operations
from tosa_mx.spec.target import EXTENSIONS, PROFILES, Target
from tosa_mx.support.errors import Status

WIDEST = Target(spec_version="1.1.draft", level="8k", profiles=PROFILES, extensions=EXTENSIONS)
CRASHED = "tosa-opt crashed"

_ERROR = re.compile(r"^(?:within split at )?<stdin>:(\d+)(?: offset :(\d+))?:\d+: error: (.*)", re.MULTILINE)


def in_module(text, target):
    return (
        "module attributes {tosa.target_env = #tosa.target_env<"
        f'specification_version = "{target.spec_version}", '
        f'level = "{target.level}", profiles = [{", ".join(target.profiles)}], '
        f"extensions = [{', '.join(target.extensions)}]>}} {{\n{text}\n}}"
    )


def refusals(texts, target=None):
    """For each model, its first error or None. Without `target`, a model must carry its own."""
    flags = ["--split-input-file", "--tosa-validate=strict-op-spec-alignment", "--mlir-disable-threading"]
    if target is not None:
        flags.insert(0, _attach(target))
    done = arm("tosa-opt", *flags, "--mlir-elide-elementsattrs-if-larger=8", input="\n// -----\n".join(texts))
    if done.returncode not in (0, 1):
        if len(texts) == 1:
            return [CRASHED]
        half = len(texts) // 2
        return refusals(texts[:half], target) + refusals(texts[half:], target)
    # An error need not have a line, so the output tells which models passed.
    outputs = done.stdout.split("// -----\n")
    assert len(outputs) == len(texts), done.stderr[:2000]
    starts = list(accumulate((text.count("\n") + 2 for text in texts), initial=1))
    messages = {}
    for split, line, message in _ERROR.findall(done.stderr):
        messages.setdefault(bisect_right(starts, int(split) + int(line or 1) - 1) - 1, message)
    return [messages.get(at, None if output.strip() else "refused") for at, output in enumerate(outputs)]


def _verdicts(pairs):
    texts = [in_module(text, target) for text, target in pairs]
    for text, refusal in zip(texts, refusals(texts), strict=True):
        model = tosa_mx.parse(text)
        report = tosa_mx.check(model)
        yield text, model, report, (report.status is Status.INVALID) != (refusal is not None)


def disagreements(pairs):
    """Of the pairs of a text and a target, those on which the verdicts differ, each with our report."""
    return [(text, model, report) for text, model, report, differs in _verdicts(pairs) if differs]


def is_noted(report):
    return any("tosa-opt differs" in note for each in report.diagnostics for note in each.notes)


def is_listed(model, report):
    """Whether a divergence touches one of the model's places, and our errors if we have any."""
    errors = {each.code for each in report.diagnostics if each.severity == "error"}
    places = [*model.functions, *all_operations(model)]
    return any(not errors or errors & set(each.codes) for place in places for each in divergences_at(place))


def unlisted(pairs):
    """The disagreements that are not listed, and the agreements with a note that says otherwise."""
    for text, model, report, differs in _verdicts(pairs):
        if not is_listed(model, report) if differs else is_noted(report):
            yield text, report.diagnostics


def _attach(target):
    options = [f"specification_version={target.spec_version}", f"level={target.level}"]
    options += [
        f"{key}={','.join(names)}" for key in ("profiles", "extensions") if (names := vars(target)[key])
    ]
    return f"--tosa-attach-target={' '.join(options)}"
