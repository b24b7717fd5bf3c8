"""Derive flatbuffer.json from the schema in tosa-tools: `python specs/derive_flatbuffer.py TOSA_FBS RELEASE`.

Only facts are kept: the values of enums, the members of unions, and each field's slot, type and default.
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any

Json = dict[str, Any]

DECLARATION = re.compile(r"\b(enum|union|table)\s+(\w+)[^{]*\{([^}]*)\}")
CASE = re.compile(r"(\w+)(?:\s*=\s*(\d+))?")
FIELD = re.compile(r"(\w+)\s*:\s*([\w\[\]]+)\s*(?:=\s*([-\w]+))?[^;]*;")


def enum_values(body: str) -> dict[str, int]:
    values, value = {}, -1
    for name, given in CASE.findall(body):
        value = int(given) if given else value + 1
        values[name] = value
    return values


def table_fields(body: str, unions: Json) -> Json:
    fields: Json = {}
    for name, type_, default in FIELD.findall(body):
        if type_ in unions:  # a hidden field before a union says which member it holds
            fields[f"{name}_type"] = [len(fields), "ubyte", None]
        fields[name] = [len(fields), type_, json.loads(default) if default else None]
    return fields


def derive(schema: str, release: str) -> Json:
    text = re.sub(r"//.*", "", schema)
    declared = DECLARATION.findall(text)
    unions = {name: re.findall(r"\w+", body) for kind, name, body in declared if kind == "union"}
    return {
        "release": [int(part) for part in release.split(".")],
        "identifier": re.findall(r'file_identifier\s+"(\w+)"', text)[0],
        "root": re.findall(r"root_type\s+(\w+)", text)[0],
        "enums": {name: enum_values(body) for kind, name, body in declared if kind == "enum"},
        "unions": unions,
        "tables": {name: table_fields(body, unions) for kind, name, body in declared if kind == "table"},
    }


def layout(value: Any, depth: int = 0) -> str:
    """JSON with a line for each declaration."""
    if depth == 2 or not isinstance(value, dict):
        return json.dumps(value)
    entries = (f'{" " * (depth + 1)}"{key}": {layout(item, depth + 1)}' for key, item in value.items())
    return "{\n" + ",\n".join(entries) + "\n" + " " * depth + "}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("schema", type=Path, help="tosa_tools/bin/tosa.fbs")
    parser.add_argument("release", help="of tosa-tools, such as 2026.11.0")
    arguments = parser.parse_args()
    facts = derive(arguments.schema.read_text(), arguments.release)
    Path(__file__).with_name("flatbuffer.json").write_text(layout(facts) + "\n")


if __name__ == "__main__":
    main()
