"""What has been released stays. Add to these lists; never take from them."""

import inspect
import json
import re

import pytest

import tosa_mx
from support.outside import ROOT
from tosa_mx.checker.codes import Code as CheckerCode
from tosa_mx.cli.main import COMMANDS, command_parser
from tosa_mx.designs import PRESETS as DESIGN_PRESETS
from tosa_mx.designs import accumulator, converter
from tosa_mx.numerics.scale_rules import SCALE_RULES
from tosa_mx.support.errors import Status
from tosa_mx.text.problems import TextCode

SIGNATURES = {
    "BlockScaled": "values, scales, value_type",
    "Design": "source='tosa', /, **choices",
    "Error": None,
    "ParseError": None,
    "RoundingWarning": None,
    "Target": "*, spec_version=None, level=None, profiles=None, extensions=None",
    "check": "model, target=None",
    "compare": (
        "model, other=None, inputs=None, *, device=None, device_timeout=None, "
        "min_sqnr=None, require='accurate', allow=(), rank=False, "
        "extract=None, plot=None, target=None, entry=None, legalize=False, scale_rule=None, "
        "design=None, allow_overflow=False, random=False, seed=None, save_inputs=None, "
        "max_iterations=20000, max_tensor_bytes=4294967296"
    ),
    "from_block_scaled": "mx, to='f32'",
    "legalize": "model, *, allow_overflow=False, verbose=False",
    "lower": "model, *, scale_rule=None",
    "load": "path",
    "memref.empty_descriptor": "element_type, rank=None",
    "memref.to_descriptor": "array, *, ranked=True",
    "memref.to_numpy": "descriptor, element_type=None",
    "nvvm.convert_f32x2_to_f4x2": "a, b, relu=False",
    "nvvm.convert_f32x2_to_f6x2": "a, b, to, relu=False",
    "nvvm.convert_f32x2_to_f8x2": "a, b, to, relu=False",
    "packing.load": "data, bits, index",
    "packing.pack": "codes, bits, container_bits=8",
    "packing.packed_size": "count, bits, container_bits=8",
    "packing.store": "data, bits, index, code",
    "packing.unpack": "data, bits, count",
    "parse": "text, path='<string>'",
    "quantize": (
        "model, value_type, *, weights_only=False, keep=(), scale_rule=None, allow_overflow=False, "
        "verbose=False"
    ),
    "save": "model, path, generic=False",
    "run": (
        "model, inputs=None, *, target=None, entry=None, legalize=False, scale_rule=None, "
        "design=None, allow_overflow=False, random=False, seed=None, save_inputs=None, output=None, "
        "keep_intermediates=False, max_iterations=20000, max_tensor_bytes=4294967296"
    ),
    "spirv.Requirements": "capabilities, extensions, emulated",
    "spirv.requirements": "model",
    "to_block_scaled": "x, value_type, scale_rule='tosa'",
    "verify": (
        "function, conversion, design='tosa', *, seed=0, require='exact', "
        "length=None, addend=False, batch=False, reference=None"
    ),
}

TARGET = "--spec-version --profiles --extensions --level"
FLAGS = {
    "check": f"{TARGET} --verify-diagnostics --format --split-input-file --explain --spirv --legalize",
    "run": (
        f"{TARGET} -o --entry --scale-rule --keep-intermediates --max-iterations "
        "--random --seed --save-inputs --allow-overflow --design "
        "--max-tensor-bytes --test-desc --output-dir --load-variables --legalize"
    ),
    "generate": (
        f"{TARGET} -o --list --layout --seed --select --exclude --shard --design --scale-rule --inputs "
        "--length --addend --batch"
    ),
    "verify": "--against --require --format --select --exclude --save-design",
    "compare": (
        f"{TARGET} --inputs --random --seed --save-inputs --min-sqnr --extract --plot --format --entry "
        "--device --device-timeout --design --require --allow --allow-overflow --rank "
        "--legalize --scale-rule --max-iterations --max-tensor-bytes"
    ),
    "c-model": "-o --design",
    "convert": (
        "-o --upgrade --to --scale-rule --from --select --exclude --max-tensor-bytes --weights-only --keep "
        "--lower --shape --generic --legalize --axis --allow-overflow --drop-scales --drop-axis --drop-config"
    ),
    "inspect": "--block --compare --plot --to --scale-rule --from --max-tensor-bytes",
}

