"""Each recipient's own verdict, from the real filter through each protocol."""

from contextlib import closing

import pytest

from hamguard_milter.admin.sender_rules import add_rule
from hamguard_milter.server.gateway import Gateway
from tests.letters import PROGRAM, letter
from tests.mail import make_message
from tests.milter.acts import deliver, judge, report
from tests.peers import DROP, NextHop, milter_send, smtp_send

ANN, BEN, CY = EVERYONE = "ann@example.com", "ben@example.com", "cy@example.com"
POSTMASTER = "postmaster@example.com"
HAM, SPAM = letter(To="staff@example.com"), make_message("spam", 900)


@pytest.fixture
def gateway(trained, site):
    """Ann blocks the sender of HAM, and Cy allows SPAM."""
    add_rule(site.store, "block", "partner.example", ANN)
    add_rule(site.store, "allow", "", CY, {"header": ["Message-ID: .900@"]})
    site.publish()
    with closing(Gateway(lambda: site)) as gateway:
        yield gateway


def copies(hop):
    """Each as its recipient, and whether it is flagged."""
    return sorted(
        (recipient, each.message.startswith(b"X-Spam-Flag: YES"))
        for each in hop.received
        for recipient in each.recipients
    )


@pytest.mark.parametrize("lmtp", [False, True])
@pytest.mark.parametrize(("message", "junked"), [(HAM, {ANN}), (SPAM, {ANN, BEN})], ids=["ham", "spam"])
def test_the_proxy_sends_a_copy_for_each_verdict_and_none_names_a_recipient(
    gateway, start, lmtp, message, junked
):
    rig = start(NextHop(lmtp), filter=gateway)
    assert smtp_send(rig.smtp, message, recipients=EVERYONE).code == 250
    assert copies(rig.hop) == [(each, each in junked) for each in EVERYONE]
    for each in rig.hop.received:
        assert each.message.endswith(message)
        assert b"@" not in each.message.removesuffix(message)


@pytest.mark.parametrize("fault", ["451 Later", DROP])
def test_after_a_split_delivery_fails_halfway_the_retry_gives_each_their_own_verdict(gateway, start, fault):
    rig = start(NextHop(lmtp=True, script={f". {BEN}": fault}), filter=gateway)
    assert smtp_send(rig.smtp, HAM, recipients=EVERYONE).code == 451
    rig.hop.script.clear()
    rig.hop.received.clear()
    assert smtp_send(rig.smtp, b"Received: once more\r\n" + HAM, recipients=EVERYONE).code == 250
    assert copies(rig.hop) == [(ANN, True), (BEN, False), (CY, False)]


def test_each_maildir_gets_the_message_in_its_owners_folder(gateway, start):
    rig = start(filter=gateway)
    assert smtp_send(rig.smtp, HAM, recipients=EVERYONE).code == 250
    folders = sorted(str(path.parent.relative_to(rig.home.mail)) for path in rig.home.mail.glob("**/new/*"))
    assert folders == [f"{ANN}/.Junk/new", f"{BEN}/new", f"{CY}/new"]


def test_the_milter_moves_only_those_for_whom_it_is_spam_and_its_header_tells_of_no_rule(gateway, start):
    rig = start(NextHop(lmtp=True), filter=gateway)
    result = milter_send(rig.milter, SPAM, recipients=EVERYONE)
    assert sorted(result.recipients) == ["ann+Junk@example.com", "ben+Junk@example.com", CY]
    added = result.message.removesuffix(SPAM).lower()
    assert not any(word in added for word in (b"x-spam-flag", b"allow", b"@"))


def test_a_recipient_whose_junk_address_is_not_confirmed_keeps_the_copy(gateway, start):
    rig = start(NextHop(lmtp=True, script={"RCPT": "550 No such user"}), filter=gateway)
    result = milter_send(rig.milter, HAM, recipients=EVERYONE)
    assert (result.outcome, tuple(result.recipients)) == ("accept", EVERYONE)
    assert b"X-Spam-Flag" not in result.message


ALIASES = """\
sales@example.com   ann@example.com, team@example.com
team@example.com    ben@example.com
away@example.com    ann@example.com, ann@elsewhere.example
robot@example.com   "|/usr/bin/robot"
typo@example.com    ann@example.com, nobody@example.com
loop@example.com    pool@example.com
pool@example.com    loop@example.com
"""
NO_MAILBOXES = {
    f"RCPT {name}+Junk@example.com": "550 No such user"
    for name in ("sales", "away", "robot", "typo", "nobody", "loop")
}


@pytest.fixture
def with_aliases(trained, open_site, start, tmp_path):
    """postmaster@ is exempt. Sends a message to it and another address, through the milter."""
    (tmp_path / "virtual").write_text(ALIASES)
    site = open_site(policy={"aliases": [tmp_path / "virtual"], "exempt": ["postmaster@"]})
    site.publish()
    with closing(Gateway(lambda: site)) as gateway:
        rig = start(NextHop(lmtp=True, script=NO_MAILBOXES), filter=gateway)
        yield lambda message, other: milter_send(rig.milter, message, recipients=(POSTMASTER, other))


def test_the_milter_moves_an_alias_to_the_junk_of_each_of_its_mailboxes(with_aliases):
    result = with_aliases(SPAM, "sales@example.com")
    assert sorted(result.recipients) == ["ann+Junk@example.com", "ben+Junk@example.com", POSTMASTER]


def test_the_milter_puts_junk_in_place_of_an_extension(with_aliases):
    assert list(with_aliases(SPAM, "ann+shop@example.com").recipients) == [POSTMASTER, "ann+Junk@example.com"]


@pytest.mark.parametrize("name", ["away", "robot", "typo", "loop"])
def test_an_address_that_cannot_be_moved_whole_is_left_and_still_gets_no_program(with_aliases, name):
    address = f"{name}@example.com"
    for message, flagged in (SPAM, False), (letter(files={"a.exe": PROGRAM}), True):
        result = with_aliases(message, address)
        assert list(result.recipients) == [POSTMASTER, address]
        assert (b"X-Spam-Flag: YES" in result.message) == flagged


def test_users_who_disagree_about_a_newsletter_each_get_it_where_they_put_it(trained, site):
    def issue(n):
        return b"From: news@club.example\r\n" + make_message("ham", n).split(b"\r\n", 2)[2]

    deliver(site, issue(900), recipients=EVERYONE)
    report(site, issue(900), "spam", ANN)
    report(site, issue(900), "ham", BEN)
    verdict = judge(site, issue(901), way_in="smtp", recipients=EVERYONE)
    own = [(verdict.for_recipient(each).action, verdict.for_recipient(each).reason) for each in EVERYONE]
    assert own == [("junk", "choice"), ("deliver", "choice"), ("deliver", "model")]
