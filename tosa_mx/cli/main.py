"""Picks the command, and turns whatever goes wrong into a message and an exit status."""

import argparse
import importlib
import os
import sys
import warnings
from collections.abc import Callable, Sequence

from tosa_mx import __version__
from tosa_mx.cli.terminal import prepare_streams, say, show, silence
from tosa_mx.support.errors import Error, RoundingWarning, Status
from tosa_mx.support.output import protecting_inputs
from tosa_mx.support.signals import on_stop

# Each is a module here with `add_arguments(parser)` and `main(options) -> Status`.
COMMANDS = {
    "check": "validate models against the specification and a target",
    "run": "check a model, and compute its outputs",
    "generate": "write conformance vectors for casts or dot products",
    "verify": "check results against the vectors, and diagnose faults",
    "compare": "judge a device's results for a model, or find where two models diverge",
    "c-model": "write the block casts, and a design's dot products, as C with DPI packages",
    "convert": "convert or quantise a model, a file of tensors or a checkpoint",
    "inspect": "list a file's tensors, explain how a block is cast, or compare the MX formats",
}

_INTERRUPTED = 130
_PIPE_CLOSED = 141


def command_parser(name: str) -> argparse.ArgumentParser:
    """Return a command's parser. Only that command is imported, so that `check` does not load numpy."""
    module = importlib.import_module(f"tosa_mx.cli.{name.replace('-', '_')}")
    parser = argparse.ArgumentParser(prog=f"tosa-mx {name}", description=COMMANDS[name], allow_abbrev=False)
    module.add_arguments(parser)
    parser.set_defaults(main=module.main)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status.

    Without `arguments`, this reads `sys.argv`, and also sets up the process's streams and signal handlers.
    """
    if arguments is not None:
        return _run_reporting_errors(lambda: _parse_command(arguments)())

    def whole_process() -> int:
        command = _parse_command(sys.argv[1:])
        on_stop(sys.exit)  # Unwind the stack, so that unfinished files are removed.
        return command()

    # Before and after the command, a signal exits at once. There is nothing to clean up then, and an
    # exception raised inside an import or an exit hook would be garbled.
    on_stop(os._exit)
    prepare_streams()
    status = _run_reporting_errors(whole_process)
    on_stop(os._exit)
    return status


def _run_reporting_errors(command: Callable[[], int]) -> int:
    try:
        with warnings.catch_warnings(), protecting_inputs():
            warnings.simplefilter("always", RoundingWarning)
            warnings.showwarning = lambda message, *_: say("warning", str(message))
            status = command()
        sys.stdout.flush()
        return status
    except Error as error:
        if error.diagnostics:
            show(error.diagnostics)
        else:
            say("error", str(error))
        return error.status
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        _drop_pending_output()
        return _PIPE_CLOSED
    except OSError as error:
        say("error", f"{error.filename or 'input or output'}: {error.strerror or error}")
        _drop_pending_output()
        return Status.USAGE
    except MemoryError:
        say("error", "out of memory")
        return Status.USAGE


def _parse_command(arguments: Sequence[str]) -> Callable[[], int]:
    if arguments and arguments[0] in COMMANDS:
        options = command_parser(arguments[0]).parse_intermixed_args(arguments[1:])
        return lambda: int(options.main(options))
    parser = argparse.ArgumentParser(
        prog="tosa-mx", description="The reference for microscaling (MX) casts in TOSA.", allow_abbrev=False
    )
    parser.add_argument("--version", action="store_true", help="show the version and the kernel in use")
    listing = parser.add_subparsers(metavar="COMMAND")
    for name, summary in COMMANDS.items():
        listing.add_parser(name, help=summary)
    if not parser.parse_args(arguments).version:
        parser.error(f"name a command: {', '.join(COMMANDS)}")
    return _show_version


def _show_version() -> int:
    from tosa_mx.numerics import describe_kernel

    print(f"tosa-mx {__version__} (kernel: {describe_kernel()})")
    return Status.OK


def _drop_pending_output() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        silence(sys.stdout)
