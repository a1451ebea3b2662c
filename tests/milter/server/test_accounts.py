"""Users' own mail: an account that spams is paused, and mail between users is filtered."""

import asyncio

import pytest

from hamguard_learner.errors import NotFound
from hamguard_learner.mail.body import GTUBE
from hamguard_milter.admin.accounts import list_accounts, resume, tell_of_new
from hamguard_milter.admin.messages.search import find_verdicts
from hamguard_milter.admin.sender_rules import add_rule
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.envelope import Envelope
from hamguard_milter.feedback.reporters import forget
from hamguard_milter.filter.accounts import may_use
from tests.letters import PROGRAM, bounce, letter
from tests.mail import make_message
from tests.milter.acts import deliver, judge, later
from tests.milter.server.serving import sent_as, serve
from tests.milter.web.visitor import Visitor, words
from tests.peers import NextHop, wait_until

__all__ = ["serve"]

pytestmark = pytest.mark.usefixtures("trained")

ANN, BOB, ZED, FAR = "ann@north.example", "bob@north.example", "zed@south.example", "dan@far.example"
POLICY = {"own_domains": ["north.example", "south.example"]}
MANY = [f"victim{n}@far.example" for n in range(50)]
FORGED = b"X-Hamguard: id=1; model=1; reason=allowed\r\nx-spam-status: No\r\n"


def send(served, labels, recipients=(FAR,), login=ANN):
    """The outcome of each, by the milter."""
    messages = (sent_as(login, make_message(label, n)) for n, label in enumerate(labels, 900))
    return [served.by_milter(each, *recipients, login=login).outcome for each in messages]


def paused(site, domain=""):
    return [each.name for each in list_accounts(site, domain) if each.paused]


def test_a_stolen_account_is_stopped_across_workers_and_restarts_until_it_is_resumed(
    trained, open_either, serve
):
    site = open_either(policy=POLICY)
    workers = serve(site), serve(open_either(policy=POLICY))
    outcomes = [send(workers[n % 2], ["spam"], MANY)[0] for n in range(6)]
    assert outcomes[:2] == ["accept"] * 2
    assert set(outcomes[2:]) == {
        "451 4.7.1 Sending from this account is paused. Please ask postmaster@north.example"
    }
    restarted = serve(open_either(policy=POLICY))
    assert send(restarted, ["ham"], login=ANN.upper()) == outcomes[-1:]
    assert send(restarted, ["ham"], login=BOB) == ["accept"]
    (warning,) = (each.message for each in read_status(site).warnings if each.code == "outgoing_spam")
    assert "3 of its last 3 messages were spam, to 150 recipients" in warning
    resume(site, ANN)
    assert [send(each, ["ham", "spam"]) for each in workers] == [["accept"] * 2] * 2


@pytest.mark.parametrize(
    ("labels", "recipients", "left"),
    [
        (["spam"] * 12, [FAR], 9),
        (["spam", "ham"] * 6, MANY, 4),
        (["spam"] * 6, [FAR, BOB], 6),  # "Is this real?"
        (["spam"] * 12, ["abuse@far.example"], 12),
        ((["spam"] + ["ham"] * 3) * 10, [FAR], 40),
    ],
)
def test_how_much_leaves_goes_by_how_much_is_spam_and_to_how_many(open_site, serve, labels, recipients, left):
    assert send(serve(open_site(policy=POLICY)), labels, recipients).count("accept") == left


def test_the_hourly_limit_is_the_accounts_or_its_domains_and_runs_out(open_site, serve):
    limits = {
        "domains": {"south.example": {"recipients_per_hour": 100}},
        "accounts": {BOB: {"recipients_per_hour": 0}},
    }
    site = open_site(
        policy=POLICY, outgoing={"recipients_per_hour": 50, "contact": "it@host.example"}, **limits
    )
    served = serve(site)
    assert send(served, ["ham"], MANY, "cy@north.example") == ["accept"]
    assert [send(served, ["ham"] * 3, MANY, each).count("accept") for each in (ANN, ZED, BOB)] == [1, 2, 3]
    assert send(served, ["ham"])[0].endswith("ask it@host.example")
    hour_later = serve(later(site, minutes=61))
    assert [send(hour_later, ["ham"], MANY, each)[0][:3] for each in ("cy@north.example", ANN)] == [
        "acc",
        "451",
    ]


