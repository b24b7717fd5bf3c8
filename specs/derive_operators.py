"""Derive operators.json from the specification: `python specs/derive_operators.py TOSA_XML COMMIT`.

Only facts are kept, under MLIR's names: signatures, type rows, levels and extensions.
"""

import argparse
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, parse

Json = dict[str, Any]

TYPE_NAMES = {
    "bool_t": "i1",
    "fp16_t": "f16",
    "fp32_t": "f32",
    "fp8e4m3_t": "f8E4M3FN",
    "fp8e5m2_t": "f8E5M2",
    "fp6e3m2_t": "f6E3M2FN",
    "fp6e2m3_t": "f6E2M3FN",
    "fp4e2m1_t": "f4E2M1FN",
    "fp8ue8m0_t": "f8E8M0FNU",
    "tensor_size_t": "index",
    **{f"{name}_t": name for name in ("i4", "i8", "i16", "i32", "i48", "i64", "bf16", "mxint8")},
}
BLOCK_PREFIX = "block_scaled:"

# The XML leaves these two to the specification's chapter "Extension Data Type Mapping".
BLOCK_EXTENSIONS = {
    "f8E4M3FN": "mx_fp8e4m3",
    "f8E5M2": "mx_fp8e5m2",
    "f6E3M2FN": "mx_fp6e3m2",
    "f6E2M3FN": "mx_fp6e2m3",
    "f4E2M1FN": "mx_fp4e2m1",
    "mxint8": "mx_int8",
}
DEDUCED_EXTENSIONS = {
    **{name: [extension] for name, extension in BLOCK_EXTENSIONS.items()},
    **{BLOCK_PREFIX + name: ["mx_common", extension] for name, extension in BLOCK_EXTENSIONS.items()},
    "i4": ["int4"],
    "i16": ["int16"],
    "i64": ["int64"],
    "bf16": ["bf16"],
    "f8E4M3FN": ["fp8e4m3"],
    "f8E5M2": ["fp8e5m2"],
    "f8E8M0FNU": ["mx_common"],
}

VALUE_KINDS = {"tensor_t": "tensor", "tensor_list_t": "tensors", "shape_t": "shape", "shape_list_t": "shapes"}
ATTRIBUTE_KINDS = {
    "i32_t": "int",
    "bool_t": "bool",
    "String": "string",
    "tensor_t": "ints",
    "shape_t": "ints",
    "in_out_t": "scalar",
    "acc_type_t": "type",
    "var_t": "type",
    "tosa_graph_t": "region",
}
CONSTANT_ATTRIBUTES = ("values", "initial_value")


def feature(name: str) -> str:
    """`EXT-MX-COMMON` is `mx_common`."""
    return name.removeprefix("EXT-").lower().replace("-", "_")


def version(name: str) -> str:
    return {"1.1": "1.1.draft"}.get(name, name)


def type_name(name: str) -> str:
    return TYPE_NAMES.get(name, name)


def argument_facts(argument: Element) -> Json:
    name, declared = argument.attrib["name"], argument.attrib["type"]
    if argument.get("category") != "attribute":
        kind = VALUE_KINDS[declared]
    else:
        kind = "constant" if name in CONSTANT_ATTRIBUTES else ATTRIBUTE_KINDS.get(declared, "enum")
    rank = argument.find("rank")
    facts = {
        "name": name,
        "kind": kind,
        "enum": declared if kind == "enum" else None,
        "element": type_name(argument.attrib["tensor-element-type"]),
        "scale_element": argument.get("tensor-element-scale-type"),
        "shape": argument.get("shape"),
        "rank": None if rank is None else [rank.get("min"), rank.get("max")],
        "optional": argument.get("optional") == "true",
        "constant_under": [feature(p.attrib["name"]) for p in argument.iterfind("ctc/op_profile")],
        "variable_under": [feature(p.attrib["name"]) for p in argument.iterfind("ctc_remove/op_profile")],
        "level_limits": [
            [lim.get("value"), lim.attrib["limit"].lower()] for lim in argument.iter("levellimit")
        ],
    }
    return {key: value for key, value in facts.items() if value and value != "-"}


def members(type_set: Element) -> Iterator[str]:
    for name in type_set.attrib["values"].split():
        if name == "bs32_fp8ue8m0_set_t":
            yield from (BLOCK_PREFIX + value for value in BLOCK_EXTENSIONS)
        else:
            yield type_name(name)


