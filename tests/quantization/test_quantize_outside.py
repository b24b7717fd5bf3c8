"""Quantised models, as Arm's tools and torchao see them."""

import numpy as np
import pytest

import tosa_mx
from support.layers import LAYERS, layer_text, normal
from support.models import run_file_on_arm, tosa_opt_errors
from support.oracle import VALUE_TYPES
from support.outside import library, reference_data
from support.tosa_opt import in_module
from tosa_mx import packing
from tosa_mx.interpreter.random_inputs import random_inputs
from tosa_mx.ir import entry_function
from tosa_mx.numerics import to_user

pytestmark = pytest.mark.slow

STRICT = "--tosa-validate=strict-op-spec-alignment"
FLOAT_TARGET = tosa_mx.Target(spec_version="1.0", level="8k", profiles=["pro_fp"], extensions=["bf16"])


def text_of(model, folder):
    tosa_mx.save(model, folder / "saved.mlir")
    return (folder / "saved.mlir").read_text()


def assert_arm_agrees(model, inputs, path):
    tosa_mx.save(model, path)
    model = tosa_mx.load(path)
    inputs = dict(zip((each.name for each in model.inputs), inputs, strict=True))
    ours = tosa_mx.run(model, inputs)
    for name, theirs in run_file_on_arm(path, inputs, list(ours)).items():
        theirs, mine = theirs.view(ours[name].dtype).astype(float), ours[name].astype(float)
        assert np.linalg.norm(theirs - mine) <= 1e-5 * np.linalg.norm(theirs), path.name


def test_strict_tosa_opt_accepts_each_layer_under_its_updated_target(tmp_path):
    texts = []
    for operator, layer in LAYERS.items():
        for element, value_type in zip(["f32", "f16", "bf16"] * 2, VALUE_TYPES, strict=True):
            result = "f32" if (operator, element) == ("matmul", "bf16") else element
            model = tosa_mx.parse(
                in_module(layer_text(operator, normal(layer.w), element, result), FLOAT_TARGET)
            )
            for weights_only in (False, True):
                texts.append(
                    text_of(tosa_mx.quantize(model, value_type, weights_only=weights_only), tmp_path)
                )
    assert tosa_opt_errors(texts, STRICT) == []


@pytest.mark.parametrize("operator", LAYERS)
def test_arms_model_agrees_on_each_layer(operator, tmp_path):
    x, w = normal(LAYERS[operator].x), normal(LAYERS[operator].w, 1)
    w[1:] = w[0] if "matmul" in operator else w[1:]  # so that it is stored once, and broadcast
    for index, value_type in enumerate(VALUE_TYPES):
        is_constant, weights_only = index % 3 > 0, index % 3 == 1
        model = tosa_mx.parse(layer_text(operator, w if is_constant else None))
        model = tosa_mx.quantize(model, value_type, weights_only=weights_only)
        assert_arm_agrees(model, [x] if is_constant else [x, w], tmp_path / f"{value_type}.tosa")


@pytest.mark.parametrize("weights_only", [False, True])
def test_arms_tools_accept_each_quantised_export(weights_only, tmp_path):
    texts = []
    for path in sorted(path for path in reference_data("exports").iterdir() if path.suffix != ".npz"):
        model = tosa_mx.load(path)
        if None in model.inputs[0].shape:  # Arm's model takes no `?`
            model = tosa_mx.parse(path.read_text().replace("?", "3"))
        model = tosa_mx.legalize(model)
        try:
            model = tosa_mx.quantize(model, "f4E2M1FN", weights_only=weights_only)
        except tosa_mx.Error as error:  # some exports have no layer that can be quantised
            assert str(error).startswith("no layer of")
        arrays = list(map(to_user, random_inputs(model, entry_function(model))))
        texts.append(text_of(model, tmp_path))
        assert_arm_agrees(model, arrays, tmp_path / f"{path.stem}.tosa")
    extensions = "extensions=bf16,int64,fp8e5m2,mxfp,mx_common,mx_fp4e2m1"
    target = f"--tosa-attach-target=specification_version=1.1.draft profiles=pro_fp,pro_int {extensions}"
    assert any("tosa_mx.scale_rule" in text for text in texts)
    assert tosa_opt_errors(texts, target, STRICT) == []


@pytest.mark.parametrize("rule", ["floor", "ceil", "rceil", "even"])
def test_an_exported_linear_layer_has_the_codes_of_torchao(rule):
    torch, mx = library("torch"), library("torchao.prototype.mx_formats.mx_tensor")
    torch.manual_seed(0)
    linear, x = torch.nn.Linear(96, 40), torch.randn(5, 96)
    model = tosa_mx.parse(str(library("torch_mlir.fx").export_and_import(linear, x, output_type="tosa")))
    for name, dtype in (("f4E2M1FN", torch.float4_e2m1fn_x2), ("f8E4M3FN", torch.float8_e4m3fn)):
        quantized = tosa_mx.quantize(model, name, scale_rule=rule)
        values = tosa_mx.run(quantized, [x], scale_rule=rule, keep_intermediates=True).values()
        blocks = {each.shape[1:]: each for each in values if isinstance(each, tosa_mx.BlockScaled)}
        for source in (linear.weight.detach(), x):
            theirs = mx.to_mx(source, dtype, 32, mx.ScaleCalculationMode[rule.upper()])
            scales, codes = (each.view(torch.uint8).numpy().ravel() for each in theirs)
            codes = packing.unpack(codes, 4, source.numel()) if name == "f4E2M1FN" else codes
            np.testing.assert_array_equal(blocks[source.shape].values.ravel(), codes)
            np.testing.assert_array_equal(blocks[source.shape].scales.ravel(), scales)
