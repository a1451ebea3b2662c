from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest

from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.signals import TRICKS, Signal
from hamguard_learner.features.vector import DIMENSION
from hamguard_learner.features.versions import FEATURE_VERSION
from hamguard_learner.model.archive import CorruptArchive, pack
from hamguard_learner.model.stages import Linear
from hamguard_learner.model.starter import FILE, SPARED, Starter, shipped
from tests.mail import make_message

ORDINARY = {
    "Lunch on Thursday?": "Hi Sam,\n\nAre you free on Thursday? I could bring the draft along.\n\nMaria",
    "Your order 48213 has shipped": "<h1>It is on its way</h1><p>Your two books left our shop today and "
    'should arrive on Monday.</p><p><a href="https://example.org/orders/48213">Track your parcel</a></p>',
    "Your sign-in code": "Your code is 482913. It expires in ten minutes.\n\n"
    "If you did not ask for it, you can ignore this message.",
    "Protokoll der Sitzung": "Hallo zusammen,\n\nanbei das Protokoll von gestern. Bitte schickt mir eure "
    "Änderungen bis Freitag.\n\nViele Grüße\nJana",
    "Re: backup failed": "> The job stopped at 02:10.\n\nThe disk was full. I have started it again.",
    "": "",
}


def features_of(subject: str, body: str):
    kind = "html" if body.startswith("<") else "plain"
    return Extractor().features(
        f"From: Maria Lind <maria@example.org>\nTo: sam@example.com\nSubject: {subject}\n"
        f"Date: Tue, 4 Mar 2025 09:30:00 +0100\nMessage-ID: <8f3a2c71@example.org>\n"
        f"Content-Type: text/{kind}; charset=utf-8\n\n{body}\n".encode()
    )


def score_with(signals: dict[str, float], words: float = 5.0) -> float:
    linear = Linear(np.zeros(DIMENSION, np.float32), words)
    starter = Starter(linear, {Signal.LINK_MISMATCH: 2.0}, FEATURE_VERSION)
    return starter.score(replace(features_of("Hello", "Hello"), signals=signals))


def test_the_shipped_file_is_small_and_made_for_these_features() -> None:
    assert len(files("hamguard_learner.model").joinpath(FILE).read_bytes()) < 10_000_000
    assert shipped().feature_version == FEATURE_VERSION
    assert set(shipped().signals) == set(TRICKS)


def test_another_kind_of_archive_is_refused() -> None:
    with pytest.raises(CorruptArchive):
        Starter.from_bytes(pack({"kind": "model"}, {}))


@pytest.mark.parametrize("subject", ORDINARY)
def test_ordinary_mail_passes(subject: str) -> None:
    assert shipped().score(features_of(subject, ORDINARY[subject])) < 0


def test_obvious_scams_are_junked() -> None:
    assert sum(shipped().score(Extractor().features(make_message("spam", n))) > 0 for n in range(50)) >= 45


def test_the_made_up_ham_of_the_other_tests_passes() -> None:
    assert max(shipped().score(Extractor().features(make_message("ham", n))) for n in range(50)) < 0


@pytest.mark.parametrize("verified", [Signal.DMARC_PASS, Signal.AUTHENTICATED])
def test_words_alone_do_not_junk_a_verified_sender(verified: Signal) -> None:
    assert score_with({verified: 1}) == SPARED
    assert score_with({verified: 1}, words=-6) == -6


def test_a_signal_ends_the_protection_of_a_verified_sender() -> None:
    assert score_with({Signal.DMARC_PASS: 1, Signal.LINK_MISMATCH: 1}) == 7


@pytest.mark.parametrize("signals", [{}, {Signal.DMARC_PASS: 0}, {Signal.SPF_PASS: 1}])
def test_words_alone_junk_a_sender_who_is_not_verified(signals: dict[str, float]) -> None:
    assert score_with(signals) == 5
