"""A lease in the store, so that a job runs in one process at a time across all nodes."""

import os
import secrets
import socket
import threading
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Self

from sqlalchemy import Connection

from hamguard_learner.errors import HamguardError
from hamguard_store import StoreError
from hamguard_store.database import Store
from hamguard_store.queries.learning import retrains


class Lease:
    """Call `take` until it succeeds, then work inside `with`. If the holder dies, the lease runs out."""

    def __init__(self, store: Store, name: str, seconds: float) -> None:
        self._store = store
        self._name = name
        self._holder = f"{socket.gethostname()} {os.getpid()} {secrets.token_hex(4)}"
        self._seconds = seconds
        self._done = threading.Event()
        self._renewer = threading.Thread(target=self._keep_renewing, name=f"{name} lease", daemon=True)

    def take(self) -> bool:
        with self._store.writing() as db:
            return retrains.take_lease(db, self._name, self._holder, self._store.now(), self._expiry())

    def confirm(self, db: Connection) -> None:
        """Call inside the transaction that saves the work, which then fails if the lease was lost."""
        if not retrains.renew_lease(db, self._name, self._holder, self._expiry()):
            raise HamguardError(f"This {self._name} stalled, and another process took it over.")

    def __enter__(self) -> Self:
        self._renewer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._renewer.join()
        with suppress(StoreError), self._store.writing() as db:
            retrains.release_lease(db, self._name, self._holder)

    def _expiry(self) -> datetime:
        return self._store.now() + timedelta(seconds=self._seconds)

    def _keep_renewing(self) -> None:
        while not self._done.wait(self._seconds / 4):
            with suppress(StoreError), self._store.writing() as db:
                retrains.renew_lease(db, self._name, self._holder, self._expiry())
