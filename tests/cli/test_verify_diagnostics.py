"""`check --verify-diagnostics` gives mlir-opt's verdict on every form of expectation."""

import json
import subprocess

import pytest

from support.outside import program

TYPES = "(tensor<2xf32>, tensor<3xf32>) -> tensor<2xf32>"
MODEL = """func.func @f(%a: tensor<2xf32>, %b: tensor<3xf32>) -> tensor<2xf32> {{
{}
  %0 = tosa.add %a, %b : {types} {}
{}
  return %0 : tensor<2xf32>
}}
"""
VALID = MODEL.replace("{types}", TYPES).replace("<3x", "<2x")


def lit(before="", beside="", after="", model=MODEL):
    return model.format(before, beside, after, types=TYPES)


OTHER = "// expected-remark@unknown {{x"  # not an expectation

# Each text, with whether it passes, and whether it does so under only-expected.
CASES = {
    "beside": (lit(beside="// expected-error {{tosa.add}}"), True, True),
    "no space": (lit(beside="//expected-error{{tosa.add}}"), True, True),
    "plus": (lit("// expected-error@+1 {{tosa.add}}"), True, True),
    "spaced plus": (lit("// expected-error  @+2  {{tosa.add}}\n"), True, True),
    "plus zero": (lit(beside="// expected-error@+0 {{tosa.add}}"), True, True),
    "minus": (lit(after="// expected-error@-1 {{tosa.add}}"), True, True),
    "below": (lit("// expected-error@below {{tosa.add}}"), True, True),
    "above": (lit(after="// expected-error @above {{tosa.add}}"), True, True),
    "below a blank": (lit("// expected-error@below {{tosa.add}}\n"), False, False),
    "below a comment": (lit(f"// expected-error@below {{{{tosa.add}}}}\n{OTHER}"), False, False),
    "above a blank": (lit(after="\n// expected-error@above {{tosa.add}}"), False, False),
    "wrong line": (lit("// expected-error@+2 {{tosa.add}}"), False, False),
    "before the file": (lit("// expected-error@-9 {{tosa.add}}"), False, False),
    "dangling": (lit(model=VALID) + "// expected-error@below {{tosa.add}}", False, False),
    "wrong text": (lit(beside="// expected-error {{tosa.sub}}"), False, False),
    "wrong case": (lit(beside="// expected-error {{TOSA.add}}"), False, False),
    "wrong kind": (lit(beside="// expected-warning {{tosa.add}}"), False, False),
    "remark": (lit(beside="// expected-remark {{tosa.add}}"), False, False),
    "unknown": (lit("// expected-error@unknown {{tosa.add}}"), False, False),
    "any text": (lit(beside="// expected-error {{}}"), True, True),
    "trailing blanks": (lit(beside="// expected-error {{tosa.add}} \t"), True, True),
    "trailing words": (lit(beside="// expected-error {{tosa.add}} and so on"), False, True),
    "tab": (lit(beside="// expected-error\t{{tosa.add}}"), False, True),
    "no sign": (lit("// expected-error@1 {{tosa.add}}"), False, True),
    "twice": (lit("// expected-error@+1 {{add}}", "// expected-error {{tosa}}"), False, False),
    "none": (lit(), False, True),
    "valid": (lit(model=VALID), True, True),
    "not produced": (lit(beside="// expected-error {{tosa.add}}", model=VALID), False, False),
    "dot is literal": (lit(beside="// expected-error {{tosa.a.d}}"), False, False),
    "pattern": (lit(beside="// expected-error-re {{tosa.{{add|sub}}}}"), True, True),
    "two patterns": (lit("// expected-error-re@+1 {{t{{.*}}a.a{{d+}}}}"), True, True),
    "posix class": (lit("// expected-error-re @below {{tosa{{[[:punct:]][[:lower:]]+}}d}}"), True, True),
    "wrong class": (lit(beside="// expected-error-re {{tosa.{{[[:digit:]]}}}}"), False, False),
    "literal part": (lit(beside="// expected-error-re {{tosa.a.d{{.*}}}}"), False, False),
    "alternatives stay inside": (lit(beside="// expected-error-re {{{{add|sub}}nothing}}"), False, False),
    "open pattern": (lit(beside="// expected-error-re {{tosa{{.*}}"), False, False),
    "bad pattern": (lit(beside="// expected-error-re {{tosa{{(}}}}"), False, False),
    "pattern without -re": (lit(beside="// expected-error {{tosa{{.*}}}}"), False, False),
    "crlf": (lit("// expected-error@+1 {{tosa.add}}").replace("\n", "\r\n"), True, True),
    "parse error": ("// expected-error@+1 {{}}\nfunc.func @f(%a: tensor<2xq9>) {\n return\n}", True, True),
}
LEVELS = ["--verify-diagnostics", "--verify-diagnostics=only-expected"]


