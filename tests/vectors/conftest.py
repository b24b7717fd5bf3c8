import pytest

from tosa_mx.cli.main import main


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
