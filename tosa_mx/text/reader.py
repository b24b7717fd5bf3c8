"""Reads MLIR text. The syntax is in grammar/tosa.lark; the `*_rules` modules build the IR as lark parses.

These spellings are read although MLIR refuses them: `axis(1 : i32)`, `{axis = 1}`, `{perms = [1, 0]}`,
`nan_mode(IGNORE)`, `dense<[64]> : tensor<1x!tosa.mxint8>`, and untyped elements after a leading type. These
are refused although MLIR reads them: `- 1` and `%x #0` with a space, `-1` as `i1`, `distinct[0]<...>`, and a
function type inside another.

A file may be UTF-8, UTF-16 or UTF-32, with any line ends. Reading stops at an operation in another dialect's
own syntax, except those that legalizing rewrites.
"""

import threading
from functools import cache
from typing import cast

from lark import Lark, UnexpectedCharacters, UnexpectedToken

from tosa_mx.ir import Model
from tosa_mx.support.diagnostics import Source
from tosa_mx.support.errors import Problem
from tosa_mx.text.constant_rules import ConstantRules
from tosa_mx.text.operation_rules import OperationRules
from tosa_mx.text.syntax_errors import explain
from tosa_mx.text.tables import load_parser
from tosa_mx.text.type_rules import TypeRules


class _Rules(OperationRules, TypeRules, ConstantRules):
    """All the rules of the grammar."""


# The parser is slow to build and is bound to one rules object, so threads share both under a lock.
_rules = _Rules()
_parser_lock = threading.Lock()


def read_text(source: Source) -> Model:
    with _parser_lock:
        _rules.begin(source)
        try:
            return cast(Model, _parser().parse(_rules.text))
        except Problem as problem:
            raise problem.parse_error(source) from None
        except (UnexpectedCharacters, UnexpectedToken) as error:
            raise explain(error, _rules.text, _parser()).parse_error(source) from None
        finally:
            _rules.begin(Source(""))  # Release the text, which may be large.


@cache
def _parser() -> Lark:
    return load_parser(transformer=_rules, lexer_callbacks=_rules.bracket_counters())
