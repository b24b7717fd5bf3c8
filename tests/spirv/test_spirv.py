"""SPIR-V requirements, against what MLIR deduces and converts."""

import re
import subprocess
import sys

import pytest

import tosa_mx
from support import outside
from tosa_mx.support.errors import Status

MICROSCALING = "SPV_EXT_ocp_microscaling_types"
OTHER_8_BIT_FLOATS = ["f8E3M4", "f8E4M3", "f8E4M3B11FNUZ", "f8E4M3FNUZ", "f8E5M2FNUZ", "f8E8M0FNU"]


def identity(type_):
    return f"func.func @f(%a: {type_}) -> {type_} {{ return %a : {type_} }}"


def needs(text):
    return tosa_mx.spirv.requirements(tosa_mx.parse(text))


def declared(module):
    """The capabilities and the extensions in a printed `spirv.module`."""
    lists = re.search(r"requires #spirv.vce<v[\d.]+, \[(.*?)\], \[(.*?)\]>", module).groups()
    return [set(re.findall(r"\w+", names)) for names in lists]


@pytest.mark.parametrize("name", ["i1", "i8", "ui8", "i16", "i32", "i64", "f16", "bf16", "f32", "f64"])
def test_scalars_need_what_mlir_22_deduces(name):
    offered = "[Shader, Int8, Int16, Int64, Float16, Float64, BFloat16TypeKHR], [SPV_KHR_bfloat16]"
    text = f"""spirv.module Logical GLSL450 attributes {{
        spirv.target_env = #spirv.target_env<#spirv.vce<v1.5, {offered}>, #spirv.resource_limits<>>}} {{
      spirv.func @f(%a: {name}) -> {name} "None" {{ spirv.ReturnValue %a : {name} }} }}"""
    command = [outside.program("mlir-opt-22"), "--spirv-update-vce"]
    capabilities, extensions = declared(subprocess.check_output(command, input=text, text=True))
    ours = needs(identity(name))
    assert set(ours.capabilities) == capabilities - {"Shader", "Matrix"}  # the memory model's
    assert set(ours.extensions) == extensions


@pytest.mark.parametrize(
    "name",
    ["i1", "i4", "i8", "i16", "i32", "i48", "i64", "index", "f16", "bf16", "f32", "f8E4M3FN", "f8E5M2"],
)
def test_tensors_need_what_mlirs_tosa_lowering_deduces(name):
    ir, passes = outside.library("torch_mlir.ir"), outside.library("torch_mlir.passmanager")
    text = identity(f"tensor<4x{name}>")
    with ir.Context():
        module = ir.Module.parse(text)
        pipeline = "builtin.module(tosa-to-spirv-tosa, spirv.module(spirv-update-vce))"
        passes.PassManager.parse(pipeline).run(module.operation)
        lowered = str(module)
    capabilities, extensions = declared(lowered)
    ours = needs(text)
    # The rest belongs to the graph, not to a type; and MLIR, unlike Khronos, has TensorsARM imply Int8.
    assert {*ours.capabilities, "GraphARM", "VulkanMemoryModel", "Int8"} == capabilities
    assert {*ours.extensions, "SPV_ARM_graph", "SPV_KHR_vulkan_memory_model"} == extensions
    element = re.search(r"arm.tensor<4x(\w+)>", lowered)[1]
    assert ours.emulated == ({} if name in (element, "index") else {name: element})


def test_the_other_8_bit_floats_are_emulated_as_mlir_22_does():
    target = "#spirv.target_env<#spirv.vce<v1.0, [Int8], []>, #spirv.resource_limits<>>"
    functions = "\n".join(f"func.func @{name}(%a: {name}) {{ return }}" for name in OTHER_8_BIT_FLOATS)
    text = f"module attributes {{spirv.target_env = {target}}} {{ {functions} }}"
    command = [outside.program("mlir-opt-22"), "--convert-func-to-spirv"]
    converted = re.findall(
        r"spirv.func @(\w+)\(%arg0: (\w+)\)", subprocess.check_output(command, input=text, text=True)
    )
    assert len(converted) == len(OTHER_8_BIT_FLOATS)
    assert needs(functions).emulated == dict(converted)
    assert needs(identity("tensor<4xf8E4M3FNUZ>")).capabilities == ("Int8", "TensorsARM")


