"""Running checks side by side under one deadline. One that is late or fails has no result."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar

log = logging.getLogger(__name__)

T = TypeVar("T")


class NotKnown(Exception):
    """Whoever was asked did not say."""


class Aside(Protocol):
    """Does work whose cost grows with the message, where it holds up no other mail."""

    def __call__(self, work: Callable[[], T], /) -> Awaitable[T]: ...


async def inline(work: Callable[[], T]) -> T:
    return work()


class Together:
    def __init__(self) -> None:
        self._tasks: list[asyncio.Task[Any]] = []

    def start(self, check: Coroutine[Any, Any, T], seconds: float | None = None) -> asyncio.Task[T | None]:
        """`seconds` is for a check that must end sooner than the rest."""
        self._tasks.append(task := asyncio.create_task(or_none(check, seconds)))
        return task

    async def wait(self, seconds: float) -> None:
        if not self._tasks:
            return
        try:
            await asyncio.wait(self._tasks, timeout=seconds)
        finally:
            for task in self._tasks:
                task.cancel()
        await asyncio.wait(self._tasks)  # So that their sockets are closed before the loop is.


def outcome(task: asyncio.Task[T | None] | None) -> T | None:
    return None if task is None or task.cancelled() else task.result()


async def or_none(check: Awaitable[T], seconds: float | None = None) -> T | None:
    try:
        return await asyncio.wait_for(check, seconds)
    except (NotKnown, TimeoutError) as error:
        log.debug("A check has no result: %r", error)
    except Exception:
        log.exception("A check failed, so its result is not known")
    return None
