"""Reads a `.tosa` file: its bytes are decoded to records, and those are converted to the IR."""

from tosa_mx.flatbuffer import schema
from tosa_mx.flatbuffer.graph import GraphReader
from tosa_mx.flatbuffer.problems import damaged, malformed, other_version
from tosa_mx.flatbuffer.records import Buffer
from tosa_mx.flatbuffer.schema import Record
from tosa_mx.ir import Model, with_marked_rules
from tosa_mx.support.diagnostics import Source
from tosa_mx.support.errors import Problem

_OLDEST = (0, 100)  # Drafts of TOSA 1.0 had this version number.
_NEWEST = (1, 1)
_KNOWN_FEATURES = sum(map(schema.feature_bit, schema.ENUMS["CompatibilityFeature"]))


def read_flatbuffer(data: bytes, path: str) -> Model:
    source, buffer = Source(path), Buffer(data)
    try:
        if data[4:8] != schema.IDENTIFIER:
            raise malformed("this is not a TOSA flatbuffer: it lacks the identifier")
        # Check the version first, because the rest of a file of another version would look damaged.
        header = buffer.root("version", "compatibility")
        version = _readable_version(header["version"])
        _check_compatibility(header["compatibility"])
        reader = GraphReader(buffer.root("regions")["regions"], buffer)
        functions = tuple(reader.functions())
    except Problem as problem:
        raise problem.parse_error(source) from None
    variables = tuple(reader.variables.values())
    # Keep only the first warning, because every layer would repeat it.
    warnings = tuple(problem.diagnostic(source) for problem in reader.warnings[:1])
    model = Model(
        source, functions, variables, annotations={schema.VERSION_ANNOTATION: version}, warnings=warnings
    )
    return with_marked_rules(model, reader.marked_rules)


def _readable_version(version: Record | None) -> str:
    if version is None or min(version.values()) < 0:
        raise damaged("it has no version")
    text = "{_major}.{_minor}.{_patch}".format_map(version) + ("d" if version["_draft"] else "")
    number = version["_major"], version["_minor"]
    if number < _OLDEST:
        message = f"the file is TOSA {text}; before 1.0, operators had other operands and attributes"
        raise other_version(message, "export the model again for TOSA 1.0 or later")
    if number > _NEWEST:
        raise _too_new(f"is TOSA {text}")
    return text


def _check_compatibility(compatibility: Record | None) -> None:
    if compatibility is None:
        return
    oldest = compatibility["min_reader_version"]
    if oldest and (oldest["_major"], oldest["_minor"]) > schema.RELEASE[:2]:
        raise _too_new("needs a reader as new as tosa-tools {_major}.{_minor}".format_map(oldest))
    if unknown := compatibility["features"] & ~_KNOWN_FEATURES:
        raise _too_new(f"needs compatibility feature {unknown.bit_length() - 1}")


def _too_new(problem: str) -> Problem:
    known = "TOSA {}.{} as tosa-tools {}.{} writes it".format(*_NEWEST, *schema.RELEASE)
    return other_version(f"the file {problem}; this release reads up to {known}", "upgrade tosa-mx")