@pytest.mark.parametrize(
    ("name", "capability", "extension"),
    [
        ("f4E2M1FN", "Float4EXT", MICROSCALING),
        ("f6E2M3FN", "Float6EXT", MICROSCALING),
        ("f6E3M2FN", "Float6EXT", MICROSCALING),
        ("!tosa.mxint8", "MXInt8EXT", MICROSCALING),
        ("f8E4M3FN", "Float8EXT", "SPV_EXT_float8"),
        ("f8E5M2", "Float8EXT", "SPV_EXT_float8"),
    ],
)
def test_a_block_scaled_type_needs_its_values_and_its_scales(name, capability, extension):
    ours = needs(identity(f"tensor<32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:{name}>>"))
    assert ours.capabilities == tuple(sorted([capability, "Float8UnsignedE8M0EXT", "TensorsARM"]))
    assert ours.extensions == tuple(sorted({extension, MICROSCALING, "SPV_ARM_tensors"}))
    assert ours.emulated == {"f8E8M0FNU": "i8"}


def test_types_count_wherever_they_stand():
    ours = needs("""module {
      tosa.variable @state : tensor<2xf16>
      func.func private @declared(tensor<2xi16>)
      module {
        func.func @f(%c: tensor<i1>, %x: tensor<2xf32>) -> tensor<2xf32> {
          %r = "tosa.cond_if"(%c, %x) ({
          ^bb0(%a: tensor<2xf32>):
            %narrow = "tosa.cast"(%a) : (tensor<2xf32>) -> tensor<2xbf16>
            tosa.yield %a : tensor<2xf32>
          }, {
          ^bb0(%a: tensor<2xf32>):
            %shape = "tosa.const_shape"() <{values = dense<2> : tensor<1xindex>}> : () -> !tosa.shape<1>
            tosa.yield %a : tensor<2xf32>
          }) : (tensor<i1>, tensor<2xf32>) -> tensor<2xf32>
          return %r : tensor<2xf32>
        }
      }
    }""")
    assert str(ours).splitlines() == [
        "SPIR-V capabilities: BFloat16TypeKHR, Float16, Int16, TensorsARM",
        "SPIR-V extensions: SPV_ARM_tensors, SPV_KHR_bfloat16",
        "SPIR-V emulated: none",
    ]


def test_a_type_with_no_counterpart_gets_no_answer():
    with pytest.raises(tosa_mx.Error, match="no SPIR-V type is known for complex<f32>") as caught:
        needs(identity("tensor<2xcomplex<f32>>"))
    assert caught.value.status == Status.UNSUPPORTED


def test_a_path_is_not_a_model():
    with pytest.raises(tosa_mx.Error, match=r"tosa_mx\.load"):
        tosa_mx.spirv.requirements("model.mlir")


def test_numpy_is_not_loaded():
    script = f"import sys, tosa_mx as t; t.spirv.requirements(t.parse({identity('tensor<2xbf16>')!r}))"
    loaded = subprocess.check_output([sys.executable, "-c", f"{script}; print(*sys.modules)"], text=True)
    assert "numpy" not in loaded.split()


def test_the_command_lists_emulated_types_although_tosa_forbids_them(cli, tmp_path):
    (tmp_path / "m.mlir").write_text(identity("tensor<2xf8E3M4>"))
    outcome = cli("check", tmp_path / "m.mlir", "--spirv")
    assert outcome.status == Status.INVALID
    assert "SPIR-V emulated: f8E3M4 as i8" in outcome.out
