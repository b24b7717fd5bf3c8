"""`compare --device`.

`running` calls a user's compiler or hardware, and `exposing` gets every value of a model from it. `judging`
judges those values and the outputs that would ship, and `reducing` cuts a failure down to a small case.
"""

from tosa_mx.comparing.device.exposing import Bench
from tosa_mx.comparing.device.judging import judge_device
from tosa_mx.comparing.device.reducing import extract_cases
from tosa_mx.comparing.device.running import Device, DeviceError, DeviceFunction, device_from
