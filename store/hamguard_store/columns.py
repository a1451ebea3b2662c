"""Column types that behave alike on SQLite and PostgreSQL."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import BigInteger, DateTime, Dialect, Integer, Text, TypeDecorator

# SQLite numbers rows by itself only in a column declared exactly INTEGER, which is 64 bits wide there.
Serial = BigInteger().with_variant(Integer(), "sqlite")

NAME_BYTES = 1280
"""Room for the longest address, of 320 characters. Two fit PostgreSQL's index entry of 2,704 bytes."""


class Moment(TypeDecorator[datetime]):
    """A time, stored in UTC because SQLite drops offsets."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class MailText(TypeDecorator[str]):
    """Text from outside. PostgreSQL refuses NUL, and both databases refuse lone surrogates."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\0", "?").encode(errors="replace").decode()


class MailName(MailText):
    """An address, a login or the like, which its sender may have made too long for an index.

    A hash replaces the middle of a long one, so that it keeps its domain and still differs from all others.
    Queries cut their values in the same way, and so find it by its whole text.
    """

    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        value = super().process_bind_param(value, dialect)
        if value is None or len(whole := value.encode()) <= NAME_BYTES:
            return value
        middle = f"...{hashlib.sha256(whole).hexdigest()[:16]}...".encode()
        kept = (NAME_BYTES - len(middle)) // 2
        return (whole[:kept] + middle + whole[-kept:]).decode(errors="ignore")


class SortedJson(TypeDecorator[Any]):
    """JSON as text that is the same for equal values, so that it can be part of a unique index."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> str:
        return json.dumps(value, sort_keys=True) if value else "{}"

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return {} if value == "{}" else json.loads(value)
