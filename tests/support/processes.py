"""`tosa-mx` as a process of its own."""

import os
import subprocess
import sys

import pytest

COMMAND = [sys.executable, "-m", "tosa_mx"]


def run_capped(*arguments, file_bytes=None, **options):
    """Run under a 2 GiB address-space cap, and perhaps a cap on file size, which acts like a full disk."""
    resource = pytest.importorskip("resource")

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        if file_bytes is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))

    options.setdefault("stdout", subprocess.PIPE)
    # BLAS reserves address space for each core.
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=cap, env=environment, **options
    )


def loaded_modules(*arguments):
    """The top-level modules that a successful command imports."""
    script = "import sys, tosa_mx.cli.main as m; assert not m.main(sys.argv[1:]); print('\\n', *sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())
