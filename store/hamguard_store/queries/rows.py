"""Between rows and records. A query selects `columns` and hands its result to `first` or `every`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from itertools import starmap
from typing import Any, TypeVar

from sqlalchemy import Column, Table

Record = TypeVar("Record")


def columns(record: type[Any], table: Table) -> list[Column[Any]]:
    """The column for each of a record's fields, in their order."""
    return [table.c[field.name] for field in fields(record)]


def every(record: Callable[..., Record], rows: Iterable[Sequence[Any]]) -> list[Record]:
    return list(starmap(record, rows))


def first(record: Callable[..., Record], rows: Iterable[Sequence[Any]]) -> Record | None:
    """For a query that gives one row at most."""
    return next(iter(every(record, rows)), None)
