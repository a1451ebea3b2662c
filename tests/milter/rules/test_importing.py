import random
import re
from fnmatch import fnmatchcase

import pytest

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.sender_rules import import_rules
from hamguard_milter.rules.importing.entries import Reading
from hamguard_milter.rules.importing.files import read_rules
from hamguard_milter.rules.regexes import REGEX, globs
from tests.letters import letter
from tests.milter.acts import BOB, judge

SPAMASSASSIN = """\
# Our lists
whitelist_from *@partner.example dana@Plain.example# and no more
blacklist_from *@*.bounce.example /^x/
required_score 4.0
whitelist_from_rcvd a@b.example b.example
blocklist_subject gift card
unwhitelist_from dana@plain.example
if (0)
  blocklist_from off@a.example
  ifplugin Some::Other
  else
    blocklist_from nested@a.example
  endif
else
  blocklist_from on@a.example
endif # of if (0)
ifplugin Some::Other
  blocklist_from unknown@a.example
else
  blocklist_from unknown-too@a.example
endif
welcomelist_auth kept@a.example
unwelcomelist_from kept@a.example
"""
ACCESS = """\
partner.example
# A comment does not end an entry.
    OK
203.0.113        REJECT Go away,
  friend.example OK
spam.example     550 No
slow.example     DEFER
xyz              REJECT
slow.example     REJECT
number.example   550
"""


@pytest.fixture
def read(tmp_path):
    """The rules; the lines that are not carried over; and those that are, with a difference."""

    def read(content, name="list", own_domains=(), **reading):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        found = read_rules(tmp_path / name, Reading(**reading), "", own_domains)
        lines = [
            sorted({each.line.number for each in found.remarks if each.carried == carried})
            for carried in (False, True)
        ]
        return {words: rule.kind for words, rule in found.rules.items()}, *lines

    return read


@pytest.fixture
def served(open_site, tmp_path):
    """Imports a file, and gives a function from a message's particulars to what a rule does with it."""
    site = open_site(policy={"authserv_id": "mx.example.com"})

    def ruling(sender="a@other.example", envelope=None, result="pass", client="192.0.2.1", **fields):
        envelope = envelope or sender
        results = (
            f"mx.example.com; spf={result} smtp.mailfrom={envelope}; "
            f"dmarc={result} header.from={sender.partition('@')[2]}"
        )
        message = f"Authentication-Results: {results}\r\n".encode() + letter(sender, **fields)
        verdict = judge(
            site, message, way_in="milter", sender=envelope, recipients=(BOB,), client_address=client
        )
        return verdict.reason if verdict.reason in ("allowed", "blocked") else None

    def served(text, name="list", kind=None, match=None):
        (tmp_path / name).write_text(text)
        import_rules(site.store, tmp_path / name, kind, match, "", logins=False, dry_run=False)
        return ruling

    return served


def test_spamassassins_lists_decide_as_they_did(served):
    ruling = served(SPAMASSASSIN)
    assert ruling("a@partner.example") == ruling("kept@a.example") == "allowed"
    assert ruling(envelope="b-1@eu.bounce.example") == ruling("on@a.example") == "blocked"
    assert ruling(Subject="Your Gift Card") == "blocked"
    for sender in "a@sub.partner.example", "dana@plain.example", "off@a.example", "nested@a.example":
        assert ruling(sender) is None


@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n").replace(" ", "\t").upper(),
        lambda text: text.replace("\n", "\r").encode("utf-16"),
    ],
)
def test_each_line_that_is_left_is_named_however_the_file_was_saved(read, saved):
    assert read(saved(SPAMASSASSIN)) == (read(SPAMASSASSIN)[0], [3, 4, 5, 9, 12, 18, 20, 23], [])
    assert read(saved(ACCESS)) == (read(ACCESS)[0], [5, 7, 9, 10], [])


@pytest.mark.parametrize(
    ("line", "rules", "differs"),
    [
        ("blacklist_from spammer*", ["spammer*@*", "envelope spammer*@*"], False),
        (
            "whitelist_from_spf *a*",
            ["envelope *@*a* and signal spf_pass", "envelope *a*@* and signal spf_pass"],
            False,
        ),
        ("welcomelist_from_dkim a@b.example b.example", ["a@b.example and signal dkim_pass"], False),
        ("welcomelist_from_rcvd *@* [192.0.2]", ["network 192.0.2.0/24"], False),
        ("enlist_uri_host (BLOCK) a.example xyz", ["link a.example", "link *.xyz"], False),
        (r"blocklist_subject order \#1", ["subject order #1"], False),
        ("blocklist_subject ***SPAM***", ["subject spam"], True),
        ("blocklist_from a.example", ["a.example", "envelope a.example"], True),
        ("welcomelist_from *a.example", ["a.example", "envelope a.example"], True),
    ],
)
def test_a_spamassassin_entry_keeps_its_meaning_or_says_how_it_differs(read, line, rules, differs):
    found, left, different = read(line)
    assert (list(found), left, different) == (rules, [], [1] * differs)


