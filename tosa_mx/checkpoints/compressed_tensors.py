"""The layout and the configuration of compressed-tensors, through which transformers loads MX weights."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from tosa_mx.checkpoints.architectures import BASE_NAMES
from tosa_mx.formats import F4E2M1FN, F6E2M3FN, F8E4M3FN, MX, UI8, BlockFormat
from tosa_mx.ir import SCALE_SUFFIX, TensorType
from tosa_mx.numerics import Tensor
from tosa_mx.packing import pack, packed_size

FORMAT_NAMES = {
    MX[F8E4M3FN]: "mxfp8-quantized",
    MX[F6E2M3FN]: "mxfp6-pack-quantized",
    MX[F4E2M1FN]: "mxfp4-pack-quantized",
}
_PACKED_SUFFIX = "_packed"
_LAYER_NUMBER = re.compile(r"\b[0-9]+(?=\.)")


def stored_types(name: str, type_: TensorType) -> dict[str, TensorType]:
    """Return the names and types of the arrays that hold an MX weight: its values, then its scales."""
    block, shape = type_.element, type_.static_shape
    assert isinstance(block, BlockFormat) and shape
    # The loader takes the numbers of any scales for their codes, so they must be labelled as bytes.
    scales = {name + SCALE_SUFFIX: TensorType(block.scale_shape(shape), UI8)}
    if block.value.bits == 8:
        return {name: TensorType(shape, block.value), **scales}
    packed_shape = (*shape[:-1], packed_size(shape[-1], block.value.bits))
    return {name + _PACKED_SUFFIX: TensorType(packed_shape, UI8), **scales}


def stored_tensors(name: str, tensor: Tensor) -> dict[str, Tensor]:
    """Return the arrays that `stored_types` describes."""
    assert tensor.scales is not None
    (values_name, values_type), (scales_name, _) = stored_types(name, tensor.type).items()
    if values_type.element is UI8:
        values = Tensor(UI8, pack(tensor.data, tensor.format.bits).reshape(values_type.static_shape or ()))
    else:
        values = Tensor(tensor.format, tensor.data)
    return {values_name: values, scales_name: Tensor(UI8, tensor.scales)}


def loadable_section(block: BlockFormat, model_type: str, weights: Iterable[str]) -> dict[str, Any]:
    """Return the `quantization_config` that makes the loader decode exactly these weights."""
    scheme = {
        "num_bits": block.value.bits,
        "type": "float",
        "strategy": "group",
        "group_size": block.size,
        "symmetric": True,
        "scale_dtype": "torch.uint8",
    }
    return _section(FORMAT_NAMES[block], _targets(BASE_NAMES[model_type], weights), scheme)


def refusing_section() -> dict[str, Any]:
    """Return a `quantization_config` that makes the loader raise an error.

    With no section, or an unknown method, transformers would load the values without their scales. It does
    refuse an unknown type of weights, and shows that type in its error, which therefore carries the advice.
    """
    advice = "stored by tosa-mx; decode it first with: tosa-mx convert --to bf16"
    return _section("tosa-mx", ["Linear"], {"type": advice})


def _section(format_name: str, targets: list[str], scheme: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "quant_method": "compressed-tensors",
        "format": format_name,
        "quantization_status": "compressed",
        "ignore": [],
        "config_groups": {"group_0": {"targets": targets, "weights": scheme}},
    }


def _targets(base_name: str, weights: Iterable[str]) -> list[str]:
    """Return patterns for the weights' layers, which match whether or not the model is loaded with a head.

    The loader tries every pattern on every layer, so layers that differ only in their number share one.
    """
    numbers: dict[tuple[str, str], list[str]] = defaultdict(list)
    for weight in weights:
        layer = weight.removeprefix(f"{base_name}.").removesuffix(".weight")
        number = _LAYER_NUMBER.search(layer)
        assert number is not None
        numbers[layer[: number.start()], layer[number.end() :]].append(number[0])
    return [
        rf"re:({base_name}\.)?{re.escape(before)}({'|'.join(sorted(each, key=int))}){re.escape(after)}$"
        for (before, after), each in sorted(numbers.items())
    ]
