"""Finds where two runs of a model part.

`tracing` follows a run and names its values. `judging` runs a model on a device's values, and `ruling` gives
each a verdict. `pairing` runs two models side by side. Both fill a `report`, and `job` drives either one.
`device/` runs a user's compiler or hardware to get the values that are judged.
"""

from tosa_mx.comparing.api import compare
from tosa_mx.comparing.criteria import REQUIREMENTS, Criteria
from tosa_mx.comparing.device import DeviceError, device_from
from tosa_mx.comparing.job import Job
from tosa_mx.comparing.plot import draw
from tosa_mx.comparing.report import Comparison
from tosa_mx.comparing.tracing import Subject
