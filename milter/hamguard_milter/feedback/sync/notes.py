"""What sync remembers of an account besides its messages: answers about folders, and a day's downloads."""

from dataclasses import dataclass
from datetime import datetime

from hamguard_store.database import Store
from hamguard_store.queries.learning import mailboxes


@dataclass(frozen=True)
class Notes:
    store: Store
    mailbox: int

    def read(self, topic: str) -> tuple[str | None, datetime | None]:
        with self.store.reading() as db:
            return mailboxes.note(db, self.mailbox, topic)

    def write(self, topic: str, text: str, at: datetime | None = None) -> None:
        with self.store.writing() as db:
            mailboxes.save_note(db, self.mailbox, topic, text, at)
