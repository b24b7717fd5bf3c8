import shlex
import sys
import zipfile

import numpy as np
import pytest

from support.memory import traced_memory
from support.outside import ROOT, library
from support.tensor_cases import ELEMENTS, bits, load_all, packed, random_tensor, write_safetensors
from tosa_mx.numerics import SCALE_RULES
from tosa_mx.tensor_files import write_arm, write_npz

IN_GGUF = ["mx:f4E2M1FN", "f16", "bf16", "f32", "f64", "i8", "i16", "i32", "i64"]
MODEL = "func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {\n  return %x : tensor<2xf32>\n}\n"


def block(*values, dtype=np.float32):
    return np.array([*values, *[0] * (32 - len(values))], dtype)


@pytest.mark.parametrize(("kind", "names"), [("safetensors", ELEMENTS), ("gguf", IN_GGUF)])
def test_bits_come_back_the_same(cli, tmp_path, kind, names):
    library(kind)
    shapes = [(3, 64), (0, 32), (3, 5), ()]
    tensors = {
        f"{name} {index}": random_tensor(name, shape)
        for name in names
        for index, shape in enumerate(shapes[:2] if "mx:" in name else shapes)
    }
    write_npz(tmp_path / "in.npz", tensors)
    assert cli("convert", tmp_path / "in.npz", "-o", tmp_path / f"x.{kind}").status == 0
    outcome = cli("convert", tmp_path / f"x.{kind}", "-o", tmp_path / "out.npz")
    assert outcome == (0, f"{tmp_path / 'out.npz'}: copied {len(tensors)} tensors\n", "")
    found = load_all(tmp_path / "out.npz")
    assert {name: bits(found[name]) for name in found} == {name: bits(tensors[name]) for name in tensors}


@pytest.mark.parametrize("name", ELEMENTS)
def test_an_npy_keeps_its_type_and_opens_in_numpy(cli, tmp_path, name):
    tensor = random_tensor(name)
    write_npz(tmp_path / "in.npz", {"w": tensor})
    assert cli("convert", tmp_path / "in.npz", "-o", tmp_path / "w.npy").status == 0
    assert np.load(tmp_path / "w.npy").tobytes() == tensor.data.tobytes()
    assert cli("convert", tmp_path / "w.npy", "-o", tmp_path / "out.npz").status == 0
    assert (tmp_path / "out.npz").read_bytes() == (tmp_path / "in.npz").read_bytes()


def test_codes_of_no_known_type_are_copied_and_never_decoded(cli, save, tmp_path):
    library("safetensors")
    tensor = random_tensor("mx:f4E2M1FN")
    source = save(w=packed(tensor.data, 4), w_scale=tensor.scales)
    cli("convert", source, "-o", tmp_path / "x.safetensors")
    status, _, err = cli("convert", tmp_path / "x.safetensors", "-o", tmp_path / "out.npz", "--to", "f32")
    assert status == 2 and "could be codes or numbers; if they are codes, name their type with --from" in err
    assert cli("convert", tmp_path / "x.safetensors", "-o", tmp_path / "out.npz").status == 0
    assert all(
        np.array_equal(np.load(tmp_path / "out.npz")[key], np.load(source)[key]) for key in np.load(source)
    )
    assert cli("convert", tmp_path / "out.npz", "-o", tmp_path / "out.npz", "--from", "f4E2M1FN").status == 0
    assert bits(load_all(tmp_path / "out.npz")["w"]) == bits(tensor)


@pytest.mark.parametrize("name", ["mx:f4E2M1FN", "mx:f6E3M2FN", "mx:f8E4M3FN", "mx:mxint8", "f8E5M2"])
def test_from_reads_arms_files(cli, tmp_path, name):
    write_arm(tmp_path / "w.npy", random_tensor(name))
    cli("convert", tmp_path / "w.npy", "-o", tmp_path / "out.npz", "--from", name.removeprefix("mx:"))
    assert bits(load_all(tmp_path / "out.npz")["w"]) == bits(random_tensor(name))


