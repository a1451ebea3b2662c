from dataclasses import fields

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import text

from hamguard_milter.admin.expiry import expire
from hamguard_milter.admin.messages.search import PAGE, find_verdicts, verdict_id
from hamguard_milter.feedback.reporters import forget
from hamguard_store.queries.log import terms
from hamguard_store.records import NewVerdict
from tests.mail import make_message
from tests.milter.acts import later
from tests.milter.web.visitor import deliver


@pytest.fixture
def site(open_site, store_url):
    return open_site(store={"url": store_url})


def mail(sender, subject, message_id="1@host.example"):
    return f"From: {sender}\r\nSubject: {subject}\r\nMessage-ID: <{message_id}>\r\n\r\nText\r\n".encode()


def found(site, query, **options):
    return [row.id for row in find_verdicts(site.store, query, **options).verdicts]


def test_a_message_is_found_by_each_of_its_names(site):
    message = mail(
        "Ada.Berg@lab.example.org", "Café invoice #4711: 会議の予定 สวัสดีครับ", "CA+b=9$x@mx.example"
    )
    wanted = deliver(site, message, ("bob+news@example.com",), sender="b-77@list.example", queue_id="4XyZ12")
    deliver(site, mail("bob@example.org", "Ada's 予約"), ("berg@lab.example.com",))
    for query in (
        *("ADA.BERG@lab.example.org", "<ada.berg@lab.example.org>", "ada.berg", "@lab.example.org"),
        *("bob@example.com", "bob+news@example.com", "b-77@list.example", "list.example"),
        *("invoice", "  CAFE   invoice ", '"café"', "#4711", "会議", "予定", "議", "สวัสดี"),
        *("<CA+b=9$x@mx.example>", "CA+b=9$x@mx.example", "4XyZ12:", wanted, f"id={wanted};"[3:]),
    ):
        assert found(site, query) == [wanted], query
    assert len(found(site, "example.org")) == len(found(site, "予")) == 2
    for query in "invoice absent", "ada.berg@example.org", "定予", "%", '" OR *', "\0", "'); --", "NEAR(a b)":
        assert found(site, query) == [], query


def test_a_name_or_a_pasted_line_finds_its_message(site):
    sender = "=?utf-8?q?M=C3=BCller=2C_Zo=C3=AB?= <zm@lab.example.org>"
    wanted = deliver(site, mail(sender, "Re: minutes", "a.1@mx.example"), queue_id="4XyZ12")
    deliver(site, mail("Zed <zed@lab.example.org>", "From here", "a.2@mx.example"))
    for query in (
        *("zoe muller", "Müller, Zoë", '"Müller, Zoë" <zm@lab.example.org>', "Zoë<zm@lab.example.org>"),
        *(f"From: {sender}", "from:zm@lab.example.org", "From: Zoë Müller\r\n", "mailto:zm@lab.example.org"),
        *(
            "Message-ID: <a.1@mx.example>",
            "Message-Id:\n <a.1@mx.example>",
            "4XyZ12: message-id=<a.1@mx.example>",
        ),
        *(
            f"id={wanted}",
            f'X-Hamguard: id={wanted}; model=none; reason=starter; note="No"',
            "Subject: Re: minutes",
        ),
    ):
        assert found(site, query) == [wanted], query
    logged = "Dec 27 13:19:26 mx postfix/qmgr[28972]: 4XyZ12: from=<a@b.test>, size=2249 (queue active)"
    assert found(site, logged) == found(site, f'{{"id": "{wanted}", "way_in": "smtp"}}') == [wanted]
    assert {verdict_id(site.store, each) for each in ("4xyz12", "<a.1@mx.example>")} == {wanted}
    assert found(site, "Message-ID:") == found(site, "id=") == []


@pytest.mark.parametrize("written", ["bücher.example", "xn--bcher-kva.example"])
def test_an_international_domain_is_found_in_either_form(site, written):
    wanted = deliver(site, mail(f"Shop, Inc <deals@{written}.>", "Offer"))
    for query in (
        "deals@bücher.example",
        "deals@xn--bcher-kva.example",
        "bücher.example",
        "xn--bcher-kva.example",
    ):
        assert found(site, query) == [wanted], query


def test_pages_run_from_the_newest_without_a_gap(site):
    ids = [deliver(site, mail("a@example.org", f"Note {n}")) for n in range(PAGE + 3)][::-1]
    for query in "", "note":
        older = find_verdicts(site.store, query).older
        assert found(site, query) + found(site, query, before=older) == ids
        assert find_verdicts(site.store, query, before=older).older is None


def test_a_search_can_be_narrowed_to_one_verdict(trained, open_site):
    site = open_site()
    ids = {label: deliver(site, make_message(label, 900)) for label in ("ham", "spam")}
    for label, key in ids.items():
        assert found(site, "", verdict=label) == found(site, "bob", verdict=label) == [key]


def test_erased_and_expired_verdicts_leave_the_index(site):
    deliver(later(site, days=-31), mail("a@example.org", "Old"))
    deliver(site, mail("a@example.org", "Private"), ("eve@example.com",))
    expire(site.store, site.settings.store)
    forget(site.store, "eve@example.com", erase_mail=True)
    kept = deliver(site, mail("a@example.org", "New"))  # On SQLite it takes a row number that was used.
    assert (found(site, "old"), found(site, "private"), found(site, "a@example.org")) == ([], [], [kept])
    with site.store.writing() as db:
        if db.dialect.name == "sqlite":
            db.execute(
                text("INSERT INTO verdict_search (verdict_search, rank) VALUES ('integrity-check', 1)")
            )


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters() | st.sampled_from("ab1.@- <>会議é")).filter(lambda subject: subject.strip()))
def test_a_subject_pasted_whole_finds_its_message(subject):
    blank = dict.fromkeys((field.name for field in fields(NewVerdict)), "")
    indexed = terms.of_verdict(NewVerdict(**blank | {"copies": (), "subject": subject})).split()
    assert set(terms.of_query(subject)) <= set(indexed) or not any(map(str.isalnum, subject))
