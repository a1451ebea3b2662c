"""Whether the labels are a fair picture of the site's mail, which the bound takes for granted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sqlalchemy import Connection

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.origin import Origin
from hamguard_learner.model.interval import interval
from hamguard_learner.model.threshold.calibration import Calibration
from hamguard_learner.model.threshold.held_out import window
from hamguard_learner.model.trained import Model
from hamguard_milter.admin.status.concern import Concern
from hamguard_milter.figures.rates import percent
from hamguard_store.queries.learning import samples
from hamguard_store.queries.log import outcomes

RECENT = 1000
"""How many of the latest verdicts are looked at."""
_MIN_MESSAGES, _MIN_RECIPIENTS, _MIN_COVERED = 100, 5, 0.5
_PLAINLY_GOOD, _LOW_CATCH_RATE = -2.0, 0.2
_USUAL_GAP, _MAX_GAP = 0.1, 0.3
"""The share of mail that scores above nearly all labelled ham and below nearly all labelled spam."""


def mixed_up(report: dict[str, Any], calibration: Calibration | None) -> Iterator[Concern]:
    """Before there is a model, only the starter can contradict a wrong folder, and it misses much spam."""
    ham, spam = report.get("starter_scores", (0, 0))
    if ham > max(spam, _PLAINLY_GOOD):
        yield Concern(
            "mixed_up",
            "To the starter, the labelled ham looks more like spam than the labelled spam does. If the "
            "folders were swapped, import them again the right way round.",
            voids_bound="the labels look swapped",
        )
    elif calibration and calibration.spam and calibration.catch_rate < _LOW_CATCH_RATE:
        yield Concern(
            "mixed_up",
            f"The expected catch rate is only {percent(calibration.catch_rate)}, as some labelled ham looks "
            "just like spam. Check for spam among it with hamguard review; if it is good, raise the budget.",
        )


def few_recipients(db: Connection) -> Iterator[Concern]:
    recipients = outcomes.recipients_with_labels(db, RECENT)
    messages = sum(count for count, _ in recipients)
    covered = [count for count, labelled in recipients if labelled]
    if (
        len(recipients) >= _MIN_RECIPIENTS
        and messages >= _MIN_MESSAGES
        and sum(covered) < _MIN_COVERED * messages
    ):
        yield Concern(
            "few_recipients",
            f"Good mail is labelled for only {len(covered):,} of {len(recipients):,} recent recipients, "
            f"who get {percent(sum(covered) / messages)} of the delivered mail. Sync more mailboxes.",
            voids_bound="the labels cover few of the recipients",
        )


def unfamiliar_mail(db: Connection, model_id: int, model: Model) -> Iterator[Concern]:
    """Mail that is like neither class scores between them."""
    rows, scores = window(model.held_out, model.max_fpr), np.array(outcomes.raw_scores(db, model_id, RECENT))
    ham, spam = rows["score"][~rows["spam"]], rows["score"][rows["spam"]]
    if not (len(ham) and len(spam) and len(scores)):
        return
    between = int(
        np.sum((scores > np.quantile(ham, 1 - _USUAL_GAP)) & (scores < np.quantile(spam, _USUAL_GAP)))
    )
    if between >= _MAX_GAP * _MIN_MESSAGES and interval(between, len(scores))[0] > _MAX_GAP:
        yield Concern(
            "unfamiliar_mail",
            f"{between:,} of the last {len(scores):,} messages resemble neither the labelled ham nor the "
            f"spam, where at most {percent(_USUAL_GAP)} would be usual. Label recent mail of every kind.",
            voids_bound="incoming mail does not resemble the labelled mail",
        )


def leaking_feature(db: Connection, report: dict[str, Any], extractor: Extractor) -> Iterator[Concern]:
    if not (leak := report.get("leak")):
        return
    sample, message = samples.by_id(db, leak["example"]), samples.message(db, leak["example"])
    names = extractor.names(message, Origin(sample.client_address, sample.helo)) if sample and message else {}
    # Whole words and facts say more than runs of four characters.
    named = sorted((names[index] for index in leak["features"] if index in names), key=_is_fragment)
    advice = (
        "If another filter or your way of collecting spam added it, spam without it will be missed."
        if leak["label"] == "spam"
        else "Good mail without it is at risk. Label good mail of other kinds too."
    )
    such_as = f", such as {', '.join(map(ascii, named[:3]))}" if named else ""
    yield Concern(
        "one_feature",
        f"Nearly all labelled {leak['label']} has a feature that the other class lacks{such_as}. {advice}",
    )


def _is_fragment(name: str) -> bool:
    return ' text "' in f" {name}" or ' pattern "' in name
