"""Arm's reference model must take the files that we write, and write the same bytes itself."""

import json

import numpy as np
import pytest

from support.outside import arm, arm_folder, library
from support.tensor_cases import bits, packed, random_tensor, type_of
from tosa_mx.formats import F8E8M0FNU, MX
from tosa_mx.numerics.tensor import Tensor
from tosa_mx.support.errors import UsageError
from tosa_mx.tensor_files import read_arm, write_arm

PLAIN = ["i1", "i4", "i8", "i16", "i32", "i48", "i64", "f16", "bf16", "f32", "f8E4M3FN", "f8E5M2"]
VALUES = [format.name for format in MX]


def finite(name, shape):
    """Arm's model does not keep the bits of a NaN."""
    tensor = random_tensor(name, shape)
    if getattr(tensor.format, "nan_code", None):
        tensor.data.view(f"u{tensor.data.itemsize}")[...] &= ~np.array(
            1 << tensor.format.bits - 2, f"u{tensor.data.itemsize}"
        )
    if tensor.scales is not None:
        tensor.scales[...] = 100 + tensor.scales % 50
    return tensor


def run_model(folder, inputs, body, result_types):
    arguments = ", ".join(f"%in{index}: {tensor.type}" for index, tensor in enumerate(inputs))
    results, types = (
        ", ".join(f"%out{n}" for n in range(len(result_types))),
        ", ".join(map(str, result_types)),
    )
    text = f"func.func @main({arguments}) -> ({types}) {{\n{body}\nreturn {results} : {types}\n}}"
    (folder / "m.mlir").write_text(text)
    for index, tensor in enumerate(inputs):
        write_arm(folder / f"in{index}.npy", tensor)
    description = {
        "tosa_file": "m.tosa",
        "ifm_name": [f"TosaInput_{index}" for index in range(len(inputs))],
        "ifm_file": [f"in{index}.npy" for index in range(len(inputs))],
        "ofm_name": [f"TosaOutput_{index}" for index in range(len(result_types))],
        "ofm_file": [f"out{index}.npy" for index in range(len(result_types))],
    }
    (folder / "desc.json").write_text(json.dumps(description))
    arm("tosa-translate", "--serialize", "m.mlir", "-o", "m.tosa", cwd=folder, check=True)
    arm("tosa_reference_model", "--test_desc", folder / "desc.json", check=True)
    return [read_arm(folder / f"out{index}.npy", type_, "y") for index, type_ in enumerate(result_types)]


def test_every_type_passes_through_the_model_unchanged(tmp_path):
    tensors = [finite(name, shape) for name in PLAIN for shape in [(), (7,), (2, 3, 5)]]
    tensors += [finite(f"mx:{name}", shape) for name in VALUES for shape in [(32,), (2, 3, 96)]]
    body = "\n".join(
        f'%out{index} = "tosa.identity"(%in{index}) : ({tensor.type}) -> {tensor.type}'
        for index, tensor in enumerate(tensors)
    )
    results = run_model(tmp_path, tensors, body, [tensor.type for tensor in tensors])
    assert list(map(bits, results)) == list(map(bits, tensors))
    for ours in tmp_path.glob("in*.npy"):
        assert ours.read_bytes() == ours.with_name("out" + ours.name[2:]).read_bytes(), ours.name


@pytest.mark.parametrize("name", VALUES)
def test_the_model_decodes_plain_mx_values_as_we_mean_them(tmp_path, name):
    values, scales = finite(name, (2, 64)), Tensor(F8E8M0FNU, np.full((2, 2), 128, np.uint8))
    result = type_of((2, 64), "f32")
    body = (
        '%out0 = "tosa.cast_from_block_scaled"(%in0, %in1) {block_size = #tosa.block_size<BLOCK_SIZE_32>} : '
        f"({values.type}, {scales.type}) -> {result}"
    )
    if name == "mxint8":
        expected = values.data.view(np.int8) / 64
    else:
        expected = values.data.view(getattr(library("ml_dtypes"), values.format.ml_dtype)).astype(np.float32)
    assert np.array_equal(run_model(tmp_path, [values, scales], body, [result])[0].data, 2 * expected)


