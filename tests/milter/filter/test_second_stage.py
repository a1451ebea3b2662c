"""What stage 2 sees, through the verdicts that are served."""

import asyncio
import shutil
import threading

import pytest

from benchmarks.disguises import in_lookalikes, padded
from hamguard_learner.features.encoder import Encoder
from hamguard_milter.admin.encoder import install
from hamguard_milter.admin.messages.explain import explain_message, explain_verdict
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.config import Settings
from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.verdict import Reason
from hamguard_milter.home import Home
from hamguard_milter.site import Site
from hamguard_store.queries.log import verdicts
from tests.encoder import NAME, SYNONYMS, write_encoder
from tests.mail import make_message
from tests.milter.acts import BOB, deliver, judge, learn, report, retrain

VERIFIED = b"Authentication-Results: mx; dmarc=pass\r\n"
SETTINGS = {
    "model": {"starter": False, "encoder": NAME},
    "policy": {"authserv_id": "mx"},
    "feedback": {"audit_rate": 0},
}


def unfamiliar(label, sender="Someone <someone@far.example>", n=0):
    return f"From: {sender}\r\nSubject: {n}\r\n\r\n{SYNONYMS[label]}\r\n".encode()


def good_text(start, length):
    return " ".join(
        make_message("ham", n).decode().partition("\r\n\r\n")[2] for n in range(start, start + 9)
    )[:length]


def signals(site, verdict):
    with site.store.reading() as db:
        return verdicts.features(db, verdicts.by_id(db, verdict.id)).signals


@pytest.fixture
def site(open_site):
    return open_site(**SETTINGS)


@pytest.fixture(scope="module")
def encoded_home(tmp_path_factory):
    site = Site.open(Home(tmp_path_factory.mktemp("encoded")), Settings(**SETTINGS))
    install(NAME, site.home.encoder, write_encoder(tmp_path_factory.mktemp("source")))
    learn(site, range(150))
    retrain(site)
    site.store.close()
    return site.home.path


@pytest.fixture
def encoded(encoded_home, site):
    """A site whose model uses the encoder."""
    shutil.copytree(encoded_home, site.home.path, dirs_exist_ok=True)
    assert site.encoder.get()
    return site


def test_the_served_model_has_two_stages(trained, installation):
    model = installation.json("models", "show")
    assert [row["stages"] for row in model["candidates"] if row["name"] == model["winner"]] == [2]


def test_words_never_seen_are_judged_by_their_meaning(encoded):
    ham, spam = (judge(encoded, unfamiliar(label)) for label in ("ham", "spam"))
    assert (ham.tests, spam.tests) == (("HG_STAGE_2",),) * 2
    assert spam.score > ham.score + 3
    explained = explain_message(encoded.store, encoded.pipeline(), unfamiliar("spam"), Envelope())
    assert any("its meaning" in each.feature and each.points > 0 for each in explained.evidence)
    assert [each.label for each in explained.neighbours] == ["spam"] * 3


def test_a_logged_verdict_keeps_its_meaning_and_a_label_by_id_becomes_a_neighbour(encoded):
    verdict = deliver(encoded, unfamiliar("spam"))
    assert explain_verdict(encoded.store, encoded.pipeline(), verdict.id).current_score == verdict.score
    report(encoded, verdict.id, "ham")
    another = unfamiliar("spam", "Other <other@elsewhere.example>", 1)
    explained = explain_message(encoded.store, encoded.pipeline(), another, Envelope())
    assert (explained.neighbours[0].sender, explained.neighbours[0].label) == ("someone@far.example", "ham")


def test_a_second_retrain_encodes_nothing_again(encoded, monkeypatch):
    monkeypatch.setattr(Encoder, "read", lambda *_: pytest.fail("A message was encoded."))
    assert retrain(encoded).report["encoder"]


async def test_plain_mail_is_not_held_up_by_mail_that_is_being_encoded(encoded, monkeypatch):
    release, read = threading.Event(), Encoder.read
    pipeline = encoded.pipeline()
    monkeypatch.setattr(Encoder, "read", lambda self, text: release.wait(60) and read(self, text))
    doubtful = asyncio.create_task(pipeline.classify(unfamiliar("spam"), Envelope()))
    await asyncio.sleep(0)
    plain = await pipeline.classify(make_message("spam", 900), Envelope())
    assert (plain.verdict.tests[0], plain.features.meaning, doubtful.done()) == ("HG_STAGE_1", None, False)
    release.set()
    assert (await doubtful).features.meaning


