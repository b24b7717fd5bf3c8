"""Decides which weights of a model transformers can load in MX.

It loads MX weights only into `Linear` layers, and only if the configuration names them as the loaded model
does. Any mismatch gives wrong numbers and no error. A checkpoint does not record the class of a layer, so
this module judges by a weight's name and shape, and only for architectures on which that is tested.
"""

import re
from collections.abc import Mapping
from typing import Any

from tosa_mx.formats import BlockFormat
from tosa_mx.support.diagnostics import quoted
from tosa_mx.tensor_files import Shape

# Each key is the attribute under which these model types, given a head, hold their base model. The tests in
# tests/checkpoints/test_transformers.py load every one, so run them after adding another.
_MODEL_TYPES = {
    "model": """
        apertus arcee bart cohere cohere2 deepseek_v2 deepseek_v3 ernie4_5 exaone4 gemma gemma2 gemma3_text
        glm glm4 glm4_moe gpt_oss granite granitemoe helium lfm2 llama mbart ministral mistral mixtral
        nemotron olmo olmo2 olmo3 olmoe opt phi phi3 phimoe qwen2 qwen2_moe qwen3 qwen3_moe seed_oss smollm3
        stablelm starcoder2
    """,
    "transformer": "bloom codegen gptj mpt",
    "roberta": "camembert roberta xlm-roberta",
    "deberta": "deberta-v2",
    **{name: name for name in ("albert", "bert", "distilbert", "electra", "gpt_neox", "mpnet")},
}
BASE_NAMES = {model_type: base for base, types in _MODEL_TYPES.items() for model_type in types.split()}

_IN_A_NUMBERED_LAYER = re.compile(r"[\w.]*\.[0-9]+\.[\w.]+\.weight")
_NOT_LINEAR = re.compile(r"emb|attention_bias|conv|router|\.gate\.")
_EXPERT = re.compile(r".*\.experts\.[0-9]+\.\w+\.weight")


def why_unknown(config: Mapping[str, Any]) -> str | None:
    """Say why the model's `Linear` layers cannot be told from its others, or return None if they can."""
    model_type = config.get("model_type")
    if not isinstance(model_type, str):
        return "its configuration names no model_type"
    if model_type not in BASE_NAMES:
        return f"a model of type {quoted(model_type)} is not known to load correctly in MX"
    if config.get("auto_map"):
        return "the model brings its own code, whose layers tosa-mx does not know"
    return None


def must_be_quantised(name: str, block: BlockFormat) -> bool:
    """Return whether the loader, as it fuses a layer's experts, expects this weight to be packed."""
    return block.value.bits < 8 and bool(_EXPERT.fullmatch(name))


def why_transformers_needs_float(name: str, shape: Shape, block: BlockFormat) -> str | None:
    """Say why a weight of a known architecture must stay in float, or return None if it need not."""
    if _EXPERT.fullmatch(name) and not must_be_quantised(name, block):
        return "transformers misreads the scales of 8-bit experts"
    if len(shape) != 2 or not _IN_A_NUMBERED_LAYER.fullmatch(name) or _NOT_LINEAR.search(name):
        return "only the Linear weights of the numbered layers are quantised for transformers"
    return None
