"""The manual's index of flags is complete and current."""

import re

import pytest

from support.outside import ROOT
from tosa_mx.cli.main import COMMANDS, command_parser

FLAG = re.compile(r"(?<![\w-])--?[a-z][a-z-]*")


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_lists_each_commands_flags(command):
    page = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    lines = page.partition("## Flags")[2].partition("\n## ")[0].splitlines()
    listed = {flag for line in lines if f"`{command}`" in line for flag in FLAG.findall(line)}
    assert listed == set(FLAG.findall(command_parser(command).format_usage())) - {"-h"}