def test_entries_that_cancelled_out_in_spamassassin_are_named(read):
    assert read("blocklist_from *@a.example\nwelcomelist_from ann@a.example")[1:] == ([], [2])


def test_an_access_table_decides_by_the_envelope_as_it_did(served):
    ruling = served(ACCESS, "blocked_senders")
    assert ruling(envelope="a@mail.partner.example") == "allowed"
    assert ruling(envelope="a@shop.xyz") == ruling(client="203.0.113.9") == "blocked"
    assert ruling("a@spam.example", envelope="a@other.example") is None
    assert ruling("a@friend.example") is ruling("a@slow.example") is ruling("a@number.example") is None


def test_in_a_table_of_regular_expressions_the_first_line_wins(read):
    table = (
        "/@a\\.example$/ REJECT\n/^ann@a\\.example$/ OK\n"
        "if /@b\\.example$/\n/^x/ REJECT\nendif\n!/@c\\.example$/ REJECT\n/^\\d+@/ REJECT\n"
    )
    assert read(table) == ({"envelope ?*@a.example": "block"}, [2, 4, 6, 7], [])
    assert read("192.0.2.0/24 REJECT\n192.0.2.1 OK") == ({"network 192.0.2.0/24": "block"}, [2], [])


def test_a_table_for_clients_gives_only_its_networks(read):
    table = "2001:db8:1 REJECT\nmail.a.example REJECT"
    assert read(table, "client_access") == ({"network 2001:db8:1::/48": "block"}, [2], [])


def test_rspamds_whitelist_modes_keep_their_side(served):
    ruling = served("bulk.example bl:1.0\nbank.example both:1.0\noff.example -1\n", "dmarc_whitelist.inc")
    assert ruling("a@bulk.example") is ruling("a@off.example") is None
    assert ruling("a@bank.example") == "allowed"
    assert ruling("a@bulk.example", result="fail") == ruling("a@bank.example", result="fail") == "blocked"


def test_a_map_is_for_either_sender_and_for_no_subdomain(served):
    ruling = served("a.example\n/^ole@(b|c)\\.example$/i\n/\\.ru$/i 2.0\n", "local_bl_from.map")
    assert ruling("x@a.example") == ruling(envelope="Ole@c.example") == ruling("x@y.ru") == "blocked"
    assert ruling("x@sub.a.example") is ruling("nicole@b.example") is ruling("x@y.run") is None


def test_an_anchor_ties_a_subject_to_its_end(served):
    ruling = served("/^\\*+ad/i\n/^win\\?/i\n/ now$/i\nOrder #12\n", kind="block", match="subject")
    assert ruling(Subject="Win? Yes") == ruling(Subject="Buy now") == ruling(Subject="order #12") == "blocked"
    for subject in "You win?", "Wine", "Let it snow", "Buy now or later", "Order 7":
        assert ruling(Subject=subject) is None


def test_the_patterns_match_just_what_the_regular_expression_does():
    rng, matched = random.Random(0), 0
    pieces = "a", "b", ".", r"\.", ".*", ".+", "a?", "[ab]", "(a|b.)", "(?:ab)?", "b{1,2}", "(^|a)", "|"
    for _ in range(300):
        body = rng.choice(["", "^"]) + "".join(rng.choices(pieces, k=3)) + rng.choice(["", "$"])
        try:
            patterns = globs(REGEX.fullmatch(f"/{body}/"), "link")
        except HamguardError:
            assert "(^|a)" in body
            continue
        for text in ("".join(rng.choices("ab.", k=rng.randint(1, 5))) for _ in range(20)):
            matched += (expected := bool(re.search(body, text)))
            assert any(fnmatchcase(text, each) for each in patterns) == expected, (body, text)
    assert matched > 1000


@pytest.mark.parametrize(
    "regex", ["/a+@/", "/(?!a)b/", "/[a-z]{9}/", "/(a/", "/a)/", "/[z-a]/", "/a b/x", "/.*/"]
)
def test_a_regular_expression_that_no_pattern_equals_is_left(read, regex):
    assert read(regex, kind="block") == ({}, [1], [])


