"""Globs over the names of cases, conversions and dot products."""

import re
from fnmatch import fnmatchcase

_TABLE_GLOB = re.compile(r"[A-Za-z0-9*?-]{1,100}")


def matches(name: str, glob: str) -> bool:
    """Return whether the name matches the glob, ignoring case on every system."""
    return fnmatchcase(name.lower(), glob.lower())


def is_table_glob(text: str) -> bool:
    """Return whether the text may be the title of a design's table."""
    return bool(_TABLE_GLOB.fullmatch(text))
