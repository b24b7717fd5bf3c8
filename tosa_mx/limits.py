"""Bounds on what input may cost, far above real use. `docs/limits.md` lists them."""

MAX_NESTING = 300  # brackets and regions; level `none` allows 256 nested regions
MAX_ALIAS_EXPANSION = 1_000_000  # parts in one attribute or type, once its aliases are expanded
MAX_NUMBER_LENGTH = 2_000  # characters; an exact double needs 1,077
MAX_STRING_LENGTH = 16 << 20  # characters, other than a constant's data
MAX_TENSOR_BYTES = 4 << 30  # the default of --max-tensor-bytes
MAX_LOOP_ITERATIONS = 100_000  # the default of --max-iterations
MAX_SHARED_PARTS = 100_000  # tables, list entries or operators that a flatbuffer reaches a second time
