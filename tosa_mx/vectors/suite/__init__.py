"""The cases, and the folder of files that holds them."""

from tosa_mx.vectors.suite.cases import Case, all_cases, cases_of, result_of
from tosa_mx.vectors.suite.forms import CastForm, DotForm, Form
from tosa_mx.vectors.suite.layout import Layout, Role, operand_role
from tosa_mx.vectors.suite.manifest import LAYOUTS, MANIFEST, ManifestEntry, digest, entry_of, read_manifest
from tosa_mx.vectors.suite.own_data import own_cases
from tosa_mx.vectors.suite.selection import choose, matching, shard, without
from tosa_mx.vectors.suite.writing import write_suite
