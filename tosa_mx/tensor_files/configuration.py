"""Reads what a checkpoint's configuration declares about its quantisation."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tosa_mx.formats import F4E2M1FN, NumberFormat
from tosa_mx.support.diagnostics import clip, quoted
from tosa_mx.support.errors import UsageError
from tosa_mx.support.limits import MAX_CONFIG_BYTES, MAX_CONFIG_NESTING
from tosa_mx.tensor_files.containers.raw import read_json

CONFIG = "config.json"
# ModelOpt, GPTQ and AWQ each declare their quantisation in a file of its own, which vLLM reads.
QUANTISATION_FILES = ("hf_quant_config.json", "quantize_config.json", "quant_config.json")

_MLX_SECTION = "quantization"  # other models use this key for a setting of their own, such as a flag
_SECTIONS = ("quantization_config", "compression_config", _MLX_SECTION)
_TEXT_MODEL = "text_config"  # transformers looks for those sections here too, in a multimodal model
# With these methods, a weight is its values times their scales, unless a rotation is declared as well.
_PLAIN_METHODS = re.compile(r"compressed[-_]tensors|(mx)?fp[48]|modelopt.*|quark|torchao", re.IGNORECASE)
# The repeats are bounded, or else a very long key would take quadratic time.
_ROTATION = re.compile(
    r"transform_config|(\w{0,200}[_-])?(rotation|hadamard|quarot|spinquant)(_\w{0,200})?", re.IGNORECASE
)
_ACTIVATIONS = {"input_tensors", "output_tensors"}  # as Quark calls them


@dataclass(frozen=True)
class Configuration:
    """What a checkpoint's configuration files declare. The defaults describe a checkpoint that has none."""

    content: Mapping[str, Any] | None = None  # of config.json
    declared_in: Path | None = None  # the file that calls the checkpoint quantised
    method: str | None = None
    packed_type: NumberFormat | None = None  # of values that are stored as bytes under their plain name
    obstacle: str | None = None  # why values times scales would not give the model's weights
    transforms_floats: bool = False  # whether the obstacle, such as a rotation, may affect float weights too


def read_configuration(folder: Path) -> Configuration:
    """Read `config.json`, and the files beside it in which some libraries declare their quantisation."""
    files = {
        name: _read_object(folder / name)
        for name in (CONFIG, *QUANTISATION_FILES)
        if os.path.lexists(folder / name)
    }
    content = files.pop(CONFIG, None)
    sections = [(folder / CONFIG, each) for each in _sections_of(folder / CONFIG, content or {})]
    sections += [(folder / name, each) for name, each in files.items()]
    if not sections:
        return Configuration(content)
    methods, obstacles, packed_type, transforms_floats = [], [], None, False
    for path, section in sections:
        method = section.get("quant_method")
        if not isinstance(method, str | None):
            raise UsageError(f'{path}: "quant_method" must be a string, not {clip(json.dumps(method))}')
        methods.append(method)
        if transform := _describe_transform(section):
            obstacles.append(f"{path} declares {transform}")
            transforms_floats = True
        elif method is not None and not _PLAIN_METHODS.fullmatch(method):
            obstacles.append(f"{path} declares the quantisation method {quoted(method)}")
        if method == "quark" and _four_bit_weight_types(section) == {"fp4"}:
            packed_type = F4E2M1FN
    method = next(filter(None, methods), None)
    obstacle = next(iter(obstacles), None)
    return Configuration(content, sections[0][0], method, packed_type, obstacle, transforms_floats)


def without_quantisation(content: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of what `config.json` holds, less every section that declares a quantisation."""
    result = {
        key: value for key, value in content.items() if not (key in _SECTIONS and isinstance(value, dict))
    }
    if isinstance(text_model := result.get(_TEXT_MODEL), dict):
        result[_TEXT_MODEL] = without_quantisation(text_model)
    return result


def _read_object(path: Path) -> dict[str, Any]:
    content = read_json(path, MAX_CONFIG_BYTES)
    if not isinstance(content, dict):
        raise UsageError(f"{path} must hold a JSON object, not {clip(json.dumps(content))}")
    if any(len(keys) > MAX_CONFIG_NESTING for keys, _ in _settings(content)):
        raise UsageError(f"{path} is nested more deeply than the limit of {MAX_CONFIG_NESTING} levels")
    return content


def _sections_of(path: Path, content: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for key in _SECTIONS:
        if isinstance(section := content.get(key), dict):
            yield section
        elif section is not None and key != _MLX_SECTION:
            raise UsageError(f'{path}: "{key}" must be a JSON object, not {clip(json.dumps(section))}')
    if isinstance(text_model := content.get(_TEXT_MODEL), dict):
        yield from _sections_of(path, text_model)


def _settings(value: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield every value in a JSON tree with the keys that lead to it, each parent before its children.

    An object or list within a list has the empty string as its key. Any other item of a list is skipped.
    """
    if isinstance(value, dict | list):
        nested = (("", each) for each in value if isinstance(each, dict | list))
        for key, item in value.items() if isinstance(value, dict) else nested:
            yield (*keys, key), item
            yield from _settings(item, (*keys, key))


def _describe_transform(section: Mapping[str, Any]) -> str | None:
    """Name the rotation or sparse format that the section declares, or return None if there is none."""
    for keys, value in _settings(section):
        names_it = keys[-1] == "name" and isinstance(value, str) and _ROTATION.fullmatch(value)
        if names_it or (value and _ROTATION.fullmatch(keys[-1])):
            kinds = [
                kind for inner, kind in _settings(value) if inner[-1] == "type" and isinstance(kind, str)
            ]
            of_kind = f" of type {quoted(kinds[0])}" if kinds else ""
            return f"a rotation{of_kind}, under {quoted('.'.join(filter(None, keys)))}"
        if keys == ("sparsity_config", "format") and value not in (None, "dense"):
            return f"the sparse format {quoted(str(value))}"
    return None


def _four_bit_weight_types(section: Mapping[str, Any]) -> set[str]:
    return {
        str(value)
        for keys, value in _settings(section)
        if keys[-1] == "dtype" and _ACTIVATIONS.isdisjoint(keys) and str(value).endswith("4")
    }
