import math
import random
from itertools import pairwise
from pathlib import Path

import pytest

import tosa_mx
from support.flatbuffers_by_hand import block, model_of, op, tensor
from support.models import constants_of, outline, serialized_by_arm, tosa_opt_errors
from support.outside import arm, reference_data
from tosa_mx.flatbuffer import read_flatbuffer
from tosa_mx.flatbuffer.schema import FORMAT_OF_DTYPE
from tosa_mx.formats import BF16, BOOL, F8E5M2, F16, I4, MX
from tosa_mx.ir.model import Model
from tosa_mx.model_files import load_chunks
from tosa_mx.support.errors import UnsupportedError
from tosa_mx.support.limits import MAX_NESTING
from tosa_mx.text import write_text

DTYPES = {format: dtype for dtype, format in FORMAT_OF_DTYPE.items()}

STRUCTURES = Path(__file__).with_name("every_structure.mlir").read_text()


def model_with_every_kind_of_constant(unwanted=lambda format, code: False):
    """Each format as a splat, a list and hex; a third of the codes have every exponent bit set."""
    draw, tensors = random.Random(0), []

    def add(format, shape, count, **fields):
        top = (1 << format.bits) - 1 >> format.fraction_bits << format.fraction_bits
        codes = (draw.getrandbits(format.bits) | draw.choice([0, 0, top]) for _ in range(count))
        codes = [0 if unwanted(format, code) else code for code in codes] * (shape[0] * shape[1] // count)
        bits = 8 if format is BOOL else format.bits
        data = sum(code << bits * at for at, code in enumerate(codes)).to_bytes(
            len(codes) * bits // 8, "little"
        )
        tensors.append(tensor(f"t{len(tensors)}", shape, DTYPES[format], data=data, **fields))

    for format in DTYPES:
        for shape, count in [((2, 4), 1), ((4, 16), 64), ((8, 64), 512)]:
            add(format, shape, count)
    scaling = {"scale_type": "FP8UE8M0", "block_shape": "BLOCK_SHAPE_32", "scale_data": bytes(range(256))}
    for format in MX:
        for count in (1, 256):
            add(format, (256, 32), count, **scaling)
    return model_of(block("main", [], [], [op("CONST", [], [each["name"]]) for each in tensors], tensors))


def test_constants_keep_their_bits_through_our_parser():
    model = model_with_every_kind_of_constant()
    assert constants_of(tosa_mx.parse(write_text(model))) == constants_of(model)


def test_constants_keep_their_bits_through_arms_serializer(tmp_path):
    def lost_in_any_spelling(format, code):
        return (format is I4 and code == 8) or (
            format in (F16, BF16, F8E5M2) and math.isnan(format.value_of(code))
        )

    model = model_with_every_kind_of_constant(lost_in_any_spelling)
    again = read_flatbuffer(serialized_by_arm(write_text(model), tmp_path), "arm.tosa")
    for ours, theirs in zip(constants_of(model), constants_of(again), strict=True):
        assert ours == theirs, ours[0]


def test_tosa_opt_understands_every_structure_as_we_do():
    model = tosa_mx.parse(STRUCTURES)
    text = write_text(model)
    assert outline(tosa_mx.parse(text)) == outline(model)
    done = arm("tosa-opt", "--allow-unregistered-dialect", "--mlir-print-op-generic", input=text)
    assert done.returncode == 0, done.stderr
    assert outline(tosa_mx.parse(done.stdout), ["location"]) == outline(model, ["location"])


def test_it_is_the_keyword_syntax():
    text = write_text(tosa_mx.parse(STRUCTURES))
    assert "%1 = tosa.reduce_max %x axis(0) nan_mode<IGNORE> {my.note} : (" in text
    assert 'loc("fc"("m.py":1:2))' in text
    assert "%2:2 = tosa.rfft2d %z : (" in text


def test_odd_names_become_legal_and_stay_the_keys():
    odd = ["a b", "a_b", "a/b", "0x", "", "r#1", 'é"\n', "7"]
    model = model_of(block("main", odd[:1], odd[-2:], [op("ABS", [a], [b]) for a, b in pairwise(odd)]))
    text = write_text(model)
    assert list(tosa_mx.run(tosa_mx.parse(text), {"a b": [1.0, 2.0]})) == odd[-2:]
    assert tosa_opt_errors([text]) == []


def test_data_that_we_cannot_read_is_not_dropped():
    type_ = "tensor<2x!quant.uniform<i8:f32, 0.5>>"
    model = tosa_mx.parse(f'%0 = "tosa.const"() <{{values = dense<"0x0102"> : {type_}}}> : () -> {type_}')
    with pytest.raises(UnsupportedError, match=r"1:6: unsupported: tosa.const: its data cannot be kept"):
        write_text(model)


@pytest.mark.slow
def test_every_valid_model_of_the_corpus():
    paths = [
        path for folder in ("corpus", "models") for path in sorted(reference_data(folder).rglob("*.mlir"))
    ]
    models = [chunk for path in paths for chunk in load_chunks(path) if isinstance(chunk, Model)]
    texts = list(map(write_text, models))
    for model, text in zip(models, texts, strict=True):
        assert outline(tosa_mx.parse(text)) == outline(model), model
    valid = [text for model, text in zip(models, texts, strict=True) if tosa_mx.check(model).ok]
    assert len(valid) > 500
    assert tosa_opt_errors(valid, "--allow-unregistered-dialect") == []


def test_attributes_nested_to_the_limit():
    depth = MAX_NESTING - 2
    nested = "{a = " * depth + "1" + "}" * depth
    assert nested in write_text(tosa_mx.parse(f"module attributes {{my.note = {nested}}} {{}}"))
