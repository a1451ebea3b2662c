"""The `hamguard` command."""

import os
import sys


def main() -> None:
    # Mail is scored one message at a time, where BLAS's threads cost more to start than they save.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from hamguard_learner.errors import HamguardError
    from hamguard_milter.cli.commands import app
    from hamguard_milter.cli.terminal import complain
    from hamguard_store import StoreError

    try:
        app(prog_name="hamguard")
    except (HamguardError, StoreError, OSError) as error:
        complain(str(error))
        sys.exit(1)
