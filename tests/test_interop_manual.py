"""The examples in the manual's page on neighbouring conventions give what it says."""

import doctest

from support import outside


def test_the_examples_run():
    outside.library("torch_mlir.execution_engine")
    outcome = doctest.testfile(
        str(outside.ROOT / "docs" / "interop.md"), module_relative=False, encoding="utf-8"
    )
    assert outcome.attempted
    assert not outcome.failed
