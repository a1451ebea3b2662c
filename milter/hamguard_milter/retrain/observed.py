"""How the filter has really done, from its verdicts and the labels that they were given later.

People label what they see, and few look in Junk. So labels give only the least number of mistakes, and the
rest is estimated from the audit sample.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

import numpy as np
from sqlalchemy import Connection

from hamguard_learner.labels import LABELS, Label
from hamguard_milter.retrain.sampling import Estimate, weighted_share
from hamguard_store.queries.log import outcomes
from hamguard_store.records import WHOLE_SITE, Labelled, Scope, Tally, Volume

OBSERVED_DAYS = 30
TICK = timedelta(microseconds=1)


@dataclass(frozen=True)
class Judged:
    """The copies that got one verdict."""

    total: int
    labelled: Sequence[Labelled]

    @property
    def unlabelled(self) -> int:
        return self.total - sum(group.copies for group in self.labelled)

    @property
    def rescued(self) -> int:
        return sum(group.copies for group in self.labelled if group.rescued)

    def known(self, label: Label) -> int:
        return sum(group.copies for group in self.labelled if group.label == label)

    def clump(self, label: Label) -> float:
        """How many copies with this label are worth one observation, since those of a message fare alike."""
        sizes: Counter[int | None] = Counter()
        for group in self.labelled:
            sizes[group.message] += group.copies * (group.label == label)
        squares = sizes.pop(None, 0) + sum(size**2 for size in sizes.values())
        return max(squares / max(self.known(label), 1), 1.0)

    def answered_by_users(self, label: Label) -> int:
        return sum(
            each.copies for each in self.labelled if (each.label, each.answered_in) == (label, "digest")
        )

    def estimate(self, label: Label) -> Estimate | None:
        """How many truly have this label. None if some have no label, and none was audited.

        Users answer a digest mostly when it has good mail in it, so their answers stand for themselves alone.
        The audit then has only the other copies to estimate. It draws messages, each of which counts once.
        """
        least = self.known(label)
        if not self.unlabelled:
            return Estimate(least, least, least)
        answers: Counter[tuple[int | None, float, bool]] = Counter()
        for each in self.labelled:
            if each.answered_in == "audit":
                answers[each.message, each.audit_odds or 1, each.label == label] += each.copies
        if not answers:
            return None
        odds, hits = np.array([(odds / copies, hit) for (_, odds, hit), copies in answers.items()]).T
        others = self.total - sum(map(self.answered_by_users, LABELS))
        counts = self.answered_by_users(label) + others * np.array(weighted_share(odds, hits > 0))
        return Estimate(*counts.clip(least, least + self.unlabelled).tolist())


@dataclass(frozen=True)
class Observed:
    delivered: Judged
    junked: Judged
    """By the model."""
    ruled: Judged
    """Junked by the fixed policy, a rule or the like. It has no part in the model's rates."""

    @classmethod
    def of(cls, volume: Volume, labelled: Sequence[Labelled]) -> Self:
        return cls(*(Judged(volume[each], [one for one in labelled if one.tally == each]) for each in Tally))

    @classmethod
    def together(cls, parts: Iterable[Self]) -> Self:
        kinds = [(each.delivered, each.junked, each.ruled) for each in parts]
        volume = Volume(*(sum(each[tally].total for each in kinds) for tally in Tally))
        return cls.of(volume, [group for each in kinds for judged in each for group in judged.labelled])

    @property
    def judged(self) -> int:
        return self.delivered.total + self.junked.total + self.ruled.total

    @property
    def delivered_ham(self) -> float:
        """With no audit, delivered mail is taken for good unless it was reported."""
        estimate = self.delivered.estimate("ham")
        return estimate.point if estimate else self.delivered.total - self.delivered.known("spam")


def observe(db: Connection, start: datetime, end: datetime, scope: Scope = WHOLE_SITE) -> Observed:
    """The end is included."""
    end += TICK
    return Observed.of(outcomes.volume(db, start, end, scope), outcomes.labelled(db, start, end, scope))


def hidden_share(db: Connection) -> float:
    """The most good mail, as a share, that may have been junked and never labelled; 1 if it is not known.

    The period ends with the newest label that this bears on, as later mail may yet get its labels.
    """
    if (end := outcomes.newest_hideable_ham(db)) is None:
        return 1.0
    observed = observe(db, end - timedelta(OBSERVED_DAYS), end)
    junked, known = observed.junked, observed.junked.known("ham")
    estimate = junked.estimate("ham")
    hidden = estimate.high - known if estimate else junked.unlabelled
    ham = observed.delivered_ham + known + hidden
    return hidden / ham if ham else 1.0