def test_a_plain_list_takes_its_kind_from_the_option_or_the_files_name(read):
    text = "a.example 5.0\n\nDana <d@b.example>\nc.example; 192.0.2.0/24 # office\nxyz\n*@d.example\n"
    words = "a.example", "d@b.example", "c.example", "network 192.0.2.0/24", "*@*.xyz", "?*@d.example"
    assert read(text, "blacklist.txt") == (dict.fromkeys(words, "block"), [], [5])
    assert read(text, kind="allow") == (dict.fromkeys(words, "allow"), [], [5])
    assert read(text) == ({}, [1, 3, 4, 5, 6], [])
    assert read("192.0.2.1", kind="block", match="link")[0] == {"link 192.0.2.1": "block"}
    assert read("a.example", kind="block", subdomains=False)[0] == {"?*@a.example": "block"}


@pytest.mark.parametrize(
    "line",
    [
        "email",
        "Family",
        "1. a.example",
        "192.0.2.1-192.0.2.9",
        "a.example,block",
        "a.example BAD_SENDER:5",
        "Kept by ann@a.example since May",
        b"\xe9@a.example",
    ],
)
def test_a_line_that_is_no_plain_entry_gives_no_rule(read, line):
    assert read(line, kind="allow") == ({}, [1], [])


def test_a_remark_needs_its_sign_or_a_cell_of_its_own(read):
    text = "a.example reported by ann@b.example\nc.example # by ann@b.example\nd@d.example,Dana Berg"
    assert read(text, kind="block") == ({"c.example": "block", "d@d.example": "block"}, [1], [3])


@pytest.mark.parametrize("name", ["not_allowed.txt", "disallowed", "never_block.map", "blackberry.txt"])
def test_a_name_that_may_mean_the_opposite_gives_no_kind(read, name):
    assert read("a.example", name) == ({}, [1], [])


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Name,Email\nAnna Berg,anna@a.example\nBlock,ole@b.example\nNobody,\n", [4]),
        ('anna.berg,anna@a.example,www.a.example\n"Lund, Ole",ole@b.example\n', []),
        ('"Berg, Anna" <anna@a.example>; Ole <ole@b.example>', []),
        (
            "Email list, May;\n\nName;E-Mail-Adresse\nBerg, Anna;anna@a.example\n;\nOle;mailto:ole@b.example",
            [1],
        ),
        (
            "First Name,Notes,E-mail Address,E-mail Type,E-mail Display Name,E-mail 2 Address,Web Page\n"
            'Anna,"Ask\nx@c.example",anna@a.example,SMTP,Anna (anna@a.example),ole@b.example,c.example\n'
            "Eve,,/o=Corp/cn=eve,EX,Eve,,\n",
            [4],
        ),
        ("Name,E-mail 1 - Label,E-mail 1 - Value\nAnna,* Home,anna@a.example ::: ole@b.example\n", []),
        ('Name\tPrimary Email\tSecondary Email\nA\tanna@a.example\tole@b.example\n"B\tx@c.example\n\n', [3]),
        (
            "BEGIN:VCARD\nitem1.EMAIL;PREF:anna@a.ex\n ample\nEMAIL:ole@b.example\nURL:c.example",
            [],
        ),
        (
            "dn: mail=anna@a.example\nmail: anna@a.example\nmozillaSecondEmail: ole@b.example\n\ndn: cn=B",
            [5],
        ),
    ],
)
def test_an_address_book_gives_a_rule_for_each_address_and_no_other(read, text, left):
    assert read(text, kind="allow")[:2] == ({"anna@a.example": "allow", "ole@b.example": "allow"}, left)


def test_a_block_of_the_sites_own_domain_is_left_to_the_policy(read):
    text = "example.com\n*@example.com\nformer@example.com"
    assert read(text, own_domains=["example.com"], kind="block") == (
        {"former@example.com": "block"},
        [1, 2],
        [],
    )


def test_a_compiled_table_is_refused(read):
    with pytest.raises(HamguardError, match="compiled table"):
        read(b"\0\0\0\0a\x15\x06\0")


def test_the_command_names_each_line_that_it_leaves_and_can_be_repeated(installation, tmp_path):
    (tmp_path / "access").write_text(ACCESS)
    for _ in range(2):
        output = installation.run("rules", "import", tmp_path / "access", "--domain", "example.com").stdout
        assert "Line 7 is not carried over: slow.example" in output
    assert "4 of them were there already" in output
    assert [rule["recipient"] for rule in installation.json("rules", "list")] == ["@example.com"] * 4


@pytest.mark.parametrize("name", ["sender_blacklist", "sender_whitelist"])
def test_a_restriction_class_gives_no_rule(read, name):
    classes = "a.example permissive\nb@b.example\tfreemail_check\nc@c.example greylist, permit\n/d$/ strict\n"
    assert read(classes, name) == ({}, [1, 2, 3, 4], [])
    assert read(f"{classes}e.example REJECT", name) == ({"envelope e.example": "block"}, [1, 2, 3, 4], [])


