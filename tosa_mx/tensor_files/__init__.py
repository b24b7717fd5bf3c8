"""Reads and writes files of tensors.

`containers` lists the arrays in a file, and `scales` finds the arrays that together form one tensor.
`fitting` turns arrays into tensors of the types that a model wants. Where there is no model, `catalogue`
gives them the types that the file itself implies.
"""

from tosa_mx.tensor_files.arm_folder import (
    ARM_MODEL_FILE,
    ARM_VERSION,
    ArmFolder,
    arm_description,
    read_arm,
    write_arm,
)
from tosa_mx.tensor_files.catalogue import ListedTensor, list_entries, open_tensors
from tosa_mx.tensor_files.configuration import CONFIG, QUANTISATION_FILES, Configuration, without_quantisation
from tosa_mx.tensor_files.containers import GGUF, NPY, SAFETENSORS, SUFFIXES, Container, container_named
from tosa_mx.tensor_files.containers.gguf_file import ARCHITECTURE_KEY, NO_ARCHITECTURE
from tosa_mx.tensor_files.containers.npz import write_npz
from tosa_mx.tensor_files.containers.raw import not_a_file
from tosa_mx.tensor_files.containers.safetensors_file import data_bytes
from tosa_mx.tensor_files.fitting import Wanted, wanted_inputs
from tosa_mx.tensor_files.in_memory import fit_inputs
from tosa_mx.tensor_files.inputs import read_given_inputs, read_inputs, read_npz
from tosa_mx.tensor_files.lowered import with_original_outputs
from tosa_mx.tensor_files.ready import ReadyInputs
from tosa_mx.tensor_files.results import Result, Results, holds_results, open_results, results_in_memory
from tosa_mx.tensor_files.scales import ASK_FOR_TYPE, could_scale_any_weight, keys_of_scales
from tosa_mx.tensor_files.shards import (
    INDEX_NAME,
    NUMBERED,
    Checkpoint,
    holds_tensors,
    is_checkpoint,
    is_named_like_a_model,
    open_checkpoint,
)
from tosa_mx.tensor_files.stored import (
    CODED_NAMES,
    UNSIGNED,
    Axes,
    Put,
    Shape,
    TensorPlace,
    is_coded,
    is_narrow,
    require_within,
)
