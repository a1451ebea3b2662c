import pytest

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.sender_rules import add_rule, dead_rules, describe
from hamguard_milter.rules.parsing import parse_rule
from hamguard_milter.rules.terms import in_words
from hamguard_store.queries.people import rules
from hamguard_store.records import NewRule
from tests.letters import letter
from tests.milter.acts import judge


def typed(field, text):
    return (text, "", {}) if field == "sender" else ("", "", {field: [text]})


def is_blocked(site, **fields):
    return judge(site, letter(**fields)).reason == "blocked"


def store_as_before(site, sender="", **conditions):
    with site.store.writing() as db:
        return rules.add(db, NewRule("block", sender, "", conditions), site.store.now()).id


@pytest.mark.parametrize(
    ("text", "meets", "misses"),
    [
        ("***SPAM***", "Re: ***Spam*** offer", "Our antispam plan"),
        (r"\*new\* offer\?", "A *new* offer?", "A new offer!"),
        (" sex ", "Hot sex now", "Sussex meeting"),
        ("* sex *", "Hot sex now", "Sussex meeting"),
        ("US$", "Win US$ 5", "Join us"),
        ("/invoice$/", "Your invoice", "Invoice 7"),
        ("中奖？", "中奖?", "中奖了"),
        ("gift*c?rd", "Gift *c?rd", "Gift crd"),
        ("/^urgent:/i", "URGENT: pay", "Not urgent: lunch"),
    ],
)
def test_a_subject_meets_what_was_typed(site, text, meets, misses):
    add_rule(site.store, "block", *typed("subject", text))
    assert (is_blocked(site, Subject=meets), is_blocked(site, Subject=misses)) == (True, False)


@pytest.mark.parametrize(
    ("field", "text", "confirmed"),
    [
        ("sender", "MAILTO:Ann%2Bx@a.example?subject=Hi", "ann+x@a.example"),
        ("sender", "*@a.example", "a.example"),
        ("sender", r"/^ann@a\.example$/i", "ann@a.example"),
        ("envelope", "mailto:ann@a.example", "envelope ann@a.example"),
        ("network", "::ffff:192.0.2.1", "network 192.0.2.1/32"),
        ("subject", "***SPAM***", "subject ***spam***"),
        ("header", "X-Level: *****", "header x-level: *****"),
        ("header", "X-Spam-Status: score=?.?", "header x-spam-status: score=?.?"),
        ("sender", "ann%b.example@a.example", "ann%b.example@a.example"),
        ("attachment", "tar.gz", "attachment *.tar.gz"),
        ("attachment", ".doc?", "attachment *.doc?"),
        ("attachment", "Invoice v1.2 (copy).pdf", "attachment invoice v1.2 (copy).pdf"),
        ("attachment", "image/*", "attachment image/*"),
    ],
)
def test_the_confirmation_is_what_was_meant(field, text, confirmed):
    assert in_words(parse_rule("block", *typed(field, text))) == confirmed


@pytest.mark.parametrize(
    ("field", "texts"),
    [
        ("attachment", [".docm .xlsm", "docm xlsm", "*.docm *.xlsm", "docm/xlsm", "a.pdf b.pdf", '"docm"']),
        ("attachment", ["docm or xlsm", "*.doc[mx]", "docm+xlsm", "image/png image/gif", "docm .xlsm"]),
        (
            "sender",
            ["ann,bob@a.example", "smtp:ann@a.example", "Ann <a@a.example>", "https://a.example", "news"],
        ),
        ("list_id", ["a.example,b.example", "<a.example> <b.example>", '"a.example"', "list-id:a.example"]),
        ("sender", ["%@a.example", "news%@a.example"]),
        ("link", ["https://a.example?id", "a.example b.example"]),
        ("subject", ["viagra|cialis", r"\bfree\b", "???", "/a|b/"]),
    ],
)
def test_what_would_not_match_as_it_was_meant_is_refused(field, texts):
    for text in texts:
        with pytest.raises(HamguardError):
            pytest.fail(in_words(parse_rule("block", *typed(field, text))))


def test_a_second_extension_is_not_taken_for_the_sender():
    with pytest.raises(HamguardError, match="a rule for each"):
        parse_rule("block", ".xlsm", "", {"attachment": [".docm"]})


@pytest.mark.parametrize(
    ("field", "text", "note"),
    [
        ("subject", "*SPAM*", "stands for any text"),
        ("subject", '"gift card"', "quotation marks"),
        ("subject", " sex ", "space before or after"),
        ("header", "Subject: sex ", "space before or after"),
        ("subject", "invoice$", "/invoice$/"),
        ("sender", "spammer*", "sender's domain"),
        ("network", "192.0.2.9/24", "all of 192.0.2.0/24"),
    ],
)
def test_the_confirmation_says_which_of_two_meanings_was_taken(site, field, text, note):
    assert note in describe(add_rule(site.store, "block", *typed(field, text)), site.options)


def test_stars_in_a_rule_that_was_stored_earlier_are_still_wildcards(site):
    store_as_before(site, subject=["gift**card"])
    assert is_blocked(site, Subject="A gift in a card")


def test_stored_rules_that_were_misread_are_named(site):
    dead = {store_as_before(site, "mailto:a@a.example"), store_as_before(site, attachment=[".docm .xlsm"])}
    store_as_before(site, "?*@a.example", attachment=["*.docm"])
    assert dead_rules(site.store, logins=False).keys() == dead


@pytest.mark.parametrize(
    ("field", "text"),
    [("header", "Subject: =?koi8-r?"), ("subject", r"/^=\?big5\?/"), ("subject", "utf-8?B?")],
)
def test_a_rule_on_an_encoded_word_is_refused(field, text):
    with pytest.raises(HamguardError, match="decoded"):
        parse_rule("block", *typed(field, text))


def test_a_stored_rule_on_an_encoded_word_is_named(site):
    dead = store_as_before(site, header=["subject: =?koi8-r?"])
    assert "decoded" in dead_rules(site.store, logins=False)[dead]
