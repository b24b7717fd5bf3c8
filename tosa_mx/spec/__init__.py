"""What the specification says, read from the tables in `specs/`."""

from tosa_mx.spec.operators import Argument, Operator, TypeRow, find_operator, operator, operator_names
from tosa_mx.spec.tables import level_limit, specification_commit, table
from tosa_mx.spec.target import (
    DRAFT_EXTENSIONS,
    EXTENSION_PROFILES,
    EXTENSIONS,
    LEGACY_MX,
    PROFILES,
    VERSIONS,
    Target,
    in_released_spelling,
)
from tosa_mx.spec.tool_rows import tool_rows