@pytest.mark.parametrize(("rule", "scale", "value"), [("tosa", 128, 8), ("floor", 127, 6)])
def test_quantising_and_back(cli, save, tmp_path, rule, scale, value):
    cli("convert", save(w=block(7)), "-o", tmp_path / "q.npz", "--to", "f4E2M1FN", "--scale-rule", rule)
    assert np.load(tmp_path / "q.npz")["w_scale"].tolist() == [scale]
    cli("convert", tmp_path / "q.npz", "-o", tmp_path / "w.npy", "--to", "f16")
    assert np.load(tmp_path / "w.npy").tobytes() == block(value, dtype=np.float16).tobytes()


def test_float64_is_rounded_once(cli, save, tmp_path):
    source = save(w=block(6, 0.25 + 2**-40, dtype=np.float64))
    cli("convert", source, "-o", tmp_path / "q.npz", "--to", "f4E2M1FN")
    assert np.load(tmp_path / "q.npz")["w"][:2].tolist() == [7, 1]


def test_only_another_mx_type_is_requantised(cli, save, tmp_path):
    # 6 * 2^127 is beyond f32, and 1 * 2^0 does not have the scale that the rule would choose.
    source = save(w=[block(7, dtype="u1"), block(2, dtype="u1")], w_scale=np.uint8([[254], [127]]))
    for to, codes, scales in [("f4E2M1FN", [7, 2], [254, 127]), ("f8E4M3FN", [0x7C, 0x78], [248, 119])]:
        cli("convert", source, "-o", tmp_path / "q.npz", "--from", "f4E2M1FN", "--to", to)
        result = np.load(tmp_path / "q.npz")
        assert (result["w"][:, 0].tolist(), result["w_scale"][:, 0].tolist()) == (codes, scales)


def test_tensors_left_alone_are_reported_and_unchanged(cli, save, tmp_path):
    left = {
        "ids": np.arange(32),
        "bias": np.ones(48),
        "step": np.array(1.5),
        "n": block(1),
        "n_scale": np.ones(3),
    }
    status, out, err = cli("convert", save(w=block(1), **left), "-o", tmp_path / "q.npz", "--to", "mxi8")
    assert (status, err) == (0, "")
    assert out.splitlines() == [
        "left ids alone: it holds i64, not floats",
        "left bias alone: its last dimension, 48, is not a multiple of 32",
        "left step alone: it is a scalar",
        "left n alone: its scales would take the name of the tensor 'n_scale'",
        "left n_scale alone: its last dimension, 3, is not a multiple of 32",
        f"{tmp_path / 'q.npz'}: converted 1 of 6 tensors to block-scaled mxint8",
    ]
    assert all(np.load(tmp_path / "q.npz")[name].tobytes() == left[name].tobytes() for name in left)


def test_fp8_with_scales_of_another_scheme_is_not_decoded_without_them(cli, tmp_path):
    library("safetensors")
    tensors = {"w": ("F8_E4M3", [32], bytes(32)), "w_scale_inv": ("F32", [], bytes(4))}
    source = write_safetensors(tmp_path / "in.safetensors", **tensors)
    out = cli("convert", source, "-o", tmp_path / "out.npz", "--to", "bf16").out
    assert "left w alone: it has separate scales, 'w_scale_inv'" in out and "converted 0 of 2" in out


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_unsigned_integers_are_refused_with_a_flag_that_works(cli, save, tmp_path, dtype):
    command = ["convert", save(**{"w": block(1), "a b": block(3, dtype=dtype)}), "-o", tmp_path / "out.npz"]
    status, _, err = cli(*command, "--to", "f16")
    assert status == 2 and not (tmp_path / "out.npz").exists()
    assert cli(*command, "--to", "f16", *shlex.split(err.partition("numbers, pass ")[2])).status == 0
    assert np.load(tmp_path / "out.npz")["a b"].tobytes() == block(3, dtype=dtype).tobytes()