@pytest.mark.parametrize("name", ["f4E2M1FN", "f6E2M3FN"])
@pytest.mark.parametrize("shape", [(), (1,), (2,), (3,), (2, 5), (3, 7)])
def test_rows_that_are_not_whole_blocks_are_padded(tmp_path, name, shape):
    """Arm's tools refuse these, so there is only the stream of bits to compare with."""
    tensor = random_tensor(name, shape)
    write_arm(tmp_path / "x.npy", tensor)
    assert (
        np.load(tmp_path / "x.npy").tobytes()
        == packed(np.atleast_1d(tensor.data), tensor.format.bits).tobytes()
    )
    assert bits(read_arm(tmp_path / "x.npy", tensor.type, "x")) == bits(tensor)


@pytest.mark.parametrize("name", ["f4E2M1FN", "f6E3M2FN", "mx:f4E2M1FN", "index"])
def test_dynamic_dimensions(tmp_path, name):
    tensor = random_tensor(name)
    write_arm(tmp_path / "x.npy", tensor)
    assert bits(read_arm(tmp_path / "x.npy", type_of((None, None), name), "x")) == bits(tensor)


def test_missing_scales_name_their_file(tmp_path):
    write_arm(tmp_path / "x.npy", random_tensor("f4E2M1FN"))
    with pytest.raises(UsageError, match=r"cannot read .*x_scale\.npy"):
        read_arm(tmp_path / "x.npy", type_of((3, 64), "mx:f4E2M1FN"), "x")


def test_arms_own_examples_run(cli, tmp_path):
    """All but the LSTM, whose loop uses outer values; Arm's model refuses that too."""
    descriptions = list((arm_folder() / "assets/reference_model/examples").glob("*/*/desc.json"))
    assert len(descriptions) == 6
    for path in descriptions:
        outcome = cli("run", "--test-desc", path, "--output-dir", tmp_path)
        if "lstm" in str(path):
            assert outcome.status == 1 and "region-capture" in outcome.err
            continue
        (output,) = json.loads(path.read_text())["ofm_file"]
        theirs = np.load(path.parents[1] / f"{path.parent.name.removeprefix('flatbuffer-')}_result.npy")
        np.testing.assert_allclose(np.load(tmp_path / output), theirs, atol=1e-5)


def test_a_folder_of_links_runs_and_what_they_point_to_stays(cli, tmp_path):
    store, folder = tmp_path / "store", tmp_path / "links"
    store.mkdir(), folder.mkdir()
    (store / "m.mlir").write_text("""!t = tensor<2xf32>
      tosa.variable @sum : !t
      func.func @main(%x: !t) -> !t {
        %old = tosa.variable_read @sum : !t
        %new = tosa.add %old, %x : (!t, !t) -> !t
        tosa.variable_write @sum, %new : !t
        return %new : !t
      }""")
    names = {"ifm_name": ["x"], "ofm_name": ["out0"], "variable_name": ["sum"]}
    files = {"ifm_file": ["../store/x.npy"], "ofm_file": ["y.npy"], "variable_file": ["sum.npy"]}
    (store / "desc.json").write_text(json.dumps({"tosa_file": "m.mlir"} | names | files))
    np.save(store / "x.npy", np.float32([1, 2]))
    np.save(store / "sum.npy", np.float32([10, 20]))
    for path in store.iterdir():
        path.chmod(0o444)
        (folder / path.name).symlink_to(path)
    before = {path: path.read_bytes() for path in store.iterdir()}
    for total in ([11, 22], [12, 24]):
        assert cli("run", "--test-desc", folder / "desc.json", "--load-variables").status == 0
        assert np.load(folder / "y.npy").tolist() == np.load(folder / "sum.npy").tolist() == total
    assert {path: path.read_bytes() for path in store.iterdir()} == before
