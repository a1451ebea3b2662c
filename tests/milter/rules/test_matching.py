import random
from datetime import UTC, datetime

import pytest

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.sender_rules import add_rule, list_rules
from hamguard_milter.rules.index import RuleIndex
from hamguard_milter.rules.terms import Matcher
from hamguard_store.records import Rule
from tests.letters import letter, zipped
from tests.mail import make_message
from tests.milter.acts import BOB, deliver, judge

MESSAGE = letter(
    "news-7@mail.shop.ru",
    "See https://go.tracker.example/x",
    {"a.zip": zipped({"Prices.XLSM": b"x"})},
    Subject="Große  GIFT card",
    List_Id="Offers <offers.shop.ru>",
    X_Mailer="Bulk Sender 2",
    X_Spam_Flag="YES",
    Reply_To="a@elsewhere.example",
)
ENVELOPE = {
    "way_in": "milter",
    "sender": "b-1@esp.example",
    "recipients": (BOB,),
    "client_address": "203.0.113.66",
}


def is_blocked(site, recipient=BOB):
    return judge(site, MESSAGE, **ENVELOPE | {"recipients": (recipient,)}).reason == "blocked"


@pytest.mark.parametrize(
    ("condition", "meets", "misses"),
    [
        ("", "*@*.ru", "*@*.r"),
        ("", "news-*@mail.shop.ru", "news-*@shop.ru"),
        ("", "NEWS-?@*", "news-??@*"),
        ("", "203.0.113.66", "203.0.113.6"),
        ("network", "203.0.112.0/23", "2001:db8::/32"),
        ("envelope", "b-*@esp.example", "<>"),
        ("list_id", "<offers.shop.ru>", "shop.ru"),
        ("subject", "grosse gift*d", "gift cards"),
        ("header", "x-mailer: bulk", "X-Mailer: mutt"),
        ("link", "tracker.example", "racker.example"),
        ("attachment", "xlsm", "xls"),
        ("signal", "HG_REPLY_TO_ELSEWHERE", "not reply_to_elsewhere"),
        ("old_filter", "spam", "ham"),
    ],
)
def test_each_kind_of_condition_meets_what_it_names_and_no_more(site, condition, meets, misses):
    for pattern in misses, meets:
        add_rule(
            site.store, "block", "" if condition else pattern, "", {condition: [pattern]} if condition else {}
        )
        assert is_blocked(site) == (pattern == meets)


def test_all_of_a_rules_conditions_must_hold(site):
    add_rule(site.store, "block", "shop.ru", "", {"subject": ["gift", "invoice"]})
    assert not is_blocked(site)


def test_a_users_rule_outranks_the_domains_and_that_the_sites(site):
    add_rule(site.store, "block", "news-7@mail.shop.ru")
    add_rule(site.store, "allow", "203.0.113.0/24", "@example.com")
    add_rule(site.store, "block", "*@*.ru", BOB)
    assert [is_blocked(site, each) for each in (BOB, "ann@example.com", "bob@example.net")] == [
        True,
        False,
        True,
    ]


def test_a_users_rule_reaches_their_aliases_and_not_a_group(open_site, tmp_path):
    (tmp_path / "virtual").write_bytes(
        b"\xef\xbb\xbfRobert@example.com  rob\r\n# People\r\nrob: bob\r\nteam@example.com bob,\r\n  ann\r\n"
    )
    site = open_site(policy={"aliases": [tmp_path / "virtual"]})
    add_rule(site.store, "block", "shop.ru", BOB)
    assert [is_blocked(site, f"{name}@example.com") for name in ("robert", "Rob+x", "team")] == [
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("sender", "recipient", "conditions", "why"),
    [
        ("a.example", "example.com", {}, "use --domain"),
        ("a.example", "ann", {}, "whole address"),
        ("a.example", "Everyone", {}, "name no recipient"),
        (r"/^spam\d+@/", "", {}, "regular expression"),
        ("300.1.1.1", "", {}, "not an IP address"),
        ("127.0.0.1", "", {}, "this machine"),
        ("", "", {"link": ["a.example/path"]}, "by its host"),
        ("", "", {"signal": ["spf_fial"]}, "spf_fail"),
        ("", "", {"signal": ["spf_pass", "spf_fail"]}, "No message has both"),
        ("", "", {"network": ["192.0.2.1", "192.0.2.2"]}, "one network"),
        ("", "", {"subject": ["*"]}, "every message"),
        ("", "", {"attachment": ["exe,bat"]}, "a rule for each"),
    ],
)
def test_a_rule_that_could_never_match_is_refused_with_the_reason(site, sender, recipient, conditions, why):
    with pytest.raises(HamguardError, match=why):
        add_rule(site.store, "block", sender, recipient, conditions)
    assert list_rules(site.store) == []


def test_the_index_finds_just_the_rules_that_trying_each_would():
    rng, now = random.Random(0), datetime.now(UTC)

    def word(letters):
        return "".join(rng.choices(letters, k=rng.randint(1, 10)))

    rules = [Rule("block", "", "", {"attachment": [word("aabé*?") + "b"]}, n, now) for n in range(300)]
    index, found = RuleIndex.of(rules), 0
    for _ in range(200):
        values = {"attachment": [word("aabé"), word("ab")]}.get
        expected = {rule.id for rule in rules if Matcher.of(rule).holds(values)}
        assert {each.id for each in index.matching(values, [""]).get("", ())} == expected
        found += len(expected)
    assert found > 200


def test_outgoing_mail_does_not_rebuild_the_rules(site, monkeypatch):
    add_rule(site.store, "block", "shop.ru")
    site.publish()
    monkeypatch.setattr(RuleIndex, "of", lambda rules: pytest.fail("The rules were rebuilt."))
    deliver(site, make_message("ham", 1), sender=BOB, login="bob", recipients=("far@example.net",))
    assert is_blocked(site)
    assert len(site.live.senders().contacts) > 0
