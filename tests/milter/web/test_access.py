import re

import pytest

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.status.summary import read_status
from hamguard_milter.admin.tokens import create_token, revoke_tokens
from hamguard_milter.web import (
    message_pages,
    model_pages,
    overview_page,
    report_page,
    review_pages,
    rule_pages,
    throttle,
)
from hamguard_milter.web.access import COOKIE
from tests.milter import acts
from tests.milter.web.visitor import Visitor
from tests.peers import Connection

PAGES = [
    (method, re.sub(r"{\w+}", "1", route.path))
    for module in (overview_page, message_pages, review_pages, report_page, model_pages, rule_pages)
    for route in module.router.routes
    for method in route.methods
]


def operations(client):
    paths = client.get("/api/v1/openapi.json").json()["paths"]
    return [(method, re.sub(r"{\w+}", "1", path)) for path in paths for method in paths[path]]


def test_every_page_needs_a_login(stranger):
    for method, path in PAGES:
        assert stranger.request(method, path).url.path == "/login", path


def test_every_form_needs_its_own_csrf_token(console, stranger):
    others = re.search(r'name="csrf" value="(\w+)"', stranger.get("/login").text)[1]
    for path in "/login", "/logout", *(path for method, path in PAGES if method == "POST"):
        for fields in {}, {"csrf": others}, {"csrf": "é"}:
            assert console.post(path, data=fields).status_code == 403, path


def test_the_api_needs_a_token_and_a_session_is_not_one(api, console):
    for method, path in ("get", "/api/v1/openapi.json"), *operations(api):
        assert console.request(method, path).status_code == 401, path
    assert {console.get(path).status_code for path in ("/docs", "/redoc", "/openapi.json")} == {404}


def test_a_feedback_token_can_do_nothing_else(site, api):
    webmail = Visitor(site).with_token("webmail", "feedback")
    allowed = {path for method, path in operations(api) if webmail.request(method, path).status_code != 403}
    assert allowed == {"/api/v1/feedback", "/api/v1/feedback/withdraw"}
    assert webmail.submit("/login", token=create_token(site.store, "webmail", "feedback")).status_code == 403


def test_a_feedback_token_cannot_have_an_administrators_name(site):
    create_token(site.store, "Alice", "admin")
    for name in "alice", "ADMIN ", "trap", "", "12", "a\x1bb":
        with pytest.raises(HamguardError):
            create_token(site.store, name, "feedback")


def test_a_session_works_on_another_node_until_its_token_is_revoked(open_site, store_url):
    one, other = (Visitor(open_site(store={"url": store_url})) for _ in range(2))
    other.cookies = one.logged_in("alice").cookies
    assert other.get("/rules").url.path == "/rules"
    revoke_tokens(one.site.store, "alice")
    assert other.get("/rules").url.path == "/login"


def test_a_session_ends_with_logging_out_and_with_time(site, console):
    later, thief = Visitor(acts.later(site, hours=13)), Visitor(site)
    later.cookies = thief.cookies = {COOKIE: console.cookies[COOKIE]}
    assert (later.get("/").url.path, thief.get("/").url.path) == ("/login", "/")
    console.submit("/logout")
    assert thief.get("/").url.path == "/login"


def test_no_secret_is_stored(site, console):
    secrets = create_token(site.store, "script", "admin"), console.cookies[COOKIE]
    stored = b"".join(path.read_bytes() for path in site.home.path.glob("hamguard.db*"))
    assert b"script" in stored
    assert not any(secret.encode() in stored for secret in secrets)


@pytest.mark.parametrize(
    ("wanted", "reached"),
    [("/messages?q=a", "/messages?q=a"), ("//example.org", "/"), ("/\\example.org", "/"), ("http://x", "/")],
)
def test_logging_in_leads_on_to_our_own_pages_only(site, stranger, wanted, reached):
    response = stranger.submit(
        "/login", token=f" {create_token(site.store, 'alice', 'admin')}\n", next=wanted
    )
    assert response.history[0].headers["location"] == reached
    assert re.search("HttpOnly.*SameSite", response.history[0].headers["set-cookie"])


