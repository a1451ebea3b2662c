"""A min-hash of what a message says, by which the copies of one mailing find each other."""

import re
import zlib

import numpy as np

from hamguard_learner.features.hashing import Hashes, min_hash, words

MAX_TEXT = 1500
MAX_FOOTER = 1000
MIN_WORDS = 12

_FOOTER = re.compile(r"\n(?:--+\n|[-_=*~]{12})")
_QUOTED = re.compile(r"\n>[^\n]*+")
# Numbers, addresses and links are what differs between the copies of a mailing.
_PERSONAL = re.compile(r"[0-9@/][!-~]*+")


def sketch(text: str, context: str) -> Hashes:
    """Min-hash the pairs of words. A very short text matches only itself with the same `context`."""
    own = _QUOTED.sub("", f"\n{text}")
    if footer := _FOOTER.search(own, max(2, len(own) - MAX_FOOTER)):
        own = own[: footer.start()]
    hashes = words(_PERSONAL.sub("", own)).hashes
    if len(hashes) < MIN_WORDS:
        return min_hash(np.array([zlib.crc32(f"{context}\n{text}".encode("utf-8", "replace"))], np.uint32))
    return min_hash(hashes[:-1] * np.uint32(31) + hashes[1:])
