"""The part of `tools.fuzz` that tries a checkpoint's `config.json`."""

import json
import random
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tools.fuzz_tensors import ROOT, Picks, safetensors_of

# A mutation seldom leaves JSON whole, so an input that starts with this makes edits to a document instead.
_EDITS = b"\0"
_SECTIONS: list[dict[str, Any]] = [
    {"quant_method": "fp8", "weight_block_size": [1, 32], "scale_fmt": "ue8m0"},
    {"quant_method": "quark", "global_quant_config": {"weight": {"dtype": "fp4"}, "input_tensors": None}},
    {"quant_method": "compressed-tensors", "transform_config": {"groups": [{"type": "hadamard"}]}},
    {"quant_method": "compressed-tensors", "sparsity_config": {"format": "sparse-24-bitmask"}},
    {"quant_method": "awq", "algo_config": [{"name": "quarot"}]},
]
_KEYS = ["quantization_config", "compression_config", "quantization", "text_config", "quant_method", "dtype"]
_KEYS += ["model_type", "auto_map", "torch_dtype", "name", "type", "rotation", "format", "", "\x1b\ud800"]
_VALUES: list[Any] = [None, True, 0, 10**400, float("nan"), "", "llama", "fp4", "\x1b\ud800", [], [[]], {}]
_LAYER = "model.layers.0.mlp.up_proj."
_WEIGHTS = [
    {"weight": ("BF16", (4, 64))},
    {"weight": ("F8_E4M3", (4, 64)), "weight_scale": ("U8", (4, 2))},
    {"weight": ("U8", (4, 32)), "weight_scale": ("U8", (4, 2))},
]


def write_configured_checkpoint(data: bytes, scratch: Path) -> Path:
    """Write a small checkpoint that has this configuration, and return its folder."""
    folder, draw = scratch / "configured", random.Random(data)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    arrays = {_LAYER + leaf: array for leaf, array in draw.choice(_WEIGHTS).items()}
    (folder / "model.safetensors").write_bytes(safetensors_of(arrays, {}, 1.0))
    name = draw.choice(["config.json"] * 7 + ["hf_quant_config.json"])
    (folder / name).write_bytes(_edited(Picks(data[1:])) if data.startswith(_EDITS) else data)
    return folder


def configuration_seeds() -> Iterator[bytes]:
    draw = random.Random(0)
    yield from (path.read_bytes() for path in sorted(ROOT.glob("tests/stored/**/config.json")))
    yield from (json.dumps(_document(section)).encode() for section in _SECTIONS)
    yield from (_EDITS + draw.randbytes(32) for _ in range(50))


def _document(section: dict[str, Any]) -> dict[str, Any]:
    return {"model_type": "llama", "dtype": "bfloat16", "quantization_config": section}


def _edited(pick: Picks) -> bytes:
    document = json.loads(json.dumps(_document(pick(_SECTIONS))))
    for _ in range(pick(range(6))):
        place = pick(list(_objects_in(document)))
        place[pick([*place, *_KEYS])] = json.loads(json.dumps(pick([*_VALUES, *_SECTIONS])))
    return json.dumps(document).encode()


def _objects_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _objects_in(item)
