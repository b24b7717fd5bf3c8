"""Lowering the operators around the casts. `run` on the original model gives the expected bits."""

import warnings

import numpy as np
import pytest

import tosa_mx
from support.arm_model import tensor_type
from support.lowering import STRICT_1_0, function, in_iree, in_run, planes_of
from support.models import tosa_opt_errors
from support.outside import ROOT, reference_data
from tosa_mx.ir import all_operations
from tosa_mx.spec import operator, operator_names, tool_rows
from tosa_mx.text import write_text

MX4, MX8, FP4, FP8, SCALE = "mx:f4E2M1FN", "mx:f8E4M3FN", "f4E2M1FN", "f8E4M3FN", "f8E8M0FNU"
BLOCK_SIZE = "block_size = #tosa.block_size<BLOCK_SIZE_32>"
WINDOW = "pad = array<i64: 1, 0, 0, 1>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>"


class Graph:
    """Writes the text of a function, an operation at a time. A type is a shape and an element's name."""

    def __init__(self):
        self.arguments, self.lines, self.types = {}, [], {}

    def _value(self, type_):
        name = f"v{len(self.types)}"
        self.types[name] = type_ if isinstance(type_, str) else tensor_type(*type_)
        return name

    def input(self, shape, element="f32"):
        name = self._value((shape, element))
        self.arguments[name] = self.types[name]
        return name

    def add(self, operator, operands, *types, attributes="", regions=""):
        results = [self._value(each) for each in types]
        names = [", ".join(f"%{each}" for each in values) for values in (results, operands)]
        spelled = [", ".join(self.types[each] for each in values) for values in (operands, results)]
        self.lines.append(
            f'{names[0]} = "{operator if "." in operator else "tosa." + operator}"({names[1]}) {regions} '
            f"{{{attributes}}} : ({spelled[0]}) -> ({spelled[1]})"
        )
        return results if len(results) > 1 else results[0]

    def constant(self, values, shape, element="f32"):
        attributes = f"values = dense<{values}> : {tensor_type(shape, element)}"
        return self.add("const", [], (shape, element), attributes=attributes)

    def shape(self, *sizes):
        attributes = f"values = dense<{list(sizes)}> : tensor<{len(sizes)}xindex>"
        return self.add("const_shape", [], f"!tosa.shape<{len(sizes)}>", attributes=attributes)

    def quantised(self, shape, element=MX4):
        return self.add("cast", [self.input(shape)], (shape, element))

    def pair(self, shape, element=FP4):
        types = (shape, element), ((*shape[:-1], shape[-1] // 32), SCALE)
        return self.add("cast_to_block_scaled", [self.input(shape)], *types, attributes=BLOCK_SIZE)

    def zero(self, element="f32"):
        return self.constant("0.0", (1,), element)

    def text(self, *results):
        return function(self.arguments, self.lines, {each: self.types[each] for each in results})


def moves(graph):
    x = graph.add(
        "concat",
        [graph.quantised((2, 3, 64)), graph.input((2, 3, 32), MX4)],
        ((2, 3, 96), MX4),
        attributes="axis = 2 : i32",
    )
    x = graph.add("reverse", [x], ((2, 3, 96), MX4), attributes="axis = 2 : i32")
    x = graph.add("slice", [x, graph.shape(0, 1, 32), graph.shape(2, 2, 64)], ((2, 2, 64), MX4))
    x = graph.add("tile", [x, graph.shape(1, 2, 2)], ((2, 4, 128), MX4))
    x = graph.add("transpose", [x], ((4, 2, 128), MX4), attributes="perms = array<i32: 1, 0, 2>")
    x = graph.add("reshape", [x, graph.shape(2, 8, 64)], ((2, 8, 64), MX4))
    rows = graph.constant("[[5, 0], [1, 2]]", (2, 2), "i64"), graph.constant("3", (1,), "i32")
    x = graph.add("row_gather", [x, *rows], ((2, 6, 64), MX4))
    x = graph.add("reshape", [x, graph.shape(1, 2, 6, 64)], ((1, 2, 6, 64), MX4))
    geometry = graph.shape(2, 1, 2, 1), graph.shape(0, 0), graph.shape(1, 1)
    x = graph.add(
        "resize",
        [x, *geometry],
        ((1, 4, 12, 64), MX4),
        attributes="mode = #tosa.resize_mode<NEAREST_NEIGHBOR>",
    )
    x = graph.add("identity", [x], ((1, 4, 12, 64), MX4))
    return graph.text(x, graph.add("cast", [x], ((1, 4, 12, 64), "f16")))


def gather_and_scatter(graph):
    table, rows = graph.quantised((2, 3, 64)), graph.constant("[[2, 0], [1, 2]]", (2, 2), "i64")
    written = graph.add("scatter", [table, rows, graph.input((2, 2, 64), MX4)], ((2, 3, 64), MX4))
    read = graph.add(
        "gather", [written, graph.constant("[[1, 2], [0, 1]]", (2, 2), "i32")], ((2, 2, 64), MX4)
    )
    return graph.text(written, read, graph.add("cast", [read], ((2, 2, 64), "f32")))


def products(graph):
    def product(left, right, result, element="f32"):
        factors = graph.quantised(left), graph.quantised(right, MX8)
        return graph.add("matmul_t", [*factors, graph.zero(), graph.zero()], (result, element))

    half = graph.add("cast", [graph.input((1, 2, 32))], ((1, 2, 32), "f16"))
    mixed = [half, graph.input((1, 3, 32), MX4), graph.zero("f16"), graph.zero()]
    narrow = product((2, 2, 32), (2, 3, 32), (2, 2, 3), "bf16")
    return graph.text(
        graph.add("cast", [narrow], ((2, 2, 3), "f32")),
        product((2, 3, 2, 64), (5, 64), (2, 3, 2, 5)),
        product((2, 1, 2, 32), (3, 4, 32), (2, 3, 2, 4)),
        graph.add("matmul_t", mixed, ((1, 2, 3), "f32")),
    )


def convolution(graph):
    factors = graph.quantised((1, 3, 3, 32)), graph.quantised((2, 2, 2, 32), "mx:mxint8")
    operands = [*factors, graph.constant("[1.0, -2.0]", (2,), "f16"), graph.zero(), graph.zero()]
    return graph.text(
        graph.add("conv2d", operands, ((1, 3, 3, 2), "f16"), attributes=f"{WINDOW}, acc_type = f32")
    )


def other_convolutions(graph):
    def convolved(name, image, filters, result, window):
        factors = graph.quantised(image), graph.input(filters, MX4)
        operands = [*factors, graph.input((2,)), graph.zero(), graph.zero()]
        return graph.add(name, operands, (result, "f32"), attributes=f"{window}, acc_type = f32")

    ones = "array<i64: 1, 1, 1>"
    solid = f"pad = array<i64: 0, 0, 1, 0, 0, 1>, stride = {ones}, dilation = {ones}"
    spread = "out_pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 2, 1>"
    return graph.text(
        convolved("conv3d", (1, 2, 2, 2, 32), (2, 1, 2, 2, 32), (1, 2, 2, 2, 2), solid),
        convolved("transpose_conv2d", (1, 2, 2, 32), (2, 2, 2, 32), (1, 4, 3, 2), spread),
    )


def deprecated(graph):
    image, filters = graph.pair((1, 3, 3, 32), FP8), graph.pair((2, 2, 2, 32), FP8)
    window = graph.shape(1, 0, 0, 1), graph.shape(1, 1), graph.shape(1, 1)
    operands = [*image, *filters, graph.constant("[1.0, 2.0]", (2,)), *window]
    convolved = graph.add("conv2d_block_scaled", operands, ((1, 3, 3, 2), "f32"), attributes=BLOCK_SIZE)
    operands = [*graph.pair((4, 64)), graph.shape(2, 4, 32)]
    pair = graph.add(
        "reshape_block_scaled", operands, ((2, 4, 32), FP4), ((2, 4, 1), SCALE), attributes=BLOCK_SIZE
    )
    operands = [*pair, graph.constant("[[2], [0]]", (2, 1), "i32"), graph.constant("2", (1,), "i32")]
    pair = graph.add(
        "row_gather_block_scaled", operands, ((2, 2, 32), FP4), ((2, 2, 1), SCALE), attributes=BLOCK_SIZE
    )
    weight = (
        graph.constant("1.5", (1, 3, 32), FP4),
        graph.constant("[[[0.5], [1.0], [4.0]]]", (1, 3, 1), SCALE),
    )
    product = graph.add("matmul_t_block_scaled", [*pair, *weight], ((2, 2, 3), "f32"), attributes=BLOCK_SIZE)
    given = graph.input((2, 32), FP4), graph.input((2, 1), SCALE)
    decoded = graph.add("cast_from_block_scaled", given, ((2, 32), "f32"), attributes=BLOCK_SIZE)
    return graph.text(convolved, product, decoded, *pair)


def deprecated_fp8(graph):
    data, scales = graph.pair((2, 32), FP8)
    turned = graph.add("reverse", [data], ((2, 32), FP8), attributes="axis = 0 : i32")
    decoded = graph.add("cast_from_block_scaled", [turned, scales], ((2, 32), "f32"), attributes=BLOCK_SIZE)
    return graph.text(decoded, graph.add("cast", [turned], ((2, 32), "f32")))


def composed(graph):
    results, shape = [], "block_shape = #tosa.block_shape<BLOCK_SHAPE_32>"
    for name in (FP4, "f8E5M2"):
        pair = graph.add(
            "decompose_block_scaled",
            [graph.quantised((2, 32), f"mx:{name}")],
            ((2, 32), name),
            ((2, 1), SCALE),
        )
        data = (
            graph.add("reverse", pair[:1], ((2, 32), name), attributes="axis = 1 : i32")
            if name != FP4
            else pair[0]
        )
        joined = graph.add("compose_block_scaled", [data, pair[1]], ((2, 32), f"mx:{name}"), attributes=shape)
        results += [joined, graph.add("cast", [joined], ((2, 32), "f32"))]
    pair = (
        graph.constant("[0xFC, 0x7C, 0x7E, 0x80" + ", 0x01" * 28 + "]", (32,), "f8E5M2"),
        graph.input((1,), SCALE),
    )
    return graph.text(
        *results, graph.add("compose_block_scaled", pair, ((32,), "mx:f8E5M2"), attributes=shape)
    )


def sizes_that_follow(graph):
    x = graph.quantised((2, 64))
    rows = graph.add("dim", [x], "!tosa.shape<1>", attributes="axis = 0 : i32")
    shape = graph.add("concat_shape", [rows, graph.shape(2, 32)], "!tosa.shape<3>")
    return graph.text(graph.add("reshape", [x, shape], (("?", 2, 32), MX4)))


def regions_and_calls(graph):
    mx, plain = tensor_type((2, 32), MX4), tensor_type((2, 32), "f32")
    turn = f'%turned = "tosa.reverse"(%given) {{axis = 0 : i32}} : ({mx}) -> {mx}'
    x = graph.add("func.call", [graph.quantised((2, 32))], mx, attributes="callee = @turn")
    branches = [
        f"{{ ^bb0(%given: {mx}): {body}\n tosa.yield %{last} : {mx} }}"
        for body, last in ((turn, "turned"), ("", "given"))
    ]
    x = graph.add("cond_if", [graph.constant("true", (), "i1"), x], mx, regions=f"({', '.join(branches)})")
    # This loop turns the tensor once, and then stops because its flag is false.
    arguments, flag = f"^bb0(%goes: tensor<i1>, %given: {mx}):", "tensor<i1>"
    stop = f"%stops = tosa.logical_not %goes : ({flag}) -> {flag}"
    condition = f"{{ {arguments} tosa.yield %goes : {flag} }}"
    body = f"{{ {arguments} {turn}\n {stop}\n tosa.yield %stops, %turned : {flag}, {mx} }}"
    _, x = graph.add(
        "while_loop", [graph.constant("true", (), "i1"), x], flag, mx, regions=f"({condition}, {body})"
    )
    callee = function({"given": mx}, [turn], {"turned": mx}, "turn").replace("func.func", "func.func private")
    return f"{graph.text(x, graph.add('cast', [x], plain))}\n{callee}"


def newer_operators(graph):
    x = graph.input((1, 4, 4, 2))
    flags = graph.add("cast", [x], ((1, 4, 4, 2), "i1"))
    flags = graph.add("reshape", [flags, graph.shape(1, 16, 2)], ((1, 16, 2), "i1"))
    flags = graph.add("gather", [flags, graph.constant("[[3, 15]]", (1, 2), "i64")], ((1, 2, 2), "i1"))
    window = graph.shape(2, 2), graph.shape(2, 2), graph.shape(0, 0, 0, 0)
    best = graph.add("argmax", [x], ((1, 4, 4), "i64"), attributes="axis = 3 : i32")
    best = graph.add("add", [best, graph.constant("-7", (1, 1, 1), "i64")], ((1, 4, 4), "i64"))
    byte = graph.constant("[-1, 5]", (2,), "i8")
    return graph.text(
        graph.add("cast", [flags], ((1, 2, 2), "f32")),
        graph.add("max_pool2d_adaptive", [x, *window], ((1, 2, 2, 2), "f32")),
        graph.add("cast", [best], ((1, 4, 4), "i32")),
        graph.add("cast", [byte], ((2,), "f32"), attributes="input_unsigned = true"),
    )


MODELS = [moves, gather_and_scatter, products, convolution, other_convolutions, deprecated, deprecated_fp8]
MODELS += [composed, sizes_that_follow, regions_and_calls, newer_operators]


def inputs_for(model):
    """Return small whole numbers and powers of two, so that every sum is exact in any order."""
    random, planes = np.random.default_rng(1), []
    for port in model.inputs:
        if port.type == "f32":
            planes.append(random.integers(-9, 10, port.shape).astype(np.float32))
        elif port.type == SCALE:
            planes.append(random.integers(126, 130, port.shape, np.uint8))
        else:
            planes.append(random.integers(0, 16, port.shape, np.uint8))
        if "block_scaled" in port.type:
            planes.append(random.integers(126, 130, (*port.shape[:-1], port.shape[-1] // 32), np.uint8))
    return planes


def assert_same_results(device, model):
    planes, lowered = inputs_for(model), tosa_mx.lower(model, scale_rule="floor")
    for found, expected in zip(
        device(lowered, planes), in_run(model, planes, scale_rule="floor"), strict=True
    ):
        np.testing.assert_array_equal(found, expected)
    return lowered


@pytest.mark.parametrize("write", MODELS)
def test_a_lowered_model_is_tosa_1_0_and_gives_the_same_bits(write):
    lowered = assert_same_results(in_run, tosa_mx.parse(write(Graph())))
    report = tosa_mx.check(tosa_mx.parse(write_text(lowered)), tosa_mx.Target(spec_version="1.0"))
    assert report.ok, report


def test_the_models_use_every_operator_that_takes_an_mx_type():
    def is_mx(type_):
        return "block_scaled" in str(type_) or SCALE in str(type_)

    takers = {
        each.name
        for each in map(operator, operator_names())
        if any(is_mx(type_) for row in (*each.rows, *tool_rows(each)) for type_ in row.types)
    }
    used = {
        operation.name
        for write in MODELS
        for operation in all_operations(tosa_mx.parse(write(Graph())))
        if any(is_mx(value.type) for value in (*operation.operands, *operation.results))
    }
    assert "tosa.scatter" in takers and takers <= used


@pytest.mark.slow
@pytest.mark.parametrize("write", MODELS)
def test_outside_tools_take_a_lowered_model(write):
    lowered = assert_same_results(in_iree, tosa_mx.parse(write(Graph())))
    assert tosa_opt_errors([write_text(lowered)], *STRICT_1_0) == []


def weights_only(batch):
    graph = Graph()
    weight = graph.constant("[" + str([[number % 7 - 3.0 for number in range(32)]] * 2) + "]", (1, 2, 32))
    operands = [graph.input((1, batch, 32)), weight, graph.zero(), graph.zero()]
    model = tosa_mx.parse(graph.text(graph.add("matmul_t", operands, ((1, batch, 2), "f32"))))
    return tosa_mx.quantize(model, FP4, weights_only=True)


def test_a_constant_is_decoded_and_needs_no_static_size_beside_it():
    model, x = weights_only("?"), np.arange(96, dtype=np.float32).reshape(1, 3, 32)
    with pytest.warns(UserWarning, match="a . dimension in a signature"):
        lowered = tosa_mx.lower(model)
    names = [each.name for each in lowered.functions[0].body.operations]
    assert [name for name in names if name != "tosa.const"] == [
        "tosa.transpose",
        "tosa.matmul",
        "func.return",
    ]
    np.testing.assert_array_equal(planes_of(tosa_mx.run(lowered, [x])), planes_of(tosa_mx.run(model, [x])))


def test_a_cast_of_unknown_size_is_refused_and_nothing_is_written(cli, tmp_path):
    graph = Graph()
    (source := tmp_path / "m.mlir").write_text(graph.text(graph.quantised(("?", 32))))
    status, _, err = cli("convert", source, "--lower", "-o", tmp_path / "out.mlir")
    assert (status, list(tmp_path.iterdir())) == (3, [source])
    assert "m.mlir:2:" in err and "tensor<?x32xf32>" in err and "--shape" in err


def test_a_region_that_uses_an_outer_value_must_be_legalized_first():
    graph, mx = Graph(), tensor_type((32,), MX4)
    branch = f"{{ tosa.yield %{graph.quantised((32,))} : {mx} }}"
    chosen = graph.add("cond_if", [graph.input((), "i1")], mx, regions=f"({branch}, {branch})")
    model = tosa_mx.parse(graph.text(chosen))
    with pytest.raises(tosa_mx.Error, match=r"(?s)region-capture.*--legalize"):
        tosa_mx.lower(model)
    assert tosa_mx.check(tosa_mx.lower(tosa_mx.legalize(model))).ok


def test_i64_that_may_not_fit_i32_stays_and_is_named():
    graph = Graph()
    x = graph.input((2,), "i64")
    model = tosa_mx.parse(
        graph.text(graph.add("mul", [x, x, graph.constant("0", (1,), "i8")], ((2,), "i64")))
    )
    with pytest.warns(UserWarning, match=r"(?s)tosa\.mul.*not-lowered"):
        lowered = tosa_mx.lower(model)
    assert tosa_mx.run(lowered, [np.array([1 << 20, -3])])["out0"].tolist() == [1 << 40, 9]


def test_a_custom_operator_keeps_the_i64_operand_that_it_was_defined_for():
    names = 'operator_name = "hash", domain_name = "mine", implementation_attrs = ""'
    line = f"%y = tosa.custom %x {{{names}}} : (tensor<2xi64>) -> tensor<2xf32>"
    model = tosa_mx.parse(function({"x": "tensor<2xi64>"}, [line], {"y": "tensor<2xf32>"}))
    assert [each.type for each in tosa_mx.lower(model).inputs] == ["i64"]


def test_the_argmax_of_integers_keeps_the_i64_result_that_it_needs():
    graph = Graph()
    best = graph.add("argmax", [graph.input((2, 3), "i32")], ((2,), "i64"), attributes="axis = 1 : i32")
    with pytest.warns(UserWarning, match="tosa.argmax"):
        assert tosa_mx.check(tosa_mx.lower(tosa_mx.parse(graph.text(best)))).ok


def test_an_i64_input_becomes_i32_and_a_number_that_does_not_fit_is_refused():
    graph = Graph()
    operands = [graph.constant("[[[1.0], [2.0]]]", (1, 2, 1)), graph.input((1, 1), "i64")]
    lowered = tosa_mx.lower(tosa_mx.parse(graph.text(graph.add("gather", operands, ((1, 1, 1), "f32")))))
    assert lowered.inputs[0].type == "i32"
    assert tosa_mx.run(lowered, [np.array([[1]])])["out0"].item() == 2
    with pytest.raises(tosa_mx.Error, match="out of range"):
        tosa_mx.run(lowered, [np.array([[(1 << 32) + 1]])])


def test_ports_keep_their_names_when_their_positions_change():
    graph = Graph()
    first, second = graph.input((2, 64), MX4), graph.input((2,))
    lowered = tosa_mx.lower(tosa_mx.parse(graph.text(first, second)))
    shapes = [((2, 64), "i8"), ((2, 2), "i8"), ((2,), "f32")]
    assert [port.name for port in lowered.inputs] == ["v0", "v0_scale", "v1"]
    assert [port.name for port in lowered.outputs] == ["out0", "out0_scale", "out1"]
    assert [port[1:] for port in lowered.inputs] == [port[1:] for port in lowered.outputs] == shapes


def test_the_target_becomes_version_1_0():
    graph = Graph()
    features = "profiles = [pro_fp], extensions = [mx_common, mx_fp4e2m1]"
    target = f'#tosa.target_env<specification_version = "1.1.draft", level = "8k", {features}>'
    text = f"module attributes {{tosa.target_env = {target}}} {{{graph.text(graph.quantised((32,)))}}}"
    lowered = tosa_mx.lower(tosa_mx.parse(text))
    declared = lowered.annotations["tosa.target_env"]
    assert (declared.spec_version, declared.extensions) == ("1.0", ())
    assert tosa_mx.check(lowered).ok


@pytest.mark.parametrize("suffix", [".mlir", ".tosa"])
def test_the_command_follows_the_recorded_rule_unless_it_is_given_one(cli, tmp_path, suffix):
    graph, x = Graph(), np.full(32, 7.5, np.float32)
    (source := tmp_path / "m.mlir").write_text(
        graph.text(graph.add("cast", [graph.quantised((32,))], ((32,), "f32")))
    )
    recorded, out = tmp_path / "floor.mlir", tmp_path / f"out{suffix}"
    assert cli("convert", source, "--scale-rule", "floor", "-o", recorded).status == 0
    for given, expected in (([source], 8), ([recorded], 6), ([recorded, "--scale-rule", "ceil"], 8)):
        status, _, err = cli("convert", *given, "--lower", "-o", out)
        assert (status, err.count("flushes subnormal")) == (0, 1)
        assert tosa_mx.run(tosa_mx.load(out), [x])["out0"][0] == expected
    # The rule is now part of the arithmetic, so lowering again cannot change it.
    again = cli("convert", out, "--lower", "--scale-rule", "floor", "-o", tmp_path / "again.mlir")
    assert again.status == 2 and "has no cast to a block-scaled type" in again.err


def test_the_command_refuses_tensors_and_its_own_input(cli, tmp_path):
    assert (
        "--lower is for a model"
        in cli("convert", ROOT / "examples/weights.npz", "--lower", "-o", tmp_path / "w.npz").err
    )
    (source := tmp_path / "m.mlir").write_text(text := (ROOT / "examples/round_trip.mlir").read_text())
    assert (cli("convert", source, "--lower", "-o", source).status, source.read_text()) == (2, text)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["et_conv_fp8", "et_linear_fp4", "et_linear_fp8", "et_llama_fp4"])
def test_exports_match_pytorch_in_iree(name):
    folder = reference_data(f"models/{name}")
    with warnings.catch_warnings(action="error"):
        lowered = tosa_mx.lower(tosa_mx.load(folder / "model.tosa"), scale_rule="rceil")
    files = ["mask.npy" if port.type == "i1" else "x.npy" for port in lowered.inputs]
    (found,) = in_iree(lowered, [np.load(folder / file) for file in files])
    expected = np.load(folder / "eager.npy")
    assert np.linalg.norm(found.view(np.float32) - expected) < 1e-5 * np.linalg.norm(expected)
