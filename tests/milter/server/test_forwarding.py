"""Junk does not leave through an alias, and a rule can refuse mail."""

import pytest

from hamguard_milter.admin.mailings.digest import choose
from hamguard_milter.admin.messages.labelling import Speaker
from hamguard_milter.admin.messages.reach import MailboxFault
from hamguard_milter.admin.messages.release import release
from hamguard_milter.admin.messages.search import find_verdicts
from hamguard_milter.admin.sender_rules import add_rule
from tests.mail import make_message
from tests.milter.server.serving import serve
from tests.peers import NextHop

__all__ = ["serve"]

pytestmark = pytest.mark.usefixtures("trained")

HAM, SPAM = make_message("ham", 900), make_message("spam", 900)
ANN, BOB, AWAY, TEAM, BOTH, FAR = (
    *(f"{n}@example.com" for n in ("ann", "bob", "away", "team", "both")),
    "me@far.example",
)
TABLE = f"{AWAY} {FAR}\n{TEAM} {ANN}, {FAR}\n{BOTH} {BOTH}, {FAR}\n@old.example {FAR}\n"


@pytest.fixture
def hop():
    with NextHop() as hop:
        yield hop


@pytest.fixture
def settings(tmp_path, hop):
    (tmp_path / "virtual").write_text(TABLE)
    policy = {
        "own_domains": ["example.com", "old.example"],
        "aliases": [tmp_path / "virtual"],
        "exempt": [BOB],
    }
    return {
        "policy": policy,
        "relay": {"url": hop.url},
        "digest": {"to": ["@example.com"], "url": "https://x.example"},
    }


@pytest.mark.parametrize(
    ("recipients", "by_milter", "by_proxy", "released_to"),
    [
        ([AWAY], None, [], [AWAY]),
        (["any@old.example"], None, [], ["any@old.example"]),
        ([BOTH, BOB], [BOB], [[BOB]], [BOTH]),
        ([TEAM], [ANN], [[ANN]], [FAR]),
        ([TEAM, BOB], [BOB, "ann+Junk@example.com"], [[ANN], [BOB]], [FAR]),
    ],
)
def test_junk_is_kept_from_an_alias_until_it_is_released(
    open_site, serve, settings, hop, recipients, by_milter, by_proxy, released_to
):
    served = serve(site := open_site(**settings))
    assert list(served.by_milter(HAM, *recipients).recipients) == recipients
    result = served.by_milter(SPAM, *recipients)
    assert (result.outcome == "discard") if by_milter is None else (list(result.recipients) == by_milter)
    assert served.by_proxy(SPAM + b"P.S.\r\n", *recipients).code == 250
    assert sorted(each.recipients for each in hop.received) == by_proxy

    hop.received.clear()
    row = find_verdicts(site.store, recipients[0], "spam").verdicts[-1]
    scope = recipients[0] if TEAM in recipients else ""
    for fate in "moved", "released_before":
        assert release(site, row.id, Speaker(), scope).copies == {recipients[0]: fate}
    ((to, message),) = ((each.recipients, each.message) for each in hop.received)
    assert (to, message) == (released_to, SPAM)
    assert served.by_milter(message, *to).message == SPAM
    assert b"X-Hamguard" in served.by_milter(message, ANN).message


@pytest.mark.parametrize(
    ("local", "recipient", "reaches"),
    [
        (["example.com"], "office@example.com", [ANN]),
        (["example.com"], "office@old.example", ["office@old.example"]),
        (["example.com"], "desk@old.example", [ANN]),
        ([], "office@old.example", ["office@old.example"]),
        ([], "desk@old.example", ["desk@old.example"]),
        ([], TEAM, ["cy@shop.example.com", "root@localhost"]),
    ],
)
def test_junk_goes_only_to_those_whom_postfix_would_pick(
    open_site, serve, settings, tmp_path, local, recipient, reaches
):
    table = (
        f"office {ANN}, {FAR}\ndesk@old.example ann, {FAR}\n{TEAM} cy@shop.example.com, root@localhost, {FAR}"
    )
    (tmp_path / "virtual").write_text(table)
    settings["policy"]["local_domains"] = local
    site = open_site(**settings)
    assert list(serve(site).by_milter(SPAM, recipient).recipients) == reaches
    assert site.options.alias_table.ambiguous == ([] if local else ["office", "desk@old.example"])


def test_it_is_in_the_digest_and_a_failed_release_can_be_repeated(trained, open_either, serve, settings, hop):
    serve(site := open_either(**settings)).by_milter(SPAM, AWAY)
    ((row,),) = choose(site).values()
    hop.script["."] = "451 4.3.0 Later"
    with pytest.raises(MailboxFault, match="refused to forward"):
        release(site, row.id, Speaker())
    hop.script.clear()
    assert "Sent on" in release(site, row.id, Speaker()).summary


def test_it_is_deferred_if_it_cannot_be_kept_and_forwarded_if_the_settings_say_so(open_site, serve, settings):
    served = serve(open_site(**settings))
    away = open_site(**settings, store={"url": "sqlite:////nonexistent/x.db"})
    served.filter._site = lambda: away
    assert served.by_milter(SPAM, AWAY).outcome == "tempfail"
    settings["policy"]["forward_spam"] = True
    assert list(serve(open_site(**settings)).by_milter(SPAM, AWAY).recipients) == [AWAY]


def test_a_rule_on_the_envelope_refuses_one_recipient_and_one_on_content_the_message(
    open_site, serve, settings, hop
):
    site = open_site(**settings)
    add_rule(site.store, "reject", "", ANN, {"envelope": ["partner.example"]})
    add_rule(site.store, "reject", "", "", {"header": ["X-Bulk"]})
    served = serve(site)
    assert list(served.by_milter(HAM, ANN, BOB).recipients) == [BOB]
    assert served.by_milter(HAM, ANN).outcome.startswith("550 5.7.1 Mail from this sender")
    assert served.by_milter(HAM, ANN, sender="x@other.example").outcome == "accept"
    assert served.by_milter(b"X-Bulk: 1\r\n" + HAM, "cy@example.com").outcome.startswith("550")
    # After the queue, a refusal would make a bounce.
    assert served.by_proxy(HAM, ANN).code == 250
    assert hop.received[0].message.startswith(b"X-Spam-Flag: YES")


def test_an_early_refusal_never_gets_before_a_rule_that_allows_an_exemption_or_shadow_mode(
    open_site, serve, settings
):
    site = open_site(**settings, domains={"old.example": {"shadow": True}})
    add_rule(site.store, "reject", "192.0.2.0/24")
    add_rule(site.store, "allow", "", ANN, {"header": ["X-Wanted"]})
    served = serve(site)
    recipients = ANN, BOB, "any@old.example"
    assert list(served.by_milter(b"X-Wanted: 1\r\n" + HAM, *recipients, "cy@example.com").recipients) == [
        *recipients
    ]
    assert served.by_milter(HAM, ANN).outcome.startswith("550")
