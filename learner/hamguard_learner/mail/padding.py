"""Ways to fit content into a budget without letting padding push the real text out of it."""

from collections.abc import Sequence
from typing import AnyStr, TypeVar

Item = TypeVar("Item")

_BLOCK_SIZES = (1 << 16, 1 << 12, 1 << 9)
_MAX_BLOCKS = 1 << 13


def clip(content: AnyStr, budget: int) -> AnyStr:
    """The head and the tail: two thirds of the budget and one third."""
    if len(content) <= budget:
        return content
    tail = budget // 3
    return content[: budget - tail] + content[len(content) - tail :]


def ends(items: list[Item], limit: int) -> list[Item]:
    """The first and the last items, up to the limit."""
    return items if len(items) <= limit else items[: limit // 2] + items[-(limit // 2) :]


def squeeze(content: bytes, budget: int) -> bytes:
    """If the content is over the budget, shorten its blank and repeating stretches, wherever they are."""
    if len(content) <= budget:
        return content
    for size in _BLOCK_SIZES:
        if len(content) > size * _MAX_BLOCKS:
            break
        content = b"".join(_without_repeats(content[at : at + size]) for at in range(0, len(content), size))
    return content


def shares(sizes: Sequence[int], budget: int) -> list[int]:
    """Divide a budget evenly; what a small claim leaves over goes to the larger ones."""
    if sum(sizes) <= budget:
        return list(sizes)
    granted = [0] * len(sizes)
    for served, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        granted[index] = min(sizes[index], budget // (len(sizes) - served))
        budget -= granted[index]
    return granted


def _without_repeats(block: bytes) -> bytes:
    if block.isspace():
        return b"\n\n"
    period = block.find(block[: len(block) // 4], 1)
    if period > 0 and block.endswith(block[:-period]):
        # Only whole periods go, so that tags and delimiters stay in step.
        return block[: len(block) % period]
    return block
