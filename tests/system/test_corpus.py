"""The headline promise, on real mail through the real commands and the real relay."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest

from tests.peers import NextHop, SmtpClient, as_sent

CORPUS = Path(os.environ.get("HAMGUARD_TEST_CORPUS", ""))
OURS = re.compile(rb"(X-Spam-Flag: YES\r\n)?X-Spam-Status: .*\r\nX-Spam-Level:.*\r\nX-Hamguard: .*\r\n")
TRAINING = 4046


def without_copies_of_ours(message):
    end = message.index(b"\r\n\r\n") + 2
    return re.sub(rb"(?im)^X-Spam-(Flag|Status|Level):.*\n([ \t].*\n)*", b"", message[:end]) + message[end:]


@pytest.mark.timeout(900)
@pytest.mark.skipif(
    not (CORPUS / "train.index").exists(), reason="set HAMGUARD_TEST_CORPUS: python -m demo.corpus"
)
def test_the_corpus_is_relayed_byte_for_byte_within_a_budget_of_half_a_percent(installation):
    installation.run("learn", "--index", CORPUS / "train.index")
    assert installation.json("retrain", "--max-fpr", 0.005)["calibration"]["bound"] <= 0.005

    outcomes = []
    with (
        NextHop() as hop,
        installation.serving("smtp", options=["--relay", hop.url]) as server,
        SmtpClient(server.smtp) as client,
    ):
        for label, name in map(str.split, (CORPUS / "shuffled.index").read_text().splitlines()):
            message = as_sent((CORPUS / name).read_bytes())
            assert client.send(message).code == 250
            relayed = hop.received.pop().message
            added = OURS.match(relayed)
            assert relayed[added.end() :] == without_copies_of_ours(message), name
            outcomes.append((label, "junk" if added[1] else "inbox"))

    counts = Counter(outcomes[TRAINING:])
    assert (len(outcomes), hop.received) == (6046, [])
    assert counts["ham", "junk"] <= 11
    assert counts["spam", "inbox"] <= 0.05 * (counts["spam", "inbox"] + counts["spam", "junk"])