@pytest.mark.parametrize("fault", ["missing", "damaged", "another"])
def test_a_node_without_the_encoder_filters_and_says_what_is_lost(encoded, open_site, tmp_path, fault):
    assert "encoder" not in [each.code for each in read_status(encoded).warnings]
    if fault == "missing":
        shutil.rmtree(encoded.home.encoder)
    elif fault == "damaged":
        (encoded.home.encoder / "model.onnx").write_bytes(b"rot")
    else:
        install(NAME, encoded.home.encoder, write_encoder(tmp_path / "another", seed=1))
    node = open_site(model={"starter": False, "encoder": NAME})
    for label in "ham", "spam":
        assert {judge(node, make_message(label, n)).label for n in range(900, 930)} == {label}
    assert abs(judge(node, unfamiliar("spam")).score - judge(node, unfamiliar("ham")).score) < 2
    status = read_status(node)
    (warning,) = [each.message for each in status.warnings if each.code == "encoder"]
    assert "without its meaning" in warning
    assert status.calibration == node.live.current().layer.bare


def test_an_encoder_that_fails_on_a_message_costs_only_the_meaning(encoded, monkeypatch):
    monkeypatch.setattr(Encoder, "read", lambda *_: 1 / 0)
    assert judge(encoded, unfamiliar("spam")).reason is Reason.MODEL


def test_a_site_that_never_had_an_encoder_is_told_what_it_would_add_without_a_warning(trained, site):
    status = read_status(site)
    assert "hamguard encoder fetch" in status.encoder.note
    assert "encoder" not in [each.code for each in status.warnings]


@pytest.mark.parametrize(("starter", "caught"), [(False, 24), (True, 14)])
def test_good_text_around_a_spam_does_not_save_it(trained, open_site, starter, caught):
    site = open_site(model={"starter": starter}, policy={"max_fpr": 0.03})
    assert starter or retrain(site).live

    def junked(label):
        mail = [
            padded(make_message(label, n), good_text(n, 2200), good_text(n + 50, 1500))
            for n in range(900, 930)
        ]
        return sum(judge(site, each).label == "spam" for each in mail)

    assert junked("spam") >= caught
    assert junked("ham") == 0


def test_cyrillic_look_alikes_are_read_as_the_letters_they_imitate(trained, site):
    verdicts = [judge(site, in_lookalikes(make_message("spam", n))) for n in range(900, 920)]
    assert {(each.label, "HG_MIXED_SCRIPTS" in each.tests) for each in verdicts} == {("spam", True)}


def test_history_counts_labels_of_verified_senders_and_public_networks_only(trained, site):
    for n in range(6):
        report(
            site, deliver(site, VERIFIED + unfamiliar("ham", n=n), client_address="93.184.216.7").id, "ham"
        )
    report(site, deliver(site, unfamiliar("spam", n=9), client_address="10.0.0.1").id, "spam")
    for _ in "before", "after":
        known = signals(
            site, deliver(site, VERIFIED + unfamiliar("ham", n=7), client_address="93.184.216.99")
        )
        assert [known[f"{kind}_history"] for kind in ("sender", "domain", "network")] == [-0.75] * 3
        forged = signals(site, deliver(site, unfamiliar("ham", n=8), client_address="10.0.0.1"))
        assert not [name for name in forged if name.endswith("history")]
        assert retrain(site).live


@pytest.mark.parametrize(
    ("sender", "borrowed"),
    [
        ("Bob Okafor <boss@free.example>", True),
        ('"OKAFOR, Bоb" <boss@free.example>', True),
        ("Bob Okafor <bob@mail.example.com>", False),
        ("Ann Okafor <ann@free.example>", False),
    ],
)
def test_a_colleagues_name_is_known_from_outgoing_mail(trained, site, sender, borrowed):
    deliver(
        site, unfamiliar("ham", f"Bob Okafor <{BOB}>"), login="bob", sender=BOB, recipients=("a@b.example",)
    )
    assert ("HG_COLLEAGUE_NAME" in judge(site, unfamiliar("ham", sender)).tests) == borrowed
