"""The steps from a message to its verdict, and what each hands to the next."""

from hamguard_milter.admin.sender_rules import add_rule
from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.verdict import Action, Reason
from hamguard_store.queries.learning import samples
from hamguard_store.queries.log import verdicts
from tests.mail import make_message
from tests.milter.acts import BOB, deliver, report, sample

ANN = "ann@example.com"
HAM = b"From: news@shop.example\r\n" + make_message("ham", 900).split(b"\r\n", 2)[2]


def test_where_recipients_must_share_one_copy_good_mail_wins(trained, site):
    add_rule(site.store, "block", "shop.example", BOB)
    classified = site.pipeline().classify_now(HAM, Envelope(recipients=(BOB, ANN)))
    own = {recipient: (each.action, each.reason) for recipient, each in classified.by_recipient.items()}
    assert own == {BOB: (Action.DELIVER, Reason.RECIPIENT), ANN: (Action.DELIVER, Reason.MODEL)}
    assert classified.verdict == classified.by_recipient[ANN]


def test_copies_and_signals_are_logged_and_a_label_keeps_them(open_site, store_url):
    site = open_site(store={"url": store_url}, policy={"authserv_id": "mx"}, feedback={"audit_rate": 0})
    message = b"Authentication-Results: mx; dmarc=pass\r\n" + HAM
    verdict = deliver(site, message, recipients=("Bob+shop@example.com", ANN, BOB))
    report(site, HAM, "ham")
    with site.store.reading() as db:
        copies = [
            (each.recipient, each.action, each.reason) for each in verdicts.by_id(db, verdict.id).copies
        ]
        ((_, features),) = samples.revised(db, 0, 1)
        assert samples.recipients(db, sample(site, HAM).id) == [BOB, ANN]
    assert copies == [(BOB, "deliver", "starter"), (ANN, "deliver", "starter")]
    assert features.signals.items() >= {"dmarc_pass": 1, "authenticated": 1, "image_only": 0}.items()
    assert "spf_pass" not in features.signals