def test_wrong_tokens_are_rate_limited_without_locking_out_one_that_has_worked(site, api):
    assert api.get("/api/v1/rules").status_code == 200
    wrong = {"Authorization": "Bearer wrong"}
    for _ in range(throttle.FAILURES // 2):
        assert api.submit("/login", token="wrong").status_code == 401
        assert api.get("/api/v1/rules", headers=wrong).status_code == 401
    assert api.submit("/login", token=create_token(site.store, "alice", "admin")).status_code == 429
    assert int(api.get("/api/v1/rules", headers=wrong).headers["retry-after"]) > 0
    assert api.get("/api/v1/rules").status_code == 200


def test_the_limit_covers_an_ipv6_network_and_runs_out():
    now = [0]
    limit = throttle.Throttle(lambda: now[0])
    for n in range(throttle.FAILURES):
        limit.count(f"2001:db8::{n}")
    assert (limit.wait("2001:db8::ff"), limit.wait("2001:db8:1::1")) == (throttle.PERIOD_SECONDS, 0)
    now[0] = throttle.PERIOD_SECONDS
    limit.count("2001:db8::1")
    assert not limit.wait("2001:db8::1")


def test_the_limit_forgets_the_quietest_client_when_it_is_full(monkeypatch):
    monkeypatch.setattr(throttle, "CLIENTS", 3)
    limit = throttle.Throttle()
    for n in range(4):
        for _ in range(throttle.FAILURES):
            limit.count(f"192.0.2.{n}")
    assert [bool(limit.wait(f"192.0.2.{n}")) for n in range(4)] == [False, True, True, True]


def test_only_the_configured_networks_are_answered(site):
    assert Visitor(site, "192.0.2.1").get("/healthz").status_code == 403
    assert Visitor(site, "::ffff:127.0.0.1").get("/healthz").status_code == 200


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_its_limit_is_413(open_site, chunked):
    client = Visitor(open_site(limits={"message_bytes": 100_000})).with_token("script")

    def send(path, size):
        body, form = b"a" * size, {"Content-Type": "application/x-www-form-urlencoded"}
        return client.post(path, content=iter([body]) if chunked else body, headers=form).status_code

    assert [send("/api/v1/score", 100_000), send("/api/v1/score", 100_001)] == [200, 413]
    assert [send("/login", 70_000), send("/api/v1/rules", 70_000)] == [413, 413]


def test_every_answer_has_the_content_security_policy(console):
    for path in "/", "/login", "/missing", "/api/v1/status", "/static/console.js":
        policy = console.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy


def test_a_store_that_is_down_is_a_plain_503(open_site, tmp_path):
    client = Visitor(open_site(store={"url": f"sqlite:///{tmp_path}/absent/secret.db"}))
    client.cookies, client.headers["Authorization"] = {COOKIE: "x"}, "Bearer x"
    for path in "/", "/api/v1/status", "/readyz":
        response = client.get(path)
        assert response.status_code == 503
        assert "secret.db" not in response.text
    assert client.get("/healthz").status_code == 200
    assert "hamguard_store_up 0.0" in client.get("/metrics").text


def test_a_report_that_is_cut_off_or_stalls_is_not_learned(installation, site):
    installation.configure(limits={"data_seconds": 1})
    request = (
        "POST /api/v1/feedback?label=ham HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n"
        f"Authorization: Bearer {create_token(site.store, 'script', 'admin')}\r\n\r\nSubject: half"
    )
    with installation.serving("http") as server:
        with Connection(server.http) as leaving:
            leaving.write(request.encode())
        with Connection(server.http) as stalling:
            stalling.write(request.encode())
            assert stalling.rest().startswith(b"HTTP/1.1 408")
    assert "Traceback" not in server.log
    assert read_status(site).labels["ham"] == 0


def test_tokens_are_created_listed_and_revoked_by_command(installation, stranger):
    stranger.headers["Authorization"] = "Bearer " + installation.run("token", "create", "ci").stdout[:-1]
    assert stranger.get("/api/v1/rules").status_code == 200
    assert [(token["name"], token["role"]) for token in installation.json("token", "list")] == [
        ("ci", "admin")
    ]
    installation.run("token", "revoke", "1")
    assert stranger.get("/api/v1/rules").status_code == 401
