"""Formats grades as text, JSON and JUnit XML."""

from collections.abc import Iterator, Mapping, Sequence
from xml.etree import ElementTree

from tosa_mx.diagnosis.casts import Cell, Failure
from tosa_mx.support.diagnostics import clip, plural, printable
from tosa_mx.vectors.grading.grade import Grade, Requirement

_NAMES_IN_SUMMARY = 3


def text_report(grades: Sequence[Grade], require: Requirement, reference: str | None) -> str:
    """Return the details of each case that is not exact or fails, and then a summary."""
    lines, seen = [], set()
    for grade in grades:
        if grade.exact and grade.passes(require):
            continue
        # Only the first failing case of each conversion shows a whole block.
        brief = grade.entry.group in seen or grade.passes(require)
        if grade.failure is not None and not brief:
            seen.add(grade.entry.group)
        lines += [
            f"{'pass' if grade.passes(require) else 'FAIL'} {grade.entry.name}: {_headline(grade, reference)}"
        ]
        lines += [f"  {line}" for line in _details(grade, brief)]
    return "\n".join(
        map(printable, [*lines, *([""] if lines else []), *_summary(grades, require, reference)])
    )


def _headline(grade: Grade, reference: str | None) -> str:
    if grade.exact:
        source = "reference" if reference else "design"
        return f"exact, but does not conform: the {source} itself is beyond TOSA's tolerance"
    if grade.failure is None:
        return str(grade.reason)
    return f"not exact, {'but conforms' if grade.conforms else 'and does not conform'}: {grade.reason}"


def _details(grade: Grade, brief: bool = False) -> Iterator[str]:
    if grade.failure is None:
        return
    yield f"purpose: {grade.entry.purpose}"
    yield from grade.failure.table(brief)
    if grade.diagnosis:
        yield f"diagnosis: {grade.diagnosis.text}"


def _summary(grades: Sequence[Grade], require: Requirement, reference: str | None) -> Iterator[str]:
    findings: dict[tuple[str, ...], dict[str, None]] = {}  # each with its conversions, in order
    for grade in grades:
        if diagnosis := grade.diagnosis:
            lines = diagnosis.summary or diagnosis.text, *diagnosis.remarks
            findings.setdefault(lines, {})[grade.entry.group] = None
    for (finding, *remarks), names in findings.items():
        more = f" and {len(names) - _NAMES_IN_SUMMARY} more" if len(names) > _NAMES_IN_SUMMARY else ""
        yield f"{', '.join(list(names)[:_NAMES_IN_SUMMARY])}{more}: {finding}"
        yield from (f"  {remark}" for remark in remarks)
    if held := sum(grade.sum_is_open for grade in grades):
        yield (
            f'The design has sum = "any", so in {held} {plural("case", held)} that passed, '
            "dot products were held only to TOSA's bound and to what rounding can explain, not to exact bits."
        )
    if undecided := sum(grade.is_undecided and grade.exact for grade in grades):
        yield (
            f"In {undecided} of those, some results are far off, which rounding or overflow could explain. "
            "They give no verdict, and the shape cases decide in their place."
        )
    exact, conforming = (sum(grade.passes(each) for grade in grades) for each in ("exact", "spec"))
    unjudged = sum(not grade.exact and grade.failure is None for grade in grades)
    outcome = "passed" if all(grade.passes(require) for grade in grades) else "FAILED"
    counts = f"{exact} exact, {conforming} conform"
    if unjudged:
        counts += f", {unjudged} without a usable result"
    against = f" against the reference {reference}" if reference else ""
    yield f"{len(grades)} {plural('case', len(grades))}{against}: {counts}: {outcome} (--require {require})"


def json_report(
    grades: Sequence[Grade], require: Requirement, record: Mapping[str, object]
) -> dict[str, object]:
    """Return the JSON report. `record` has the keys that describe the suite and its coverage."""
    cases = [
        {
            "name": grade.entry.name,
            "exact": grade.exact,
            "conforms": grade.conforms,
            "diagnosis": grade.diagnosis and grade.diagnosis.text,
            "faults": grade.diagnosis.faults if grade.diagnosis else (),
            "findings": grade.diagnosis.findings if grade.diagnosis else (),
            "aspects": [each._asdict() for each in grade.diagnosis.aspects] if grade.diagnosis else (),
            "symptoms": grade.diagnosis.symptoms if grade.diagnosis else (),
            "reason": grade.reason,
            "first_failure": grade.failure and _failure_record(grade.failure),
        }
        for grade in grades
    ]
    passed = all(grade.passes(require) for grade in grades)
    return {"passed": passed, "require": require, **record, "cases": cases}


def _failure_record(failure: Failure) -> dict[str, object]:
    lines = [
        {key: value._asdict() if isinstance(value, Cell) else value for key, value in vars(line).items()}
        for line in failure.lines
    ]
    return {"number": failure.number, "index": failure.index, "lines": lines}


def junit_report(grades: Sequence[Grade], require: Requirement, reference: str | None) -> str:
    failures = sum(not grade.passes(require) for grade in grades)
    counts = {"name": "tosa-mx", "tests": str(len(grades)), "failures": str(failures), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts)
    if reference:
        properties = ElementTree.SubElement(suite, "properties")
        ElementTree.SubElement(properties, "property", name="reference", value=printable(reference))
    for grade in grades:
        entry = grade.entry
        case = ElementTree.SubElement(suite, "testcase", classname=entry.group, name=entry.name)
        if grade.exact and grade.passes(require):
            continue
        message = _headline(grade, reference) + (f"; {grade.diagnosis.text}" if grade.diagnosis else "")
        if grade.passes(require):
            body = ElementTree.SubElement(case, "system-out")
        else:
            body = ElementTree.SubElement(case, "failure", message=printable(clip(message, 2000)))
        remarks = grade.diagnosis.remarks if grade.diagnosis else ()
        body.text = "\n".join(map(printable, [_headline(grade, reference), *_details(grade), *remarks]))
    ElementTree.indent(root)
    return str(ElementTree.tostring(root, "us-ascii", xml_declaration=True), "ascii")
