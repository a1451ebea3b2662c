"""A min-hash of what a message says, by which the copies of one mailing find each other."""

import re

import numpy as np

from hamguard_learner.mail.hashing import Hashes, min_hash, words

MAX_TEXT = 2000
MIN_WORDS = 12

_FOOTER = re.compile(r"\n(?:--\n|[-_=*~]{12})")
_QUOTED = re.compile(r"\n>[^\n]*+")
_PERSONAL = frozenset("0123456789@/")


def sketch(text: str, envelope: str) -> Hashes:
    """`envelope` tells messages apart when they say too little for their words to do so."""
    text = _QUOTED.sub("", "\n" + text[:MAX_TEXT].lower())
    footer = _FOOTER.search(text, 2)
    if footer and len(text) - footer.start() < 1000:
        text = text[: footer.start()]
    # Addresses, links and numbers are what differs between the copies of a mailing.
    hashes = words(" ".join(filter(_PERSONAL.isdisjoint, text.split()))).hashes
    if len(hashes) < MIN_WORDS:
        return min_hash(words(f"{envelope} {text} .0").hashes.sum(dtype=np.uint32, keepdims=True))
    return min_hash(hashes[:-1] * np.uint32(31) + hashes[1:])