@pytest.fixture
def verify(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(text, *flags, level=LEVELS[0], encoding="utf-8"):
        (tmp_path / "t.mlir").write_bytes(text.encode(encoding))
        return cli("check", level, "t.mlir", *flags)

    return call


@pytest.mark.parametrize("name", CASES)
def test_each_form(verify, name):
    text, *passes = CASES[name]
    passing = 3 if name in ("trailing words", "tab", "no sign") else 0  # MLIR ignores a malformed comment
    statuses = [verify(text, level=level).status for level in LEVELS]
    assert statuses == [passing if each else 1 for each in passes]


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_mlir_opt_gives_those_verdicts(name):
    text, *passes = CASES[name]
    runs = [
        subprocess.run([program("mlir-opt-22"), each], input=text.encode(), capture_output=True)
        for each in LEVELS
    ]
    assert [run.returncode == 0 for run in runs] == passes


@pytest.mark.parametrize("text", ["broadcast", "[broadcast]"])
def test_the_text_may_be_our_code(verify, text):
    outcome = verify(lit(beside="// expected-error {{" + text + "}}"), level="--verify-diagnostics=all")
    assert outcome == (0, "t.mlir: as expected\n", "")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_each_part_of_a_split_file_has_its_own_expectations(verify, encoding):
    parts = [CASES[name][0] for name in ("below", "parse error", "above", "wrong line", "valid")]
    outcome = verify("\n// -----\n".join(parts), "--split-input-file", encoding=encoding)
    verdicts = [line.partition(": ")[2] for line in outcome.out.splitlines()]
    assert (outcome.status, verdicts) == (1, ["as expected"] * 3 + ["not as expected", "as expected"])
    assert "t.mlir:23:4: error: expected error 'tosa.add' at line 25 was not produced" in outcome.err
    assert "note: line 24 has it" in outcome.err
    assert "t.mlir:24:8: error: unexpected error: tosa.add: " in outcome.err


def test_above_and_below_pass_over_other_expectations(verify):
    located = MODEL.replace("{types}", '{types} loc("layer3")')
    error, note = "// expected-error@WHERE {{tosa.add}}", "// expected-note@WHERE {{layer3}}"
    for side, where in (("before", "below"), ("after", "above")):
        assert verify(lit(**{side: f"{error}\n{note}".replace("WHERE", where)}, model=located)).status == 0
    assert verify(lit(error.replace("WHERE", "+1"), model=located)).status == 0  # a note need not be expected
    assert verify(lit(f"{error}\n{note}".replace("WHERE", "below"))).status == 1


def test_warnings_must_be_expected(verify):
    model = VALID.replace("%b : (", "%b {{colour = 1}} : (")
    assert "error: unexpected warning: " in verify(lit(model=model)).err
    assert verify(lit(beside="// expected-warning {{unknown-attribute}}", model=model)).status == 0


def test_what_is_unsupported_does_not_pass_for_an_error(verify):
    model = VALID.replace("tosa.add %a, %b", '"my.add"(%a, %b)')
    assert verify(lit(model=model)).status == 3
    outcome = verify(lit(beside="// expected-error {{my.add}}", model=model))
    assert outcome.status == 1 and "has it as expected-unsupported" in outcome.err
    assert verify(lit(beside="// expected-unsupported {{other-dialect}}", model=model)).status == 0


def test_a_mistyped_expectation_gets_no_verdict(verify):
    outcome = verify(lit(beside="// expected-error {tosa.add}", model=VALID))
    assert outcome.status == 3 and "t.mlir:3:" in outcome.err and "is malformed" in outcome.err


def test_json_holds_the_differences(verify):
    (record,) = json.loads(verify(CASES["wrong text"][0], "--format", "json").out)["models"]
    assert (record["ok"], [each["code"] for each in record["diagnostics"]]) == (
        False,
        ["broadcast", "expectation"],
    )


def test_a_missing_file_or_an_unexpected_limit_is_still_a_wrong_call(cli, verify):
    deep = "module {" * 400 + "}" * 400
    assert (verify(deep).status, verify(deep + " // expected-error {{[limit]}}").status) == (2, 0)
    assert cli("check", "--verify-diagnostics", "absent.mlir").status == 2
