"""A user's rules follow them through aliases, extensions and either spelling of a domain."""

import pytest

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.doctor.checks import examine_checks
from hamguard_milter.admin.sender_rules import add_rule, list_rules
from hamguard_milter.envelope import without_extension
from hamguard_milter.feedback.reporters import forget
from tests.letters import letter
from tests.milter.acts import judge

TABLE = """# Who gets what
info@bücher.example bea@example.com
kontakt@xn--bcher-kva.example bea+web@example.com
bea+shop@example.com
  tom@example.com
"""


@pytest.fixture
def table(tmp_path):
    (tmp_path / "virtual").write_text(TABLE)
    return tmp_path / "virtual"


def blocked(site, *recipients):
    return [each for each in recipients if judge(site, letter(), recipients=(each,)).reason == "blocked"]


def test_rules_follow_an_alias_and_a_user_in_either_spelling(open_site, table):
    site = open_site(policy={"aliases": [table]})
    for user in "bea@example.com", "eva@bücher.example", "kim@xn--bcher-kva.example":
        add_rule(site.store, "block", "partner.example", user)
    for domain in "bücher.example", "XN--bcher-kva.example":
        theirs = [f"{name}@{domain}" for name in ("info", "kontakt", "info+x", "eva", "kim")]
        assert blocked(site, *theirs, f"tom@{domain}", "eva@example.com") == theirs


def test_an_extension_with_an_entry_of_its_own_is_not_the_users(open_site, table):
    site = open_site(policy={"aliases": [table]})
    add_rule(site.store, "block", "partner.example", "bea@example.com")
    assert blocked(site, "bea+shop@example.com", "bea+news@example.com") == ["bea+news@example.com"]
    add_rule(site.store, "block", "partner.example", "tom@example.com")
    assert blocked(site, "bea+shop@example.com")


@pytest.mark.parametrize(("delimiter", "expected"), [("+", "+"), ("-", "-"), ("+-_", "+-_"), ("", "")])
def test_an_extension_begins_at_any_of_the_sites_delimiters(open_site, delimiter, expected):
    site = open_site(policy={"recipient_delimiter": delimiter, "exempt": ["abuse@"]})
    for user in "bea@example.com", "abuse@example.com":
        add_rule(site.store, "block", "partner.example", user)
    assert "".join(each for each in "+-_" if blocked(site, f"bea{each}news@example.com")) == expected
    assert not blocked(site, "bea-news@other.example", *(f"abuse{each}x@example.com" for each in "+-_"))


@pytest.mark.parametrize("name", ["owner-club", "club-request", "mailer-daemon", "-x", "bea"])
def test_names_that_postfix_keeps_whole_are_not_split(name):
    assert without_extension(f"{name}@my-site.example", "+-") == f"{name}@my-site.example"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_table_means_the_same_however_it_was_saved(open_site, table, encoding, line_end):
    table.write_bytes(TABLE.replace("\n", line_end).encode(encoding))
    site = open_site(policy={"aliases": [table]})
    add_rule(site.store, "block", "partner.example", "tom@example.com")
    assert blocked(site, "bea+shop@example.com")
    assert list(examine_checks(site.options))[-1].message.endswith(": 3.")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TABLE.encode("utf-16-le"), "UTF-16"),
        (b"info@example.com,bea@example.com\n", "No line"),
        (b"/^info@.*$/ bea@example.com\n", "patterns"),
        (b"user = postfix\nquery = SELECT 1\n", "database"),
    ],
)
def test_a_table_that_cannot_be_read_is_named_with_the_cause(open_site, installation, table, content, cause):
    table.write_bytes(content)
    site = open_site(policy={"aliases": [table]})
    finding = list(examine_checks(site.options))[-1]
    assert (finding.state, cause in finding.message) == ("failed", True)
    assert judge(site, letter()).reason == "starter"
    installation.configure(policy={"aliases": [str(table)]})
    done = installation.run("config", "check", check=False)
    assert (done.returncode, cause in done.stderr, done.stdout) == (1, True, "")


def test_a_rule_for_an_address_with_an_extension_is_for_that_address_alone(site):
    rule = add_rule(site.store, "block", "partner.example", "Bea+Shop@example.com")
    assert rule.recipient == "bea+shop@example.com"
    assert blocked(site, rule.recipient, "bea@example.com", "bea+news@example.com") == [rule.recipient]
    add_rule(site.store, "block", "partner.example", "bea@example.com")
    other = add_rule(site.store, "block", "partner.example", "bea+shop@other.example")
    with pytest.raises(HamguardError, match="would erase all of"):
        forget(site.store, rule.recipient, erase_mail=True)
    forget(site.store, "bea@example.com", erase_mail=True)
    assert [each.id for each in list_rules(site.store)] == [other.id]