CHECKER_CODES = """
undefined-value redefined-value use-type region-capture terminator return-type duplicate-symbol
function-signature undefined-function call-type recursive-call unknown-operator operand-count result-count
region-count missing-attribute attribute-kind value-kind element-type element-mismatch type-combination
zero-dimension rank length dimension-mismatch result-shape invalid-target missing-extension missing-profile
spec-version level not-constant block-shape block-split block-axis block-size scale-shape axis broadcast
zero-point kernel stride dilation padding window-fit bias-length fft-size clamp-bounds mul-shift table-size
reshape-size inferred-dimension slice-bounds tile-multiples permutation row-count scatter-indices
resize-size resize-scale resize-offset resize-border resize-mode unsigned rescale-mode constant-type
region-type condition variable-declaration variable-type shape-value shape-assertion other-dialect
unsupported-operator external-function data-unavailable deprecated beyond-specification unknown-attribute
value-range
"""
READER_CODES = "syntax bad-type bad-literal bad-alias old-syntax ambiguous-literal other-dialect limit"
OTHER_CODES = """
unreadable not-a-model malformed-flatbuffer flatbuffer-version cannot-convert omitted not-upgraded
cannot-legalize cannot-lower not-lowered
require run-time-shape expectation doubtful-cast
"""

# The keys of a design file, with their words. Roundings and narrowings are listed once, below.
DESIGN_KEYS = """
scale_rule=tosa,tosa-legacy,floor,ceil,rceil,even scale_rule_bracket on_threshold=rule,stays,steps
threshold_type=exact,input ratio_type=exact,f32,input ratio_underflow=lowest,zero-block
log2_type=exact,f32,input log2_of=maximum,ratio,both scale_offset lowest_scale highest_scale
below_lowest=clamped,wraps,nan,zero above_highest=clamped,wraps,nan
clamped_elements=stored,unclamped,unclamped-below,zeroed zero_block_scale=lowest nan_scale infinity_scale=rule
special_elements=converted,zero,nan-zero,nan-signed-zero beside_specials=converted,zero
maximum=magnitude,signed,signed-then-magnitude,first-by-exponent,last-by-exponent maximum_through
maximum_without specials_found=apart,by-maximum,nan-never,nan-if-all,nan-in-lane-0,infinity-never,never
bias_error bias_error_wraps scale_meanings scale_type=exact,result
scale_applied=multiplied,wraps,wraps-zeros-too,carries,carries-zeros-too
scale_from=own,previous,previous-or-own,previous-or-zero,row-so-far,tensor-so-far,row,first-of-row,first-row,transposed
subnormal_inputs=kept,flushed,flushed-to-positive,leading-one nan=nan,zero,infinity,largest,number
infinity=infinity,zero,largest,number,nan inputs_through results_through rounding sticky_bits=all tie_window
tie_window_bracket half_added_in=exact,f32,input subnormal_results=kept,flushed,flushed-before-rounding
negative_zero=kept,lost,lost-on-underflow,lost-on-zero,set-on-zero
overflow=tosa,saturates,saturates-infinity-too,unsaturated,early largest_element=format finite_products
integer_range=full,symmetric mxint8=twos-complement,sign-magnitude signedness=declared,inverted
true_is=one,all-ones truth=nonzero,low-bit,positive relu=applied,ignored
lane_order=in-order,pairs-swapped,reversed,interleaved,deinterleaved
"""
ACCUMULATOR_KEYS = """
sum=exact,sequence,blocks,aligned bits cut
align_to=exponents,leading-bit,normalised-exponents,exponents-of-zeros-too,scales lowest_alignment presum
group join=fused,apart,rounded,fused-uncut,stepwise,pairwise,halves group_rounding scaling=products,group-sums
type=result,f32,bf16,f16,f64,exact rounding result_rounding operands=exact,rounded,f32,tf32,bf16,f16
overflow=ieee,infinity,largest,saturates,wraps zero=of-underflow,positive,positive-total,ieee,of-products
subnormal_elements=kept,flushed,flushed-in-a,flushed-in-b subnormal_products=kept,flushed
subnormal_sums=kept,result-flushed,flushed flush=after-rounding,before-rounding
scale_sum=exact,wraps,clamps,f32 lowest_scale_sum highest_scale_sum scale_offset
lowest_scale=2^-127,zero,2^-126 nan_scale=nan,number,zero,one,largest,infinity
nan_element=nan,number,zero,largest,infinity infinite_element=infinity,number,zero,largest,nan
nan_product=nan,zero nan_result=nan,zero,infinity lanes_left_out
order=in-order,reversed total_bits=same total_reach=unlimited sum_through=exact addend=first,last
terms=products length=row interleave apply_scales=no,both,a-then-b,b-then-a operand_rounding
subnormal_operands=kept,flushed
"""
ROUNDINGS = """
ties-even ties-away ties-toward-zero ties-upward ties-downward ties-to-odd toward-zero away-from-zero upward
downward to-odd
"""
NARROWINGS = "exact bf16 f16 f32 bf16-truncated f16-truncated bf16-significand f16-significand"
PRESETS = """
tosa ocp torchao-floor torchao-ceil torchao-even torchao-rceil gfloat gguf mlx microxcaling
hopper hopper-wgmma ada blackwell cdna3
"""


