"""Noticing that an account has started to send spam, as one with a stolen password does."""

import logging
from collections import defaultdict, deque
from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import Connection

from hamguard_learner.labels import JUNK_SCORE
from hamguard_milter.admin.status.concern import Concern
from hamguard_store.database import Store
from hamguard_store.queries import outcomes

log = logging.getLogger(__name__)

SPAM, AMONG = 5, 20
"""So many of so many messages in a row. A busy account's few false positives are too far apart."""
PERIOD = timedelta(hours=24)


def spamming_accounts(db: Connection, now: datetime) -> dict[str, Concern]:
    sent: dict[str, list[bool]] = defaultdict(list)
    for login, spam in outcomes.outgoing(db, now - PERIOD, JUNK_SCORE, SPAM):
        sent[login].append(spam)
    return {
        login: Concern(
            "outgoing_spam",
            f"{login!a} may be sending spam: {sum(each):,} of its {len(each):,} messages in 24 hours scored "
            "as spam. They were not stopped. If the user did not send them, change the password.",
        )
        for login, each in sent.items()
        if max(_spam_in_each_run(each)) >= SPAM
    }


def _spam_in_each_run(sent: list[bool]) -> Iterator[int]:
    run: deque[bool] = deque(maxlen=AMONG)
    for spam in sent:
        run.append(spam)
        yield sum(run)


class OutgoingWatch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._logged: set[str] = set()

    def log_new(self) -> bool:
        """Returns whether any account is suspect."""
        with self._store.reading() as db:
            found = spamming_accounts(db, self._store.now())
        for login in found.keys() - self._logged:
            log.warning("%s", found[login].message)
        self._logged = set(found)
        return bool(found)
