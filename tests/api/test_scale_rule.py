"""A model records the scale rule that it was quantised or upgraded under, and `run` follows it."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import tosa_mx
from support.outside import arm

pytestmark = pytest.mark.filterwarnings("error")

MX = "!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:f4E2M1FN>"
LAYERS = """
func.func @main(%x: tensor<1x1x32xf32>) -> (tensor<1x1x1xf32>, tensor<1x1x1xf32>) {
  %w = tosa.const values(dense<1.0> : tensor<1x32x1xf32>) : () -> tensor<1x32x1xf32>
  %z = tosa.const values(dense<0.0> : tensor<1xf32>) : () -> tensor<1xf32>
  %a = tosa.matmul %x, %w, %z, %z : TYPES
  %b = tosa.matmul %x, %w, %z, %z : TYPES
  return %a, %b : tensor<1x1x1xf32>, tensor<1x1x1xf32>
}""".replace(
    "TYPES", "(tensor<1x1x32xf32>, tensor<1x32x1xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x1x1xf32>"
)
EXPORTED = """
func.func @main(%x: tensor<1x1x32xf32>) -> tensor<1x1x32xf32> {
  %d, %s = tosa.cast_to_block_scaled %x block_size<BLOCK_SIZE_32>
    : (tensor<1x1x32xf32>) -> (tensor<1x1x32xf4E2M1FN>, tensor<1x1x1xf8E8M0FNU>)
  %y = tosa.cast_from_block_scaled %d, %s block_size<BLOCK_SIZE_32>
    : (tensor<1x1x32xf4E2M1FN>, tensor<1x1x1xf8E8M0FNU>) -> tensor<1x1x32xf32>
  return %y : tensor<1x1x32xf32>
}"""
# Under floor the scale of this block is 1, and 7.5 saturates at 6. Under tosa it is 2, and 3.75 rounds to 4.
X = np.float32([[[7.5] + [0] * 31]])
FLOOR, TOSA = 6, 8


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("float.mlir").write_text(LAYERS)
    Path("exported.mlir").write_text(EXPORTED)
    np.save("x.npy", X)


@pytest.fixture
def command(cli):
    def call(*arguments):
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            return cli(*arguments)

    return call


def result(model, **options):
    model = tosa_mx.load(model) if isinstance(model, str) else model
    return tosa_mx.run(model, [X], **options)["out0"].flat[0]


def quantized(rule="floor", **options):
    return tosa_mx.quantize(tosa_mx.parse(LAYERS), "f4E2M1FN", scale_rule=rule, **options)


def round_trip(attributes="", location=""):
    return tosa_mx.parse(f"""module attributes {{{attributes}}} {{
      func.func @main(%x: tensor<1x1x32xf32>) -> tensor<1x1x32xf32> {{
        %m = tosa.cast %x : (tensor<1x1x32xf32>) -> tensor<1x1x32x{MX}> {location}
        %y = tosa.cast %m : (tensor<1x1x32x{MX}>) -> tensor<1x1x32xf32>
        return %y : tensor<1x1x32xf32> }} }}""")


@pytest.mark.parametrize("name", ["q.mlir", "q.tosa"])
def test_the_command_follows_the_rule_and_says_so(command, name):
    assert command("convert", "float.mlir", "--to", "f4E2M1FN", "--scale-rule", "floor", "-o", name).err == ""
    status, out, err = command("run", name, "x.npy", "-o", "y.npz")
    assert (status, np.load("y.npz")["out0"].item()) == (0, FLOOR)
    assert "(scale rule floor)" in out and "records the scale rule floor, so" in err
    status, out, err = command("run", name, "x.npy", "-o", "y.npz", "--scale-rule", "tosa")
    assert (status, np.load("y.npz")["out0"].item()) == (0, TOSA)
    assert "records the scale rule floor, which the given rule, tosa, overrides" in err
    assert command("run", name, "x.npy", "--scale-rule", "floor").err == ""


def test_python_follows_the_rule_and_warns_of_an_override():
    assert (result(quantized()), result(quantized(None))) == (FLOOR, TOSA)
    with pytest.warns(UserWarning, match="records the scale rule floor") as caught:
        assert result(quantized(), scale_rule="tosa") == TOSA
    assert caught[0].filename == __file__


def test_the_rule_survives_each_conversion(command):
    tosa_mx.save(quantized(), "0.mlir")
    names = ["0.mlir", "1.tosa", "2.tosa", "3.mlir", "4.tosa"]
    flags = [[], ["--legalize"], ["--upgrade"], []]
    for source, output, extra in zip(names, names[1:], flags, strict=False):
        assert command("convert", source, "-o", output, *extra) == (0, "", "")
        assert result(output) == FLOOR


@pytest.mark.parametrize("place", ['"fc"', '"m.py":3:4', '"fc"("m.py":3:4)', r'"{\22id\22: \22\C3\A9\22}"'])
def test_a_location_survives_beside_the_rule(place):
    tosa_mx.save(round_trip('tosa_mx.scale_rule = "floor"', f"loc({place})"), "m.tosa")
    tosa_mx.save(tosa_mx.load("m.tosa"), "m.mlir")
    assert f'loc(fused<"tosa_mx.scale_rule=floor">[{place}])' in Path("m.mlir").read_text()


def test_a_second_pass_takes_the_rule_of_the_first():
    tosa_mx.save(quantized(weights_only=True), "weights.tosa")
    assert result(tosa_mx.quantize(tosa_mx.load("weights.tosa"), "f4E2M1FN")) == FLOOR
    assert result(tosa_mx.quantize(tosa_mx.load("weights.tosa"), "f4E2M1FN", scale_rule="tosa")) == TOSA


def test_casts_under_two_rules_are_refused():
    half = quantized(keep="b")
    with pytest.raises(tosa_mx.Error, match=r"under the scale rule floor.* cannot follow tosa"):
        tosa_mx.quantize(half, "f4E2M1FN", scale_rule="tosa")
    assert result(tosa_mx.quantize(half, "f4E2M1FN", scale_rule="tosa", weights_only=True)) == FLOOR


def test_a_rule_for_weights_alone_leaves_casts_with_no_record_as_they_were():
    tosa_mx.save(quantized("tosa", keep="b"), "half.mlir")
    text = Path("half.mlir").read_text().replace("tosa_mx.scale_rule", "my.note")
    half = tosa_mx.parse(text)
    assert result(tosa_mx.quantize(half, "f4E2M1FN", scale_rule="floor", weights_only=True)) == TOSA


def test_convert_records_or_replaces_a_rule(command):
    assert command("convert", "exported.mlir", "--upgrade", "--scale-rule", "floor", "-o", "a.tosa").err == ""
    assert result("a.tosa") == FLOOR
    assert "overrides" in command("convert", "a.tosa", "--scale-rule", "tosa", "-o", "b.tosa").err
    assert result("b.tosa") == TOSA
    assert command("convert", "float.mlir", "--scale-rule", "floor", "-o", "c.tosa").status == 2


def test_an_export_gets_its_reminder_even_after_an_upgrade(command):
    assert "ExecuTorch" in command("convert", "exported.mlir", "--upgrade", "-o", "new.tosa").err
    for name in ("exported.mlir", "new.tosa"):
        assert "ExecuTorch" in command("run", name, "x.npy").err
        with pytest.warns(UserWarning, match="ExecuTorch") as caught:
            assert result(name) == TOSA
        assert caught[0].filename == __file__
        assert result(name, scale_rule="floor") == FLOOR


@pytest.mark.parametrize(
    ("record", "location", "status", "message"),
    [
        ('"newer"', "", 3, "'newer', which this release does not know"),
        ("3", "", 2, "must name a rule"),
        ('"ceil"', 'loc(fused<"tosa_mx.scale_rule=even">[unknown])', 2, r"several scale rules \(ceil, even"),
    ],
)
def test_a_record_that_cannot_be_followed_needs_a_given_rule(record, location, status, message):
    model = round_trip(f"tosa_mx.scale_rule = {record}", location)
    with pytest.raises(tosa_mx.Error, match=message) as caught:
        result(model)
    with warnings.catch_warnings(action="ignore"):
        assert (caught.value.status, result(model, scale_rule="floor")) == (status, FLOOR)


def write_description():
    names = {"ifm_name": ["x"], "ofm_name": ["out0", "out1"]}
    files = {"tosa_file": "q.tosa", "ifm_file": ["x.npy"], "ofm_file": ["a.npy", "b.npy"]}
    Path("desc.json").write_text(json.dumps(names | files))
    tosa_mx.save(quantized(), "q.tosa")


def test_a_test_folder_follows_the_rule(command):
    write_description()
    assert "records the scale rule floor" in command("run", "--test-desc", "desc.json").err
    assert np.load("a.npy").item() == FLOOR


def test_arms_model_runs_a_model_that_records_a_rule():
    write_description()
    assert arm("tosa_reference_model", "--test_desc", "desc.json").returncode == 0
    assert np.load("a.npy").item() == TOSA  # it has only the specification's rule


def test_the_rule_survives_arms_tools():
    tosa_mx.save(round_trip('tosa_mx.scale_rule = "floor"'), "q.mlir")
    target = "specification_version=1.1.draft profiles=pro_fp extensions=mx_common,mx_fp4e2m1"
    strict = [f"--tosa-attach-target={target}", "--tosa-validate=strict-op-spec-alignment"]
    for tool, output, *arguments in [
        ("tosa-opt", "checked.mlir", "q.mlir", *strict),
        ("tosa-translate", "1.tosa", "--serialize", "q.mlir"),
        ("tosa-translate", "2.mlir", "--deserialize", "1.tosa", "--mlir-print-debuginfo"),
        ("tosa-translate", "3.tosa", "--serialize", "2.mlir"),
    ]:
        done = arm(tool, *arguments, "-o", output)
        assert done.returncode == 0, done.stderr
        assert next(iter(tosa_mx.run(tosa_mx.load(output), [X]).values())).flat[0] == FLOOR


@pytest.mark.parametrize("weights_only", [[], ["--weights-only"]])
@pytest.mark.parametrize(("record", "status"), [('"future"', 3), ('["ceil", "floor"]', 2)])
def test_quantising_says_how_to_replace_a_record_that_it_cannot_follow(command, record, status, weights_only):
    command("convert", "float.mlir", "--to", "f4E2M1FN", "--keep", "b", "-o", "half.mlir")
    text = Path("half.mlir").read_text().replace("tosa_mx.scale_rule=tosa", "")
    Path("half.mlir").write_text(text.replace('scale_rule = "tosa"', f"scale_rule = {record}"))
    quantize = ("--to", "f4E2M1FN", "--scale-rule", "floor", *weights_only, "-o", "q.mlir")

    refused = command("convert", "half.mlir", *quantize)
    assert refused.status == status and not Path("q.mlir").exists()
    assert "choose one with" not in refused.err
    assert "`tosa-mx convert --scale-rule RULE`, without --to" in refused.err

    assert command("convert", "half.mlir", "--scale-rule", "floor", "-o", "recorded.mlir").status == 0
    assert command("convert", "recorded.mlir", *quantize).status == 0
    assert result("q.mlir") == FLOOR


def test_quantising_only_weights_leaves_casts_with_no_record_under_tosa(command):
    command("convert", "float.mlir", "--to", "f4E2M1FN", "--keep", "b", "-o", "half.mlir")
    text = Path("half.mlir").read_text().replace("tosa_mx.scale_rule", "other.note")
    model = tosa_mx.quantize(tosa_mx.parse(text), "f4E2M1FN", weights_only=True, scale_rule="floor")
    assert result(model) == TOSA
