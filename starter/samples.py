"""Which messages the starter learns from, and which of their features may get a weight."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from hamguard_learner.errors import HamguardError
from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.hashing import Hashes, Labelled, Unhashed
from hamguard_learner.features.origin import Origin
from hamguard_learner.features.versions import FEATURE_VERSION, recipe_for
from hamguard_learner.mail.headers import canonical, split_message
from hamguard_learner.mail.mailboxes import read_index
from hamguard_learner.mail.message import Parsed, parse

# Tuned by leaving sources out, as docs/starter.md describes.
MAX_COPIES = 3
MAX_POSTS = {"ham": 800, "spam": 1500}
"""Of one source. List mail is plentiful and easy, and more of it would drown the rest."""

BANDS = 8
"""Two messages are copies of one mailing if their sketches agree on a whole band."""

# Other headers tell where a message was collected, or whom it names, more than what it is.
PIECES = re.compile(r"(?:subject |link |HTML |file name )?(?:word|text)|Subject pattern")
FACTS = re.compile(
    r"links: .*|link with .*|link to (?:an IP address|a \.\w+ domain)|.*(?:hidden|zero-width) .*"
)
ADDRESS = re.compile(
    r"(?<![\w.+=-])[\w.+=-]++(?:@|%40)[\w.-]*+|(?://|www\.)[\w.-]++|(?<![\w.-])[\w.-]+\.(?:com|org|net)\b"
)


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    source: int
    spam: bool
    sender: str
    posted: bool
    """Whether it came through a mailing list."""
    html: bool
    original: bool
    """Whether it is the first copy of its mailing."""
    indices: Hashes
    content: Hashes
    """The features of what it says and how it looks, without those of addresses and hosts."""


def read_samples(indexes: Sequence[Path]) -> Iterator[Sample]:
    copies: Counter[bytes] = Counter()
    for source, index in enumerate(indexes):
        posts: Counter[str] = Counter()
        for label, raw in shuffled(index):
            posted = not split_message(canonical(raw)).fields.keys().isdisjoint((b"list-id", b"list-post"))
            if posted and posts[label] >= MAX_POSTS[label]:
                continue
            mail, features = Extractor().read(raw)
            bands = [band.tobytes() for band in features.sketch.reshape(BANDS, -1)]
            earlier = max(copies[band] for band in bands)
            if earlier >= MAX_COPIES:
                continue
            copies.update(bands)
            posts[label] += posted
            parsed = parse(raw)
            yield Sample(
                source=source,
                spam=label == "spam",
                sender=mail.sender,
                posted=posted,
                html=any(part.media_type == "text/html" for part in parsed.parts),
                original=not earlier,
                indices=features.indices,
                content=content(parsed),
            )


def shuffled(path: Path) -> Iterator[tuple[str, bytes]]:
    """An index is in order of arrival, and a sample of it should span all its years."""
    index = read_index(path)
    Random(0).shuffle(index.lines)
    for entry in index:
        if entry.raw is None:
            raise HamguardError(f"Cannot read {entry.name}: {entry.problem}")
        yield str(entry.label), entry.raw


def content(parsed: Parsed) -> Hashes:
    def anonymous(pieces: list[Labelled]) -> list[Labelled]:
        return [(label, ADDRESS.sub(" ", text)) for label, text in pieces if PIECES.fullmatch(label)]

    found = recipe_for(FEATURE_VERSION)(parsed, Origin())
    facts = list(filter(FACTS.fullmatch, found.facts))
    return Unhashed(facts, anonymous(found.worded), anonymous(found.spelled)).hashed()[0]
