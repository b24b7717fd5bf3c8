"""The immutable form of a model, which both readers produce."""

from tosa_mx.ir.attributes import (
    F32_ZERO,
    UNIT,
    Attribute,
    Attributes,
    Constant,
    DenseArray,
    OpaqueAttribute,
    Scalar,
    Symbol,
    TargetEnvironment,
    codes_in,
    no_data,
)
from tosa_mx.ir.entry import SCALE_SUFFIX, FileKeys, input_names, output_names, stored_type
from tosa_mx.ir.graph import CONSTANTS, TENSOR_NAME, Function, Operation, Port, Region, Value, element_of
from tosa_mx.ir.literals import location_literal, round_decimal, round_exact, string_literal
from tosa_mx.ir.model import (
    TARGET_ENVIRONMENT,
    Model,
    all_operations,
    called_names,
    chooses_scales,
    entry_function,
    module_of,
    modules,
    require_model,
    variable_type,
)
from tosa_mx.ir.names import FreshNames, defined_names, used_names
from tosa_mx.ir.places import Place, label, locate
from tosa_mx.ir.scale_rule import (
    SCALE_RULE,
    UNSTATED_RULE,
    awaits_scale_rule,
    carries_scale_rule,
    marked_location,
    other_scale_rules,
    recorded_scale_rule,
    take_marks,
    with_marked_rules,
    with_scale_rule,
)
from tosa_mx.ir.types import (
    BARE_MX_TYPES,
    Dimensions,
    Element,
    FunctionType,
    OpaqueType,
    ShapeType,
    TensorType,
    Type,
    block_shape,
    spell,
)