def test_a_regular_expression_in_a_table_can_have_another_delimiter(read):
    table = "~^a/b@a\\.example$~ REJECT\n|@b\\.example$| REJECT\n%^c@b\\.example$% OK"
    assert read(table) == ({"envelope a/b@a.example": "block", "envelope ?*@b.example": "block"}, [3], [])


def test_a_quoted_key_is_left_for_its_space(tmp_path):
    (tmp_path / "access").write_text('"john smith"@a.example REJECT')
    [remark] = read_rules(tmp_path / "access", Reading(), "").remarks
    assert "has a space" in remark.reason


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("helo_access", "203.0.113.5 REJECT You are not me"),
        ("bogus_mx.cidr", "192.168.0.0/16 REJECT"),
        ("nameservers.cidr", "192.0.2.0/24 REJECT"),
        ("rbl_override", "a.example OK ask postmaster@b.example"),
        ("bad_urls.map", "203.0.113.77"),
        ("surbl-whitelist.inc.local", "a.example"),
        ("greylist-whitelist-domains.inc", "a.example"),
        ("redirectors.inc", "a.example"),
        ("blocked_filetypes.map", "com"),
        ("blocked_filetypes.txt", "com"),
        ("rcpt_access", "a@a.example REJECT"),
    ],
)
def test_a_file_that_may_have_had_another_use_asks_for_match(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    found = read_rules(tmp_path / name, Reading("block"), "")
    assert not found.rules
    assert ["--match" in each.reason for each in found.remarks] == [True]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("local_bl_domains.map.inc", "a.example"),
        ("our_from.map", "a.example"),
        ("old.map", "b.example\na@a.example"),
        ("partners.txt", "a.example"),
        ("office_ips.map", "192.0.2.1"),
        ("postscreen_access.cidr", "192.0.2.0/24 reject"),
    ],
)
def test_a_file_whose_use_is_plain_needs_no_match(read, name, text):
    assert read(text, name, kind="block")[1:] == ([], [])


def test_match_says_that_a_table_is_for_clients(read):
    expected = {"network 192.0.2.0/24": "allow"}, [2], []
    assert read("192.0.2 OK\na.example OK", "rbl_override", match="network") == expected
    assert read("192.0.2.0/24\na.example", "office.map", kind="allow", match="network") == expected


def test_a_network_in_a_table_for_senders_is_named(read):
    assert read("192.0.2.1 REJECT", "sender_access") == ({"network 192.0.2.1/32": "block"}, [], [1])


def test_a_public_suffix_in_a_map_covers_the_domains_under_it(served, read):
    ruling = served("com.cn\nshop.co.uk\n", "blacklist_tld.map")
    assert ruling("a@shop.com.cn") == ruling("a@shop.co.uk") == "blocked"
    assert ruling("a@sub.shop.co.uk") is None
    assert read("com.cn", "blacklist_tld.map")[1:] == ([], [1])


@pytest.mark.parametrize(
    ("headings", "cells", "left"),
    [
        ("Email (optional),Account owner email,Notes", "ann@a.example,rep@b.example,x", [1]),
        ("Verified email,Assistant email", "ann@a.example,pa@b.example", [1]),
        ("Email,Work email (optional),Email verified", ",ann@a.example,yes", []),
        ("User principal name,Alternate email address", "ann@b.example,ann@a.example", [1]),
        ("Email", "ann@a.example,ann@b.example", [1]),
    ],
)
def test_a_column_with_addresses_is_read_or_named(read, headings, cells, left):
    assert read(f"Name,{headings}\nAnn,{cells}", kind="allow") == ({"ann@a.example": "allow"}, left, [])


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("BEGIN:VCARD\nEMAIL;HOME;ENCODING=QUOTED-PRINTABLE:j=C3=B6rg@a.org", []),
        ("BEGIN:VCARD\nEMAIL;QUOTED-PRINTABLE:j=C3=B6rg@a.o=\nrg\nEMAIL;QUOTED-PRINTABLE:j=F6@a.org", [4]),
        ("dn: cn=J\nmail:: asO2cmdAYS5vcmc=\nmail:: a", [3]),
    ],
)
def test_an_encoded_address_is_decoded_or_named(read, text, left):
    assert read(text, kind="allow") == ({"jörg@a.org": "allow"}, left, [])


def test_a_header_check_on_an_encoded_word_is_left(read):
    assert read(r"/^Subject: =\?big5\?/ REJECT", "header_checks", match="subject") == ({}, [1], [])