def public_names():
    for name in tosa_mx.__all__:
        value = getattr(tosa_mx, name)
        if inspect.ismodule(value):
            yield from ((f"{name}.{inner}", getattr(value, inner)) for inner in value.__all__)
        else:
            yield name, value


def parameters(value):
    if isinstance(value, type) and issubclass(value, Exception):
        return None
    signature = inspect.signature(value)
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return str(inspect.Signature(plain))[1:-1]


def test_python_names_and_parameters():
    assert {name: parameters(value) for name, value in public_names()} == SIGNATURES


def test_attributes_of_results():
    model = tosa_mx.load(ROOT / "examples/round_trip.mlir")
    report = tosa_mx.check(model, tosa_mx.Target(extensions=[]))
    for value, names in [
        (model, "inputs outputs"),
        (model.inputs[0], "name shape type"),
        (tosa_mx.compare(model, model, random=True), "status passed first_failure values"),
        (tosa_mx.to_block_scaled([1.0] * 32, "mxint8"), "values scales value_type shape"),
        (report, "ok diagnostics minimal_target needed_by"),
        (report.diagnostics[0], "severity code message path line column notes remedy"),
        (report.minimal_target, "spec_version level profiles extensions"),
        (tosa_mx.verify(lambda x: x.astype("int8"), "i1-to-i8"), "passed design as_dict"),
        (tosa_mx.Design(), "to_block_scaled from_block_scaled cast accumulator save as_dict"),
        (tosa_mx.ParseError("why"), "status diagnostics"),
    ]:
        assert set(names.split()) <= set(dir(value))
    assert issubclass(tosa_mx.ParseError, tosa_mx.Error)


@pytest.mark.parametrize("command", COMMANDS)
def test_flags(command):
    found = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", command_parser(command).format_usage()))
    assert found == {"-h", *FLAGS[command].split()}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_never_gives_none_as_a_default(command):
    assert "None" not in command_parser(command).format_help()


def test_commands_rules_and_statuses():
    assert list(COMMANDS) == list(FLAGS)
    assert list(SCALE_RULES) == ["tosa", "tosa-legacy", "floor", "ceil", "rceil", "even"]
    assert [Status.OK, Status.INVALID, Status.USAGE, Status.UNSUPPORTED] == [0, 1, 2, 3]


def test_diagnostic_codes():
    assert set(CheckerCode) == set(CHECKER_CODES.split())
    assert set(TextCode) == set(READER_CODES.split())
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tosa_mx").rglob("*.py"))
    assert [code for code in OTHER_CODES.split() if f'"{code}"' not in source] == []


@pytest.mark.parametrize(
    ("choices", "listed"),
    [(converter.KEYS, DESIGN_KEYS), (accumulator.KEYS, ACCUMULATOR_KEYS)],
    ids=["casts", "accumulator"],
)
def test_keys_and_words_of_designs(choices, listed):
    words = {key: text.split(",") for key, _, text in (item.partition("=") for item in listed.split())}
    assert set(choices) == set(words)
    for key, choice in choices.items():
        shared = (
            ROUNDINGS
            if key.endswith(("rounding", "cut"))
            else NARROWINGS
            if key.endswith("s_through") or key == "maximum_through"
            else ""
        )
        assert {*words[key], *shared.split()} <= {"", *choice.words}, key


