"""Decides which tensors of a GGUF model llama.cpp can take in another type.

llama.cpp takes narrow types in matrix products and table look-ups, and aborts on them in most other
operations. A file does not say how a tensor is used, so this module judges by shape and name, as
`llama-quantize` does.
"""

import math
import re
from collections.abc import Mapping
from typing import Any

from tosa_mx.formats import F32
from tosa_mx.ir import Element, TensorType
from tosa_mx.tensor_files import ARCHITECTURE_KEY, NO_ARCHITECTURE

_SPLIT_KEY = "split.count"  # only the first part of a split model names its architecture
_KERNEL = re.compile(r"conv|patch_embd")
_NO_PLAIN_MATRIX = re.compile(
    r"norm|ffn_gate_inp|position_embd|token_types|rel_b|rel_pos|altup|laurel|per_layer_model_proj"
    r"|time_mix_(first|lerp|decay|[wvag][0-9])|\.(?!weight$)[^.]*$"
)


def why_llama_cpp_needs_its_type(
    name: str, type_: TensorType, to: Element, metadata: Mapping[str, Any]
) -> str | None:
    """Say why llama.cpp needs the tensor to keep its type, or return None if it may be converted."""
    if metadata.get(ARCHITECTURE_KEY, NO_ARCHITECTURE) == NO_ARCHITECTURE and _SPLIT_KEY not in metadata:
        return None
    if _KERNEL.search(name):
        return "llama.cpp needs a convolution's kernel in the type that it has"
    if to is F32:
        return None
    if math.prod((type_.static_shape or ())[:-1]) == 1:
        return "llama.cpp needs vectors in the type that they have"
    return "llama.cpp needs it in the type that it has" if _NO_PLAIN_MATRIX.search(name) else None