def expand(support: Element, variables: list[str]) -> Iterator[list[str]]:
    """Each combination of types that one entry of the XML stands for."""
    sets = {found.get("name"): list(members(found)) for found in support.iter("type_set")}
    binds = {bind.attrib["type"]: bind for bind in support.iter("type_bind")}
    free = [name for name, bind in binds.items() if set(bind.attrib) == {"type", "set"}]
    for choice in itertools.product(*(sets[binds[name].get("set")] for name in free)):
        row = {name: type_name(support.get(name, "-")) for name in variables}
        row.update(zip(free, choice, strict=True))
        for name, bind in binds.items():
            if source := bind.get("same_as"):
                row[name] = row[source]
            elif source := bind.get("access_elem_type"):
                row[name] = "f32" if row[source].startswith(BLOCK_PREFIX) else row[source]
        yield list(row.values())


def requirement(option: Element, row: list[str]) -> list[str]:
    names = {feature(name) for name in option.attrib.values()}
    if "deduce_ext" in names:
        names.remove("deduce_ext")
        names.update(extension for name in row for extension in DEDUCED_EXTENSIONS.get(name, ()))
    return sorted(names)


def operator_facts(operator: Element, group: str) -> Json:
    variables = [variable.attrib["name"] for variable in operator.iterfind("types/type")]
    arguments = {
        f"{category}s": [argument_facts(a) for a in operator.iterfind(f".//argument[@category='{category}']")]
        for category in ("input", "attribute", "output")
    }
    rows = [
        [row, [requirement(p, row) for p in entry.iter("op_profile")], version(entry.attrib["version_added"])]
        for entry in operator.iter("typesupport")
        for row in expand(entry, variables)
    ]
    return {"group": group, **arguments, "type_variables": variables, "rows": rows}


def draft_extensions(operators: Json) -> list[str]:
    """The XML dates type rows, not extensions: one is new if only the draft's rows name it."""
    versions: dict[str, set[str]] = {}
    for facts in operators.values():
        for _, options, added in facts["rows"]:
            for name in itertools.chain(*options):
                versions.setdefault(name, set()).add(added)
    return sorted(name for name, found in versions.items() if "1.0" not in found)


def derive(root: Element, commit: str) -> Json:
    operators = {
        operator.findtext("name", "").lower(): operator_facts(operator, group.attrib["name"])
        for group in root.iter("operatorgroup")
        for operator in group.iter("operator")
    }
    used_enums = {argument.get("enum") for facts in operators.values() for argument in facts["attributes"]}
    return {
        "commit": commit,
        "profiles": [feature(profile.attrib["name"]) for profile in root.iter("profile")],
        "extensions": {
            feature(extension.attrib["name"]): [feature(profile.text or "") for profile in extension]
            for extension in root.iter("profile_extension")
        },
        "draft_extensions": draft_extensions(operators),
        "levels": {
            level.attrib["name"].lower(): {k: int(v) for k, v in level.attrib.items() if k != "name"}
            for level in root.iter("level")
        },
        "enums": {
            enum.attrib["name"]: {
                case.get("name"): feature(case.get("extension", "")) or None for case in enum
            }
            for enum in root.iter("enum")
            if enum.attrib["name"] in used_enums
        },
        "operators": operators,
    }


def render(value: Any, depth: int = 0) -> str:
    """JSON with one argument or type row to a line, so that a new specification makes a readable diff."""
    flat = json.dumps(value)
    if len(flat) < 60 or depth == 4 or not isinstance(value, dict | list):
        return flat
    if isinstance(value, dict):
        items = [f"{json.dumps(key)}: {render(item, depth + 1)}" for key, item in value.items()]
    else:
        items = [render(item, depth + 1) for item in value]
    indent = "\n" + " " * depth
    return f"{flat[0]}{indent} {f',{indent} '.join(items)}{indent}{flat[-1]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("xml", type=Path, help="tosa.xml of github.com/arm/tosa-specification")
    parser.add_argument("commit", help="the commit that it comes from")
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).with_name("operators.json"))
    options = parser.parse_args()
    options.output.write_text(render(derive(parse(options.xml).getroot(), options.commit)) + "\n")


if __name__ == "__main__":
    main()
