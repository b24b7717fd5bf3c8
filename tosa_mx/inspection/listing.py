"""Lists the tensors of a file or a model, and chooses among them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from tosa_mx.formats import F8E8M0FNU, BlockFormat, value_format
from tosa_mx.inspection.rows import DEFAULT_BLOCK, block_of
from tosa_mx.ir import OpaqueType, TensorType, Type
from tosa_mx.numerics import Tensor, is_real
from tosa_mx.support.diagnostics import clip, quoted, some_of
from tosa_mx.support.errors import UsageError
from tosa_mx.support.table import render_table
from tosa_mx.tensor_files import ListedTensor, is_narrow

_REASONS_SHOWN = 4


@dataclass(frozen=True)
class Item:
    """A row of the listing: a tensor that has values, or a model's input or output, which has only a type."""

    name: str
    type: Type
    tensor: ListedTensor | None  # None for a model's input or output
    role: str = ""  # in a model, such as "@main input"

    @property
    def blocks(self) -> int:
        """The number of blocks that it has, or would have if it were cast. It is 0 if there can be none."""
        is_undecodable = self.tensor is not None and (self.tensor.scale_problem or self.tensor.damage)
        if is_undecodable or not isinstance(self.type, TensorType) or _type_problem(self.type):
            return 0
        return (self.type.size or 0) // block_of(self.type.element).size

    @property
    def is_narrow(self) -> bool:
        """Whether it has been quantised already, with or without scales of its own."""
        return self.tensor is not None and is_narrow(value_format(self.tensor.type.element))

    @property
    def problem(self) -> str | None:
        """Why its blocks cannot be inspected, or None if they can."""
        if self.tensor is None:
            return "a model holds no values for its inputs and outputs"
        return self.tensor.scale_problem or _type_problem(self.tensor.type)

    def read(self) -> Tensor:
        assert self.tensor is not None
        return self.tensor.load()


def select(items: Sequence[Item], pattern: str) -> list[Item]:
    """Return the items that have exactly that name, or else those that match it as a glob."""
    chosen = [item for item in items if pattern in (item.name, f"%{item.name}")]
    chosen = chosen or [item for item in items if fnmatchcase(item.name, pattern)]
    if not chosen:
        close = get_close_matches(pattern, [clip(item.name, 200) for item in items], n=1)
        hint = f"did you mean {quoted(close[0])}?" if close else "leave out the name to list them"
        raise UsageError(f"no tensor matches {quoted(pattern)}; {hint}")
    return chosen


def require_intact(items: Sequence[Item]) -> None:
    for tensor in _tensors(items):
        if tensor.damage:
            raise tensor.damage


def _tensors(items: Sequence[Item]) -> list[ListedTensor]:
    return [item.tensor for item in items if item.tensor]


def with_blocks(items: Sequence[Item]) -> list[Item]:
    """Return the items whose blocks can be inspected. It is an error if there are none."""
    require_intact(items)
    usable = [item for item in items if not item.problem]
    if not usable:
        reasons = clip("; ".join(f"left out {each}" for each in why_left_out(items)) or "there are none", 400)
        raise UsageError(f"no tensor has blocks of {DEFAULT_BLOCK.size} to look at: {reasons}")
    return usable


def why_left_out(items: Sequence[Item]) -> list[str]:
    by_problem = defaultdict(list)
    for item in items:
        if item.problem and not (item.tensor and item.tensor.scale_problem):
            by_problem[item.problem].append(item)
    return _scale_problems(items) + [
        f"{some_names(group)}, as {problem}" for problem, group in by_problem.items()
    ]


def _scale_problems(items: Sequence[Item]) -> list[str]:
    """Say why scales keep tensors from being decoded. Only a few get a reason, as there may be thousands."""
    companions = {name for tensor in _tensors(items) for name in tensor.companions}
    affected = [
        tensor for tensor in _tensors(items) if tensor.scale_problem and tensor.name not in companions
    ]
    reasons = [f"{quoted(tensor.name)}, as {tensor.scale_problem}" for tensor in affected[:_REASONS_SHOWN]]
    if rest := affected[_REASONS_SHOWN:]:
        reasons.append(f"{some_names(rest)}, for similar reasons; give a tensor's NAME to see its reason")
    return reasons


def some_names(items: Sequence[Item | ListedTensor]) -> str:
    return some_of([item.name for item in items])


def remarks(items: Sequence[Item]) -> list[str]:
    """Return notes on what the listing's columns do not show: unusable scales, and moved axes."""
    notes = [f"cannot decode {reason}" for reason in _scale_problems(items)]
    tensors = _tensors(items)
    for axis in sorted({tensor.axis for tensor in tensors if tensor.axis is not None}):
        moved = [tensor for tensor in tensors if tensor.axis == axis]
        notes.append(f"axis {axis} was moved last in {some_names(moved)}")
    return notes


def render_items(items: Sequence[Item]) -> str:
    if not items:
        return "no tensors"
    rows = [["role", "name", "type", "shape", "blocks"]]
    rows += [[item.role, item.name, *_type_and_shape(item.type), str(item.blocks or "-")] for item in items]
    first = 0 if items[0].role else 1
    return render_table([row[first:] for row in rows], "<<<<>"[first:])


def _type_and_shape(type_: Type) -> tuple[str, str]:
    if not isinstance(type_, TensorType):
        return clip(str(type_)), "-"
    element, shape = type_.element, type_.shape
    name = f"block-scaled {element.value}" if isinstance(element, BlockFormat) else clip(str(element))
    return name, "*" if shape is None else "x".join("?" if n is None else str(n) for n in shape) or "scalar"


def _type_problem(type_: TensorType) -> str | None:
    format, shape = value_format(type_.element), type_.static_shape
    if isinstance(format, OpaqueType) or format is F8E8M0FNU or not is_real(format):
        return f"the type is {clip(str(format))}"
    if not type_.size:
        return "the shape has no elements"
    block = block_of(type_.element)
    if not block.holds(shape or ()):
        return f"the last dimension is not a multiple of {block.size}"
    return None