@pytest.mark.parametrize(
    ("to", "values", "message"),
    [
        ("f16", (1e5, np.inf), "1 finite value too large for f16"),
        ("bf16", (3.4e38,), "1 finite value too large for bf16"),
        ("f4E2M1FN", (-np.inf,), "31 finite values in a block"),
        ("f8E4M3FN", (np.nan,), "31 finite values in a block"),
    ],
)
def test_finite_values_are_lost_only_on_request(cli, save, tmp_path, to, values, message):
    command = ["convert", save(w=block(*values)), "-o", tmp_path / "out.npz", "--to", to]
    status, _, err = cli(*command)
    assert status == 2 and f"tensor 'w' has {message}" in err and "--allow-overflow" in err
    assert not (tmp_path / "out.npz").exists()
    status, _, err = cli(*command, "--allow-overflow")
    assert status == 0 and message in err


@pytest.mark.parametrize("to", ["f4E2M1FN", "f8E5M2", "mxint8"])
@pytest.mark.parametrize("rule", SCALE_RULES)
def test_a_block_that_no_scale_suits_is_refused_under_every_rule(cli, save, tmp_path, to, rule):
    def convert(*rows):
        source = save(w=np.float64(rows))
        return cli("convert", source, "-o", tmp_path / "out.npz", "--to", to, "--scale-rule", rule)

    mask = np.full(32, -np.inf)
    assert "has 31 finite values in a block" in convert(block(np.inf, 1)).err
    assert "has 31 finite values in a block" in convert(mask, block(np.nan, 1)).err
    assert "has 32 infinite values" in convert(mask, block(1)).err
    assert "has 1 finite value too large for any scale" in convert(block(1e300, 1, dtype="f8")).err
    assert not (tmp_path / "out.npz").exists()
    assert convert(np.full(32, np.nan), block(np.finfo("f4").min)).status == 0


@pytest.mark.parametrize("scale", [0, 127, 245, 254])
def test_requantising_is_exact_at_both_ends_of_the_scales(cli, save, tmp_path, scale):
    # The codes are those of 448 and -2^-9, the ends of f8E4M3FN, and of 6 and -0.5, the ends of f4E2M1FN.
    for source, codes, values in (
        ("f8E4M3FN", (0x7E, 0x81), (448, -(2**-9))),
        ("f4E2M1FN", (7, 9), (6, -0.5)),
    ):
        path = save(w=block(*codes, dtype="u1"), w_scale=np.uint8([scale]))
        assert cli("convert", path, "-o", tmp_path / "a.npz", "--from", source, "--to", "f8E5M2").status == 0
        assert cli("convert", tmp_path / "a.npz", "-o", tmp_path / "b.npy", "--to", "f64").status == 0
        assert np.load(tmp_path / "b.npy")[:2].tolist() == [each * 2.0 ** (scale - 127) for each in values]


def test_rewriting_an_archive_in_place_does_not_lose_its_other_files(cli, save, tmp_path):
    path = save(w=block(1))
    assert cli("convert", path, "-o", path).status == 0
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("notes.txt", "the only copy")
    status, _, err = cli("convert", path, "-o", path)
    assert status == 2 and "'notes.txt'" in err
    with np.load(path) as kept:
        assert kept["notes.txt"] == b"the only copy"
    assert cli("convert", path, "-o", tmp_path / "copy.npz").status == 0


def test_decoding_may_overflow_too(cli, save, tmp_path):
    source = save(w=block(7, dtype="u1"), w_scale=np.uint8([150]))
    command = ["convert", source, "-o", tmp_path / "w.npy", "--from", "f4E2M1FN", "--to", "f16"]
    assert cli(*command).status == 2
    assert cli(*command, "--allow-overflow").status == 0
    assert np.load(tmp_path / "w.npy")[:2].tolist() == [np.inf, 0]


@pytest.mark.parametrize(
    ("flags", "message"),
    [((), "'w', is left alone: its last dimension, 48,"), (("--keep", "*"), "no tensor is left")],
)
def test_quantising_nothing_is_an_error(cli, save, tmp_path, flags, message):
    source = save(b=np.ones(3), w=np.ones((2, 48)))
    status, _, err = cli("convert", source, "-o", tmp_path / "out.npz", "--to", "f4E2M1FN", *flags)
    assert status == 2 and message in err and not (tmp_path / "out.npz").exists()


