"""The implementation under test: a command or a Python function that runs any model that it is given."""

import math
import os
import re
import shlex
import signal
import subprocess
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from tosa_mx.ir import Model, TensorType
from tosa_mx.model_files import save
from tosa_mx.numerics import Tensor, is_real, to_user
from tosa_mx.support import limits
from tosa_mx.support.diagnostics import clip, counted, printable, quoted, some_of
from tosa_mx.support.errors import Error, UnsupportedError, UsageError
from tosa_mx.tensor_files import Result, Results, open_results, results_in_memory, write_npz

DeviceFunction = Callable[[Model, list[Any]], Sequence[Any]]

_FILES = {"model": "model.mlir", "tosa": "model.tosa", "inputs": "inputs.npz", "outputs": "outputs.npz"}
_PLACEHOLDER = re.compile(rf"\{{({'|'.join(_FILES)})\}}")
_BYTES_KEPT = 4096  # of what a command prints
_LINES_SHOWN = 20


class DeviceError(UnsupportedError):
    """The device gave no results that could be judged."""

    def __init__(self, message: str, printed: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.printed = printed  # the last lines that a command printed
        for line in printed:
            self.add_note(printable(line))


class Device:
    """Runs models, and refuses any results that do not fit them."""

    command: str | None = None

    def run(
        self, model: Model, inputs: Sequence[Tensor], types: Sequence[TensorType], max_bytes: int
    ) -> list[Result]:
        """Run the model's `main`, and return its outputs, which must have these types."""
        names = [f"out{index}" for index in range(len(types))]
        with self._results(model, inputs, names, max_bytes) as results:
            if absent := [name for name in names if name not in results.names]:
                found = some_of(sorted(results.names)) or "nothing"
                raise DeviceError(
                    f"the device did not give {some_of(absent)}; it gave {found}. "
                    "Name its arrays out0, out1 and so on"
                )
            with _blaming_the_device():
                outputs = list(map(results.read, names, types))
        for name, (tensor, was_rounded) in zip(names, outputs, strict=True):
            if was_rounded and not is_real(tensor.format):
                raise DeviceError(f"the device gave fractions for {quoted(name)}, which is {tensor.type}")
        # A function may use the same memory for the outputs of its next run.
        return [output._replace(tensor=output.tensor.copy()) for output in outputs]

    def _results(
        self, model: Model, inputs: Sequence[Tensor], names: Sequence[str], max_bytes: int
    ) -> AbstractContextManager[Results]:
        """Run the model, and open the results, which should have these names."""
        raise NotImplementedError


def device_from(given: object, timeout: float | None) -> Device | None:
    """Return the device for a command or a function, if one is given."""
    if isinstance(given, str):
        return _Command(given, limits.DEVICE_SECONDS if timeout is None else timeout)
    if timeout is not None:
        raise UsageError("--device-timeout applies only to a device that is a command")
    if given is None:
        return None
    if not callable(given):
        raise UsageError(f"device must be a function or a command, not {type(given).__name__}")
    return _Function(given)


@contextmanager
def _blaming_the_device() -> Iterator[None]:
    try:
        yield
    except (Error, OSError) as error:
        raise DeviceError(f"the device's results cannot be used: {error}") from None


class _Function(Device):
    def __init__(self, function: DeviceFunction) -> None:
        self._function = function

    @contextmanager
    def _results(
        self, model: Model, inputs: Sequence[Tensor], names: Sequence[str], max_bytes: int
    ) -> Iterator[Results]:
        arrays = [to_user(each.copy()) for each in inputs]  # The function may write to its inputs.
        try:
            outputs = self._function(model, arrays)
        except (Exception, SystemExit) as error:  # A script's `main` may exit, even with a status of 0.
            raise DeviceError(
                f"the device raised {type(error).__name__}: {clip(str(error), 2000)}"
            ) from error
        if not isinstance(outputs, list | tuple):
            raise DeviceError(f"the device must return a list of arrays, not {type(outputs).__name__}")
        if len(outputs) != len(names):
            returned, wanted = counted(len(outputs), "array"), counted(len(names), "output")
            raise DeviceError(f"the device returned {returned}, but the model that it was given has {wanted}")
        yield results_in_memory(dict(zip(names, outputs, strict=True)), max_bytes)


class _Command(Device):
    def __init__(self, command: str, timeout: float) -> None:
        if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
            raise UsageError(
                f"--device-timeout must be a positive number of seconds, not {clip(repr(timeout))}"
            )
        try:
            self._words = shlex.split(command)
        except ValueError as error:
            raise UsageError(f"cannot split the --device command into words: {str(error).lower()}") from None
        self.command, self._timeout = command, timeout
        self._wanted = {key for word in self._words for key in _PLACEHOLDER.findall(word)}
        if "outputs" not in self._wanted:
            raise UsageError(
                "--device needs a command that writes to {outputs}, such as "
                "'python run.py {model} {inputs} {outputs}'"
            )

    @contextmanager
    def _results(
        self, model: Model, inputs: Sequence[Tensor], names: Sequence[str], max_bytes: int
    ) -> Iterator[Results]:
        # Each run has a new folder, so that no run can be credited with the outputs of an earlier one.
        with (
            TemporaryDirectory(prefix="tosa-mx-", ignore_cleanup_errors=True) as folder,
            ExitStack() as stack,
        ):
            paths = {key: Path(folder, name) for key, name in _FILES.items()}
            with warnings.catch_warnings(action="ignore"):  # These would be repeated for every run.
                for key in sorted(self._wanted & {"model", "tosa"}):
                    save(model, paths[key], generic=key == "model")
            write_npz(paths["inputs"], {f"arg{index}": tensor for index, tensor in enumerate(inputs)})
            words = [_PLACEHOLDER.sub(lambda match: str(paths[match[1]]), word) for word in self._words]
            failure, printed = _execute(words, self._timeout)
            if not (failure or paths["outputs"].is_file()):
                failure = "wrote no npz file to {outputs}"
            if failure:
                raise DeviceError(f"the device {failure}", printed.splitlines()[-_LINES_SHOWN:])
            with _blaming_the_device():
                results = stack.enter_context(
                    open_results(paths["outputs"], paths["model"], names, max_bytes)
                )
            yield results


def _execute(words: Sequence[str], timeout: float) -> tuple[str | None, str]:
    """Run a command to its end. Return how it failed, if it did, and the end of what it printed."""
    try:
        process = subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise UsageError(f"cannot start the device, {quoted(words[0])}: {reason}") from None
    printed = bytearray()
    reader = threading.Thread(target=_keep_the_end, args=(process.stdout, printed), daemon=True)
    try:
        reader.start()
        status = process.wait(timeout)
        failure = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    except subprocess.TimeoutExpired:
        status, failure = None, f"was stopped after {timeout:g} s, which --device-timeout can raise"
    finally:
        if hasattr(os, "killpg"):  # Windows has no process groups.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
    reader.join(1)  # A process that has left the group may still hold the pipe open.
    return None if status == 0 else failure, printed.decode(errors="replace")


def _keep_the_end(stream: IO[bytes], kept: bytearray) -> None:
    with stream:
        while chunk := stream.read(1 << 16):
            kept[:] = (kept + chunk)[-_BYTES_KEPT:]
