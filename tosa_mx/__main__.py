"""`python -m tosa_mx` is the `tosa-mx` command."""

import sys

from tosa_mx.cli.main import main

sys.exit(main())