def test_presets_and_methods_of_designs():
    assert list(DESIGN_PRESETS) == PRESETS.split()
    methods = {
        "to_block_scaled": "x, value_type",
        "from_block_scaled": "mx, to='f32'",
        "cast": "x, to",
        "matmul_t": "a, b, c=None, to='f32'",
        "save": "path, remarks=()",
    }
    assert {name: parameters(getattr(tosa_mx.Design(), name)) for name in methods} == methods


def test_json_keys_of_verify():
    def encode(x):
        return tosa_mx.to_block_scaled(x, "f4E2M1FN", "floor")

    report = tosa_mx.verify(encode, "f8E5M2-to-mxf4E2M1FN").as_dict()
    case, (coverage,) = (
        next(each for each in report["cases"] if not each["exact"]),
        report["coverage"].values(),
    )
    line = case["first_failure"]["lines"][1]
    for record, keys in [
        (
            report,
            "passed require version specification_commit seed design reference "
            "design_notes suite_digest suite_cases coverage cases",
        ),
        (case, "name exact conforms diagnosis faults findings aspects symptoms reason first_failure"),
        (case["aspects"][0], "name settled results unexplained first_unexplained bracket"),
        (case["first_failure"], "number index lines"),
        (line, "label input expected actual exact conforms"),
        (line["actual"], "hex value"),
        (coverage, "cases elements left_open scale_bytes codes lanes ties tie_lanes special_values"),
        (coverage["scale_bytes"], "covered not_covered impossible"),
        (coverage["ties"], "covered not_covered count"),
    ]:
        assert set(record) == set(keys.split())


def test_json_keys_of_a_manifest(cli, tmp_path):
    names = "f32-to-mxint8-zeros", "refuse-i8-to-mxint8", "dot-mxint8-mxint8-to-f32-gaussian-1"
    cli("generate", "-o", tmp_path, "--design=ocp", *(f"--select={name}" for name in names))
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert [" ".join(record) for record in (manifest, *manifest["cases"])] == [
        "format_version specification_commit seed layout design cases",
        "name purpose refuse conversion shape constant digest",
        "name purpose refuse",
        "name purpose refuse dot_product shape length test_set digest",
    ]


def test_files_and_names_of_the_c_model(cli, tmp_path):
    cli("c-model", "-o", tmp_path)
    texts = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert set(texts) == {"tosa_mx.h", "tosa_mx.c", "tosa_mx_pkg.sv", "tosa_mx_tables.h", "block_casts.h"}
    enums = """F32 BF16 F16 F8E4M3FN F8E5M2 MXF8E4M3FN MXF8E5M2 MXF6E3M2FN MXF6E2M3FN MXF4E2M1FN MXINT8
    RULE_TOSA RULE_TOSA_LEGACY RULE_FLOOR RULE_CEIL RULE_RCEIL RULE_EVEN"""
    in_c = f"{enums} BLOCK_SIZE OK BAD_ARGUMENT BAD_ROUNDING_MODE encode decode encode_word decode_word"
    assert set(re.findall(r"(?i)\btosa_mx_(\w+)", texts["tosa_mx.h"])) == {"H", *in_c.split()}
    in_sv = f"{enums} mx_encode mx_decode plain_type_e mx_type_e scale_rule_e plain_word_t mx_word_t"
    assert set(in_sv.split()) <= set(re.findall(r"\w+", texts["tosa_mx_pkg.sv"]))


def test_files_and_names_that_a_design_adds_to_the_c_model(cli, tmp_path):
    cli("c-model", "-o", tmp_path, "--design", "hopper")
    in_c = "DESIGN_RULE OPEN_SUM NO_MEMORY dot"
    assert set(in_c.split()) <= set(
        re.findall(r"(?i)\btosa_mx_(\w+)", (tmp_path / "tosa_mx_dot.h").read_text())
    )
    assert {"mx_dot", "mx_dot_add"} <= set(re.findall(r"\w+", (tmp_path / "tosa_mx_dot_pkg.sv").read_text()))
