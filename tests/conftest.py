from typing import NamedTuple

import pytest
from hypothesis import settings

from tosa_mx.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run `tosa-mx` in this process."""

    def call(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def suite_of(tmp_path_factory):
    """Generates a suite once for each set of flags. Tests must not change it."""
    suites = {}

    def generate(*flags):
        if flags not in suites:
            suites[flags] = tmp_path_factory.mktemp("suite")
            assert main(["generate", "-o", str(suites[flags]), *flags]) == 0
        return suites[flags]

    return generate


@pytest.fixture
def suite(suite_of, capsys):
    def generate(*flags):
        folder = suite_of(*flags)
        capsys.readouterr()
        return folder

    return generate