def test_select_and_exclude(cli, save, tmp_path):
    source = save(**{name: block(1) for name in ("a.weight", "b.weight", "b.bias", "c[0]")})
    flags = ["--select", "*.weight", "--select", "c[0]", "--exclude", "a.*"]
    cli("convert", source, "-o", tmp_path / "out.npz", *flags)
    assert list(load_all(tmp_path / "out.npz")) == ["b.weight", "c[0]"]


def test_a_name_cannot_reach_the_terminal(cli, save, tmp_path):
    source = save(**{"\x1b[2J": np.arange(3)})
    assert "\x1b" not in cli("convert", source, "-o", tmp_path / "out.npz", "--to", "f32").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("in.npz -o out.npz --upgrade", "--upgrade is for a model"),
        ("in.npz -o out.npz --scale-rule tosa", "--scale-rule applies only when quantising"),
        ("in.npz -o out.npz --to f32 --scale-rule floor", "--scale-rule applies only when quantising"),
        ("in.npz -o out.npz --to i8", "--to takes one of"),
        ("in.npz -o out.npz --from f32", "--from takes one of"),
        ("in.npz -o out.npz --select z", "no tensor in in.npz matches 'z'; it has 'a', 'b'"),
        ("in.npz -o out.mlir", "must end in one of .npz"),
        ("in.npz -o out.npy", "can hold one tensor, not 2; pick one with --select"),
        ("in.npz -o absent/out.npz", "cannot write absent/out.npz"),
        ("absent.npz -o out.npz", "absent.npz: No such file"),
        ("model -o out.mlir --to f32", "--to must be one of f8E4M3FN"),
        ("model -o out.mlir --scale-rule tosa", "--scale-rule needs --to"),
        ("model -o out.npz", "an output named *.npz is for a file of tensors"),
    ],
)
def test_a_wrong_call(cli, save, tmp_path, monkeypatch, arguments, message):
    save(a=1, b=2)
    (tmp_path / "model").write_text(MODEL)
    monkeypatch.chdir(tmp_path)
    status, _, err = cli("convert", *arguments.split())
    assert status == 2 and message in err
    assert {path.name for path in tmp_path.iterdir()} == {"in.npz", "model"}


def test_inputs_are_told_apart_by_content(cli, save, tmp_path):
    tensors = save(w=block(1)).rename(tmp_path / "tensors.mlir")
    assert cli("convert", tensors, "-o", tmp_path / "out.npy").status == 0
    (tmp_path / "model").write_text("module  {\n" + MODEL + "}")  # `{` is where safetensors has one
    assert cli("convert", tmp_path / "model", "-o", tmp_path / "out.tosa").status == 0
    assert (tmp_path / "out.tosa").read_bytes()[4:8] == b"TOSA"
    assert cli("convert", tmp_path / "out.tosa", "-o", tmp_path / "out.mlir", "--upgrade").status == 0


@pytest.mark.parametrize("kind", ["npz", "safetensors", "gguf"])
def test_only_one_tensor_is_in_memory_at_a_time(cli, save, tmp_path, kind):
    library("numpy" if kind == "npz" else kind)
    weights = np.ones((1024, 1024), np.float32)
    source = save(**{f"w{index}": weights for index in range(8)})
    with traced_memory() as memory:
        assert cli("convert", source, "-o", tmp_path / f"q.{kind}", "--to", "f4E2M1FN").status == 0
        assert (
            cli("convert", tmp_path / f"q.{kind}", "-o", tmp_path / f"back.{kind}", "--to", "f32").status == 0
        )
    assert memory.peak < 3 * weights.nbytes


def test_a_terminal_shows_progress(cli, save, tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "1/2" in cli("convert", save(a=1, b=2), "-o", tmp_path / "out.npz").err


@pytest.mark.parametrize("suffix", [".npz", ".npy", ".safetensors", ".gguf"])
def test_files_of_the_first_release_open(suffix):
    library({".safetensors": "safetensors", ".gguf": "gguf"}.get(suffix, "numpy"))
    tensor = load_all(ROOT / "tests/stored/v1" / f"weights{suffix}")["weights"]
    assert str(tensor.type) == "tensor<1x32x!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>>"
    assert (tensor.data.tolist(), tensor.scales.tolist()) == ([[0x2, 0xF, 0x1] + [0] * 29], [[128]])
