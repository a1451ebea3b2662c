"""The two classes of mail, and the score that parts them."""

from typing import Literal, get_args

Label = Literal["ham", "spam"]
LABELS: tuple[Label, ...] = get_args(Label)

JUNK_SCORE = 5.0
"""The threshold on the scale that people see. It is SpamAssassin's, so rules written for that still work."""


def label_for(spam: bool) -> Label:
    return "spam" if spam else "ham"


def parse_label(word: str) -> Label | None:
    """The label that a word names, in any case."""
    return next((label for label in LABELS if label == word.lower()), None)
