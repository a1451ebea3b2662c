"""Hosted domains: their own budgets and modes, and administrators who see nothing of another's."""

import re

import pytest

from hamguard_milter.admin.sender_rules import add_rule, list_rules
from hamguard_milter.admin.status.domain import read_domain_status
from hamguard_milter.admin.tokens import create_token
from tests.mail import make_message
from tests.milter.acts import judge
from tests.milter.web.visitor import Visitor, deliver, with_subject

ANN, ZED = "ann@one.example", "zed@two.example"


@pytest.fixture
def site(trained, open_site, store_url):
    return open_site(store={"url": store_url})


@pytest.fixture
def mail(site):
    """The ids of a message to each domain, and of one to both."""
    to = {"ours": (ANN,), "secret": (ZED,), "shared": (ANN, ZED)}
    return {
        name: deliver(site, with_subject(make_message("ham", n), f"About {name} things"), recipients)
        for n, (name, recipients) in enumerate(to.items(), 900)
    }


@pytest.fixture
def admin(site):
    """Of one.example, in the console and with the API."""
    visitor, token = Visitor(site), create_token(site.store, "ola", "domain", "one.example")
    assert visitor.submit("/login", token=token).url.path == "/"
    visitor.headers["Authorization"] = f"Bearer {token}"
    return visitor


def test_each_domain_has_its_own_budget_and_mode(trained, open_site):
    site = open_site(domains={"one": {"example": {"max_fpr": 0.4}}, "two.example": {"shadow": True}})
    junked = dict.fromkeys((ANN, ZED, "bob@example.com"), 0)
    for n in range(900, 1000):
        doubtful = make_message("ham", n)[:450] + make_message("spam", n)[300 : 300 + 3 * (n - 900)]
        verdict = judge(site, doubtful, way_in="smtp", recipients=tuple(junked))
        for each in junked:
            junked[each] += verdict.for_recipient(each).action == "junk"
    assert junked[ANN] > junked["bob@example.com"] >= junked[ZED] == 0
    one, two = (read_domain_status(site, name) for name in ("one.example", "two.example"))
    assert (one.max_fpr, one.shadow, two.max_fpr, two.shadow) == (0.4, False, 0.002, True)


def test_a_domains_administrator_sees_only_its_mail_rules_and_figures(site, mail, admin):
    theirs = add_rule(site.store, "block", "secret.example", ZED)
    assert admin.get("/api/v1/domains/one.example").json()["messages"] == 2
    assert "About ours things" in admin.read("/messages")
    for path in (
        "/",
        "/messages",
        "/messages?q=things",
        f"/messages/{mail['shared']}",
        "/rules",
        "/api/v1/rules",
    ):
        assert not re.search("secret|two.example", admin.read(path)), path
    assert "things" not in admin.read("/messages", q=ZED)
    assert admin.get(f"/messages/{mail['secret']}").status_code == 404
    assert admin.post("/api/v1/feedback", params={"label": "spam", "id": mail["secret"]}).status_code == 404
    assert admin.delete(f"/api/v1/rules/{theirs.id}").status_code == 404
    for path in "/review", "/models", "/api/v1/status", "/api/v1/models", "/api/v1/domains/two.example":
        assert admin.get(path).status_code == 403, path
    assert admin.put("/api/v1/budget", json={"max_fpr": 0.1}).status_code == 403


def test_a_domains_administrator_makes_rules_only_for_it(site, admin):
    rule = {"kind": "block", "conditions": {"subject": "gift card"}}
    assert admin.post("/api/v1/rules", json=rule).status_code == 201
    assert admin.post("/api/v1/rules", json=rule | {"recipient": ZED}).status_code == 400
    assert (
        "only for one.example" in admin.submit("/rules", kind="block", sender="a.example", recipient=ZED).text
    )
    assert [each.recipient for each in list_rules(site.store)] == ["@one.example"]
