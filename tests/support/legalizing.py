"""Small models as exporters write them, and what must hold whenever one is legalized."""

import re

import tosa_mx
from tosa_mx.text import write_text

ADVICE = "pass --legalize to fix this"


def function(arguments, *lines):
    """`@main`, which returns `%y`. `<2xf32>` is short for a tensor type."""
    result = next(re.findall(r"(?:tensor)?<[^ ]*(?:, [^ ]*)?>$", each) for each in lines if "%y =" in each)[0]
    return module(f"func.func @main({arguments}) -> {result} {{", *lines, f"return %y : {result}", "}")


def module(*lines):
    return re.sub(r"(?<=[ (])<(?=[0-9?*]+x|[a-z]+[0-9]+>)", "tensor<", "\n".join(lines))


def const(name, data, type_):
    return f'%{name} = "tosa.const"() <{{values = dense<{data}> : <{type_}>}}> : () -> <{type_}>'


def shape(name, sizes):
    values = f"dense<{sizes}> : <{len(sizes)}xindex>"
    return f"%{name} = tosa.const_shape {{values = {values}}} : () -> !tosa.shape<{len(sizes)}>"


def errors(model):
    return [each for each in tosa_mx.check(model).diagnostics if each.severity != "warning"]


def is_advised(diagnostic):
    return ADVICE in (diagnostic.remedy or "")


def legalized(text):
    """The new model. It must be valid and final, and each error must have said that it would be."""
    model = tosa_mx.parse(text)
    legal = tosa_mx.legalize(model)
    assert not errors(legal), errors(legal)[0]
    assert all(map(is_advised, errors(model)))
    written = write_text(legal)
    assert write_text(tosa_mx.legalize(legal)) == written
    assert [each.name for each in legal.inputs] == [each.name for each in model.inputs]
    assert not errors(tosa_mx.parse(written))
    return legal


def run(text, *inputs):
    (result,) = tosa_mx.run(legalized(text), inputs).values()
    return result
