"""A labelled message, as training and online learning take it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from hamguard_learner.features.vector import Features
from hamguard_learner.labels import Label
from hamguard_learner.model.history import Sources

MIN_LABELS = 10
"""The fewest labels of each class that a model can be trained on."""


@dataclass(frozen=True, slots=True)
class Example:
    key: int
    digest: str
    features: Features
    spam: bool
    time: float
    """When the message arrived, in seconds from any fixed moment."""
    delay: float = 0
    """How long after arrival the label became known."""
    fair: bool = True
    """The message was labelled whatever its verdict, unlike a correction, so it may set the threshold."""
    hideable: bool = False
    """Had it been junked, it might never have been labelled, as when sync labels the mail that was read."""
    confirmed: bool = False
    """An administrator checked the label, so it is never discounted as noise."""
    reported: bool = False
    """The label was given while a model was live, so the message and its near copies must follow it."""
    served_score: float | None = None
    """The raw score that the model now learning from it gave at delivery."""
    overruled: bool = False
    """At delivery it was junked because a near copy had been reported."""
    first_score: float | None = None
    """The raw score that any model gave before the label was known."""
    sources: Sources = field(default_factory=dict)
    reach: Mapping[str, Label] | None = None
    """By recipients' domain, the label that near copies follow; "" is all. None if `spam` says it."""

    def having(self, **features: Any) -> Self:
        return replace(self, features=replace(self.features, **features))