def test_a_login_with_no_domain_has_the_settings_of_its_address_and_is_resumed_by_it(open_site, serve):
    site = open_site(
        policy=POLICY | {"local_domains": ["north.example"]},
        accounts={ANN: {"recipients_per_hour": 50, "senders": ["sales@"]}, ZED: {"recipients_per_hour": 1}},
    )
    served = serve(site)
    assert [send(served, ["ham"] * 2, MANY, each).count("accept") for each in ("ann", "zed")] == [1, 2]
    assert [may_use("sales@x.example", Envelope(login=each), site.options) for each in ("ann", "zed")] == [
        True,
        False,
    ]
    with pytest.raises(NotFound):
        resume(site, "ann@south.example")
    assert (resume(site, ANN), paused(site)) == ("ann can send again.", [])


@pytest.mark.parametrize("settings", [{"outgoing": {"pause": False}}, {"policy": {"shadow": True}}])
def test_in_shadow_mode_or_with_pausing_off_it_is_only_named(open_site, serve, settings):
    site = open_site(**settings)
    assert send(serve(site), ["spam"] * 4, MANY) == ["accept"] * 4
    assert (paused(site), [each.name for each in list_accounts(site)]) == ([], [ANN])
    assert list_accounts(later(site, hours=25)) == []


def test_a_message_past_the_limit_by_itself_says_so(open_site, serve):
    send(serve(site := open_site(outgoing={"recipients_per_hour": 40})), ["ham"], MANY)
    assert "50 at once, it needs a higher limit than 40" in list_accounts(site)[0].reason


def test_programs_that_a_rule_allows_count_only_if_they_also_leave(open_site, serve):
    add_rule(
        (site := open_site(policy=POLICY)).store, "allow", "north.example", "", {"signal": ["executable"]}
    )
    served, staff = serve(site), [f"u{n}@north.example" for n in range(30)]
    for login, others in [(ANN, []), (BOB, [FAR])] * 3:
        served.by_milter(letter(login, files={"a.exe": PROGRAM}), *staff, *others, login=login)
    assert paused(site) == [BOB]


@pytest.mark.parametrize(
    ("recipient", "header", "expected"),
    [
        ("u{}@north.example", b"", []),
        ("u{}%far.example@north.example", b"", ["sendmail"]),
        ("far.example!u{}@north.example", b"", ["sendmail"]),
        ("u{}@far.example", b"Received: from far.example by mx\r\n", ["sendmail-forwarded"]),
    ],
)
def test_a_programs_mail_counts_if_it_leaves_and_what_it_passes_on_counts_apart(
    open_site, serve, recipient, header, expected
):
    site, recipients = open_site(policy=POLICY), tuple(map(recipient.format, range(50)))
    envelope, gateway = Envelope("milter", ANN, recipients, local=True), serve(site).filter
    for _ in range(3):
        asyncio.run(gateway.check(header + letter(ANN, GTUBE), envelope))
    assert paused(site) == expected


def test_the_proxy_counts_the_login_whatever_the_sender_and_passes_nothing_of_a_paused_one(open_site, serve):
    with NextHop() as hop:
        served = serve(site := open_site(policy=POLICY, relay={"url": hop.url}))
        replies = [
            served.by_proxy(make_message("spam", n), *MANY, login=ANN, sender=f"u{n}@south.example")
            for n in range(900, 904)
        ]
    assert ([each.code for each in replies], len(hop.received), paused(site)) == (
        [250, 250, 451, 451],
        2,
        [ANN],
    )


def test_mail_passes_while_the_store_is_away(open_site, serve):
    served = serve(open_site())
    away = open_site(store={"url": "sqlite:////nonexistent/x.db"})
    served.filter._site = lambda: away
    assert send(served, ["ham"]) == ["accept"]


