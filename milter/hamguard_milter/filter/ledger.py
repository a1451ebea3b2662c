"""Counting what each account sends, in the store, so that all workers and nodes count together."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime, timedelta
from functools import partial

from hamguard_milter.envelope import domain_of
from hamguard_store import StoreError
from hamguard_store.database import Store
from hamguard_store.queries.people import accounts
from hamguard_store.records import Account, Sending

log = logging.getLogger(__name__)

AMONG, PERIOD = 20, timedelta(hours=24)
"""An account is judged by so many of its last messages, if they are this recent."""
POINTS, MOST_POINTS = 10, 4
"""A spam has a point, and one more for each ten recipients. So ten spams pause it, or three to many."""
WAIT_SECONDS = 5
_BACKLOG = 1000


class Ledger:
    """While the store is down or slow, mail passes, but for the accounts that are known to be paused."""

    def __init__(self, store: Store) -> None:
        self._store, self._thread = store, ThreadPoolExecutor(1, "accounts")
        self._paused: set[str] = set()
        self._waiting: set[object] = set()
        self._slow = False

    def now(self) -> datetime:
        return self._store.now()

    async def count(self, name: str, sending: Sending, limit: int, *, may_pause: bool) -> bool:
        """Returns whether the account is paused, by this message or before it."""
        await self._ask(name, partial(self._count, name, sending, limit, may_pause))
        return may_pause and name in self._paused

    async def is_still_paused(self, name: str) -> bool:
        """Only an account that this process has seen paused costs a question."""
        if name in self._paused:
            await self._ask(name, partial(self._read, name))
        return name in self._paused

    async def _ask(self, name: str, question: Callable[[], bool]) -> None:
        def ask() -> None:
            try:
                (self._paused.add if question() else self._paused.discard)(name)
            except StoreError as error:
                if not self._slow:
                    log.error("Users' mail is passing without being counted: %s", error)
                self._slow = True
            else:
                self._slow = False

        if len(self._waiting) < _BACKLOG:
            self._waiting.add(asked := self._thread.submit(ask))
            asked.add_done_callback(self._waiting.discard)
            if not self._slow and (await asyncio.wait([asyncio.wrap_future(asked)], timeout=WAIT_SECONDS))[1]:
                self._slow = True

    def _read(self, name: str) -> bool:
        with self._store.reading() as db:
            account = accounts.find(db, name)
        return account is not None and account.paused

    def _count(self, name: str, sending: Sending, limit: int, may_pause: bool) -> bool:
        with self._store.writing() as db:
            account = accounts.lock_or_add(db, Account(name, domain_of(name), now := self.now()))
            if not (account.paused and may_pause):
                accounts.save(db, account := counted(account, sending, limit, now, may_pause=may_pause))
        return account.paused


def counted(account: Account, sending: Sending, limit: int, now: datetime, *, may_pause: bool) -> Account:
    """With this message, which is not sent if it is the one that pauses the account."""
    recent = [each for each in account.recent if each.at > sending.at - PERIOD.total_seconds()]
    minute, recent = sending.at // 60, [*recent, sending][-AMONG:]
    minutes = Counter({at: count for at, count in account.minutes if minute - 60 < at <= minute + 60})
    minutes[minute] += sending.recipients
    account = replace(account, sent_at=now, minutes=list(minutes.items()), recent=recent, paused=False)
    spam = [each.recipients for each in recent if each.spam]
    if sending.spam and sum(min(1 + count // 10, MOST_POINTS) for count in spam) >= POINTS:
        why = f"{len(spam)} of its last {len(recent)} messages were spam, to {sum(spam):,} recipients."
    elif 0 < limit < sending.recipients:
        why = f"To write to {sending.recipients:,} at once, it needs a higher limit than {limit:,} an hour."
    elif 0 < limit < minutes.total():
        why = f"It wrote to {minutes.total():,} recipients in an hour, and its limit is {limit:,}."
    else:
        return account
    is_news = may_pause or account.flagged_at is None or account.flagged_at < now - PERIOD
    return replace(account, flagged_at=now, why=why, paused=may_pause, told=False) if is_news else account
