"""What every process of the service does first."""

import logging
import os
import signal
import threading
import time


def start_logging() -> None:
    """To standard error, where a service manager collects it and adds the time."""
    logging.basicConfig(level=logging.WARNING, format="hamguard[%(process)d] %(levelname)s %(message)s")
    logging.getLogger("hamguard_milter").setLevel(logging.INFO)
    mail = logging.getLogger("hamguard.mail")
    mail.setLevel(logging.INFO)
    mail.addHandler(logging.StreamHandler())
    mail.propagate = False


def end_with(parent: int) -> None:
    """Stop when the parent is killed, so that no orphan holds on to a port."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, name="parent watch", daemon=True).start()
