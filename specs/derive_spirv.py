"""Derive spirv.json from Khronos' grammar: `python specs/derive_spirv.py SPIRV_CORE_GRAMMAR_JSON COMMIT`.

The grammar says which capability enables each float encoding, and which extension brings each capability.
The tables here add what only MLIR knows: its names for the types, and which ones it replaces.
"""

import argparse
import json
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ENCODINGS = {
    "bf16": "BFloat16KHR",
    "f8E4M3FN": "Float8E4M3EXT",
    "f8E5M2": "Float8E5M2EXT",
    "f6E2M3FN": "Float6E2M3EXT",
    "f6E3M2FN": "Float6E3M2EXT",
    "f4E2M1FN": "Float4E2M1EXT",
    "f8E8M0FNU": "Float8UnsignedE8M0EXT",
    "mxint8": "MXInt8EXT",
}

# Types with no encoding operand. SPIR-V's core has i1, i32 and f32, and MLIR lowers index to i32.
PLAIN = {
    "tensor": ["TensorsARM"],
    **{name: [] for name in ("i1", "i32", "ui32", "index", "f32")},
    **{f"{sign}{bits}": [f"Int{bits}"] for bits in (8, 16, 64) for sign in ("i", "ui")},
    **{f"f{bits}": [f"Float{bits}"] for bits in (16, 64)},
}

# The floats are replaced by MLIR's SPIRVTypeConverter, and the integers by its tosa-to-spirv-tosa pass.
EMULATED = {
    **dict.fromkeys(("f8E3M4", "f8E4M3", "f8E4M3B11FNUZ", "f8E4M3FNUZ", "f8E5M2FNUZ", "f8E8M0FNU"), "i8"),
    "i4": "i8",
    "i48": "i64",
}


def derive(grammar: Json, commit: str) -> Json:
    kinds = {
        kind["kind"]: {entry["enumerant"]: entry for entry in kind.get("enumerants", ())}
        for kind in grammar["operand_kinds"]
    }
    capabilities = PLAIN | {
        name: kinds["FPEncoding"][code]["capabilities"] for name, code in ENCODINGS.items()
    }
    extensions = {
        name: kinds["Capability"][name].get("extensions", [])
        for names in capabilities.values()
        for name in names
    }
    return {"commit": commit, "capabilities": capabilities, "extensions": extensions, "emulated": EMULATED}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grammar", type=Path, help="from github.com/KhronosGroup/SPIRV-Headers")
    parser.add_argument("commit", help="the commit that it comes from")
    options = parser.parse_args()
    facts = derive(json.loads(options.grammar.read_bytes()), options.commit)
    Path(__file__).with_name("spirv.json").write_text(json.dumps(facts, indent=1) + "\n")


if __name__ == "__main__":
    main()