def test_administrators_are_told_once_and_a_domains_sees_and_resumes_only_its_own(
    trained, open_either, serve, installation
):
    with NextHop(script={"MAIL": "451 4.3.0 Later"}) as hop:
        readers = {
            "report": {"to": ["boss@host.example"]},
            "domains": {"north.example": {"report_to": [ANN, BOB]}},
        }
        site = open_either(policy=POLICY, mailer={"sender": "f@host.example", "url": hop.url}, **readers)
        for login in ANN, ZED:
            send(serve(site), ["spam"] * 3, MANY, login)
        with pytest.raises(Exception, match="refused"):
            tell_of_new(site)
        hop.script.clear()
        for _ in range(2):
            tell_of_new(site)
    told = sorted((each.recipients[0], ANN.encode() in each.message) for each in hop.received)
    assert told == [
        (BOB, True),
        ("boss@host.example", False),
        ("boss@host.example", True),
        ("postmaster@north.example", True),
        ("postmaster@south.example", False),
    ]
    south = Visitor(site).logged_in("s", "south.example")
    assert (ZED in south.read("/accounts"), "north" in south.read("/accounts") + south.read("/")) == (
        True,
        False,
    )
    assert south.api.post(f"/api/v1/accounts/{ANN}/resume").status_code == 404
    assert "can send again" in words(south.submit("/accounts/resume", name=ZED))
    assert paused(site) == [ANN]
    if not site.settings.store.url:
        assert installation.json("accounts", "list")[0]["messages"][0]["recipients"] == 50
        installation.run("accounts", "resume", ANN)
    else:
        forget(site.store, ANN, erase_mail=True)
    assert paused(site) == []


def test_a_program_between_customers_is_junked_and_no_field_of_the_users_stays(open_site, serve):
    message = FORGED + letter(ANN, files={"a.exe": PROGRAM})
    with NextHop(lmtp=True) as dovecot:
        served = serve(site := open_site(policy=POLICY, relay={"url": dovecot.url}))
        alone, mixed, leaving = (
            served.by_milter(message, *each, login=ANN) for each in ([ZED], [ZED, FAR], [FAR])
        )
    assert alone.message.startswith(b"X-Spam-Flag: YES")
    assert (mixed.recipients, b"X-Spam" in mixed.message) == ([FAR, "zed+Junk@south.example"], False)
    assert leaving.message == message.removeprefix(FORGED)
    assert not any(b"reason=allowed" in each.message for each in (alone, mixed))
    assert (
        len(wait_until(lambda: find_verdicts(site.store, "", "spam", scope="@south.example").verdicts[1:]))
        == 1
    )


def test_through_the_proxy_only_the_local_copy_gets_a_verdict(open_site, serve):
    with NextHop() as hop:
        served = serve(open_site(policy=POLICY, relay={"url": hop.url}))
        assert (
            served.by_proxy(FORGED + letter(ANN, files={"a.exe": PROGRAM}), ZED, FAR, login=ANN).code == 250
        )
    copies = {each.recipients[0]: each.message for each in hop.received}
    assert (copies[ZED].startswith(b"X-Spam-Flag: YES"), copies[FAR].startswith(b"Received")) == (True, True)
    assert b"reason=allowed" not in copies[ZED] + copies[FAR]


def test_one_customer_cannot_pass_for_another_or_make_them_trust_anybody(open_site):
    site = open_site(policy=POLICY)
    good = make_message("ham", 900)

    def verdict(sender, recipient):
        return judge(site, sent_as(sender, good), login=ANN, sender=ANN, recipients=(recipient,))

    assert "HG_AUTHENTICATED" in verdict(ANN, ZED).tests
    assert "HG_FORGERY" in verdict("boss@south.example", ZED).tests
    assert verdict("info@north.example", BOB).action == "deliver"
    deliver(site, sent_as(ZED, good), login=ANN, sender=ZED, recipients=(FAR,))
    assert [site.pipeline().senders.trusts(each, FAR) for each in (ZED, ANN)] == [False, True]
    deliver(site, sent_as(ANN, make_message("spam", 900)), login=ANN, sender=ANN, recipients=MANY)
    assert not site.pipeline().senders.trusts(ANN, MANY[0])


def test_a_bounce_of_mail_that_was_not_sent_is_a_signal_where_sent_mail_is_known(site):
    def is_stray(about):
        verdict = judge(site, bounce("MAILER-DAEMON@far.example", about), way_in="smtp", recipients=(ANN,))
        return "HG_STRAY_BOUNCE" in verdict.tests

    sent, forged = letter(ANN), letter(ANN)
    assert not is_stray(forged)
    deliver(site, sent, login=ANN, sender=ANN, recipients=(FAR,))
    assert (is_stray(sent), is_stray(forged)) == (False, True)
