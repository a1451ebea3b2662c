import pytest

from hamguard_learner.errors import HamguardError
from hamguard_milter.rules.importing import read_rules

SPAMASSASSIN = """\
# Our lists
whitelist_from *@partner.example dana@Plain.example
welcomelist_auth bank.example
blacklist_from *@*.ru /^x/
required_score 4.0
whitelist_from_rcvd a@b.example b.example
blocklist_subject gift card
unwhitelist_from dana@plain.example
"""
ACCESS = """\
partner.example  OK
203.0.113        REJECT Go away
spam@            550 No
slow.example     DEFER
"""


def imported(tmp_path, content, name="list", kind=None, match="sender"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    found = read_rules(tmp_path / name, kind, match, "")
    return {words: rule.kind for words, (_, rule) in found.rules.items()}, [
        each.line for each in found.skipped
    ]


@pytest.mark.parametrize(
    "saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n").replace(" ", "\t").upper()]
)
def test_spamassassins_lists_are_read_however_they_were_saved(tmp_path, saved):
    rules = {
        "partner.example": "allow",
        "bank.example": "allow",
        "*@*.ru": "block",
        "subject gift card": "block",
    }
    assert imported(tmp_path, saved(SPAMASSASSIN)) == (rules, [4, 5, 6])


def test_a_postfix_access_table_is_read(tmp_path):
    rules = {"partner.example": "allow", "network 203.0.113.0/24": "block", "spam@*": "block"}
    assert imported(tmp_path, ACCESS) == (rules, [4])


def test_a_map_or_plain_list_takes_its_kind_from_the_option_or_the_files_name(tmp_path):
    text = "a.example 5.0\n\nDana <d@b.example>\nc.example; 192.0.2.0/24 # office\n"
    words = "a.example", "d@b.example", "c.example", "network 192.0.2.0/24"
    assert imported(tmp_path, text, "local_blacklist.map") == (dict.fromkeys(words, "block"), [])
    assert imported(tmp_path, text, kind="allow") == (dict.fromkeys(words, "allow"), [])
    assert imported(tmp_path, text) == ({}, [1, 3, 4])
    assert imported(tmp_path, "a.example", kind="block", match="link") == ({"link a.example": "block"}, [])


@pytest.mark.parametrize("name", ["not_allowed.txt", "disallowed", "never_block.map", "blackberry.txt"])
def test_a_name_that_may_mean_the_opposite_gives_no_kind(tmp_path, name):
    assert imported(tmp_path, "a.example", name) == ({}, [1])


def test_spamassassins_patterns_are_on_the_whole_address(tmp_path):
    rules, _ = imported(tmp_path, "blacklist_from spammer* *casino*")
    assert list(rules) == ["spammer*@*", "*casino*@*", "*@*casino*"]


def test_an_address_among_envelope_senders_is_a_network(tmp_path):
    rules, _ = imported(tmp_path, "203.0.113.9 REJECT\n2001:db8::/32 REJECT", match="envelope")
    assert list(rules) == ["network 203.0.113.9/32", "network 2001:db8::/32"]


def test_a_block_of_the_sites_own_domain_is_left_to_the_policy(tmp_path):
    (tmp_path / "access").write_text("example.com REJECT\nformer@example.com REJECT")
    found = read_rules(tmp_path / "access", None, "sender", "", ["example.com"])
    assert list(found.rules) == ["former@example.com"]
    assert "policy.forgery" in found.skipped[0].reason


def test_a_compiled_table_is_refused(tmp_path):
    with pytest.raises(HamguardError, match="compiled table"):
        imported(tmp_path, b"\0\0\0\0a\x15\x06\0")


def test_the_command_names_each_line_that_it_leaves_and_can_be_repeated(installation, tmp_path):
    (tmp_path / "access").write_text(ACCESS)
    for _ in range(2):
        output = installation.run("rules", "import", tmp_path / "access", "--domain", "example.com").stdout
        assert "Line 4 is not carried over: slow.example" in output
    assert "3 of them were there already" in output
    assert [rule["recipient"] for rule in installation.json("rules", "list")] == ["@example.com"] * 3
