"""The `hamguard` command."""

import atexit
import gc
import io
import os
import signal
import sys


def main() -> None:
    # Mail is scored one message at a time, where BLAS's threads cost more to start than they save.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A quarter of a short command would go on searching the libraries for garbage, at import and at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from hamguard_learner.errors import HamguardError
    from hamguard_milter.cli.terminal import complain
    from hamguard_store import StoreError

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Mail has characters that the locale lacks.
    try:
        _run(sys.argv[1:])
    except (HamguardError, StoreError, OSError) as error:
        complain(str(error))
        sys.exit(1)


def _run(arguments: list[str]) -> None:
    words = [word for word in arguments if word != "--json"]
    if arguments[:1] == ["score"] and not any(word.startswith("-") and word != "-" for word in words):
        # This may run once for every message, and Typer's parser takes a third as long again to import.
        from hamguard_milter.cli.score import print_verdicts

        for number in signal.SIGINT, signal.SIGPIPE:
            signal.signal(number, signal.SIG_DFL)
        sys.exit(print_verdicts(words[1:], None, as_json=words != arguments))
    from hamguard_milter.cli.commands import app

    app(prog_name="hamguard")
