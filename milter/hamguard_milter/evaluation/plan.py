"""What an evaluation is to do, and whether an index is fit for it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from hamguard_learner.errors import HamguardError
from hamguard_learner.labels import Label
from hamguard_learner.model.example import MIN_LABELS

MAX_DELAY = 40_000
"""At a message a minute, a later report would find its verdict expired."""


@dataclass(frozen=True)
class Feedback:
    """How the simulated users label their mail."""

    delay: int = 0
    """How many more messages arrive before a label does."""
    share: float = 1.0
    """The chance that a user bothers."""
    corrections_only: bool = False
    noise: float = 0.0
    """The chance that a label is wrong, an imported one too."""
    seed: int = 0
    rescue: float | None = None
    """The chance that junked good mail is rescued. If given, nobody labels the spam in Junk."""

    def __post_init__(self) -> None:
        if not 0 <= self.delay <= MAX_DELAY:
            raise HamguardError(f"--delay is a number of messages from 0 to {MAX_DELAY:,}, not {self.delay}.")
        if not 0 <= self.share <= 1:
            raise HamguardError(f"--share is a rate from 0 to 1, such as 0.2 for 20%; not {self.share}.")
        if self.rescue is not None and not 0 <= self.rescue <= 1:
            raise HamguardError(f"--rescue is a rate from 0 to 1, such as 0.3 for 30%; not {self.rescue}.")
        if not 0 <= self.noise <= 0.5:
            raise HamguardError(f"--noise is a rate from 0 to 0.5, such as 0.03 for 3%; not {self.noise}.")


@dataclass(frozen=True)
class Plan:
    replay: bool
    train: int
    """How many messages are imported and trained on before any is scored."""
    judge_from: int
    """The first message that counts towards the figures. The index's first is 1."""
    feedback: Feedback

    @classmethod
    def of(
        cls,
        labels: Sequence[Label],
        feedback: Feedback,
        *,
        replay: bool = False,
        train: int | None = None,
        judge_from: int | None = None,
    ) -> Self:
        """Fill in the defaults for an index with these labels, and refuse a plan that can measure nothing."""
        size = len(labels)
        if not replay and (feedback.delay or feedback.share < 1 or feedback.corrections_only):
            raise HamguardError("--delay, --share and --corrections-only need --replay.")
        if not replay and feedback.rescue is not None:
            raise HamguardError("--rescue needs --replay.")
        require_both(labels, MIN_LABELS + 1, "The index has", "Add more mail.")
        if train is None:
            # Nobody corrects good mail that an untrained filter delivers, so that start needs an import.
            train = (
                size * 2 // 3
                if not replay
                else size // 3
                if feedback.corrections_only or feedback.rescue is not None
                else 0
            )
        if not 0 <= train < size:
            raise HamguardError(f"--train must leave some of the index's {size:,} messages; it is {train:,}.")
        if judge_from is None:
            judge_from = max(train, size // 2 if replay else 0) + 1
        if not train < judge_from <= size:
            raise HamguardError(f"--judge-from must be from {train + 1:,} to {size:,}; it is {judge_from:,}.")
        advice = "Mix ham and spam, by date or at random, or change"
        if train or not replay:
            part = f"The {train:,} messages to train on have"
            require_both(labels[:train], MIN_LABELS, part, f"{advice} --train.")
        part = f"From {judge_from:,} on, the messages to judge have"
        require_both(labels[judge_from - 1 :], 1, part, f"{advice} --train or --judge-from.")
        return cls(replay, train, judge_from, feedback)

    def describe(self) -> str:
        feedback = self.feedback
        parts = ["Replay" if self.replay else "Hold-out"]
        if self.train:
            parts.append(f"trained on the first {self.train:,} messages")
        if self.replay:
            what = "mistakes" if feedback.corrections_only else "messages"
            share = "all" if feedback.share == 1 else f"{feedback.share * 100:g}% of"
            audit = " and the audit sample" if feedback.corrections_only else ""
            when = f"{feedback.delay:,} messages later" if feedback.delay else "at once"
            parts.append(f"{share} {what}{audit} labelled {when}")
        if feedback.rescue is not None:
            parts.append(f"but of Junk only {feedback.rescue * 100:g}% of the good mail")
        if feedback.noise:
            parts.append(f"{feedback.noise * 100:g}% of labels wrong")
        return ", ".join([*parts, f"judged from message {self.judge_from:,}"])


def require_both(labels: Iterable[Label], least: int, subject: str, advice: str) -> None:
    counts = Counter(labels)
    if min(counts["ham"], counts["spam"]) < least:
        raise HamguardError(
            f"{subject} {counts['ham']:,} ham and {counts['spam']:,} spam, "
            f"and at least {least} of each are needed. {advice}"
        )
