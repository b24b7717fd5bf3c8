"""What `tosa-mx inspect` shows: a file's tensors, one block explained, and the formats compared."""

from tosa_mx.inspection.block import explain_block
from tosa_mx.inspection.compare import compare_items
from tosa_mx.inspection.listing import remarks, render_items, require_intact, select
from tosa_mx.inspection.plot import draw, require_plottable, write_plot
from tosa_mx.inspection.rows import DEFAULT_BLOCK
from tosa_mx.inspection.sources import open_items
