"""A client of the web application in the test's own process, and mail for it to find."""

import re

from fastapi.testclient import TestClient

from hamguard_milter.admin.tokens import create_token
from hamguard_milter.envelope import Envelope
from hamguard_milter.feedback.audit import Drawn
from hamguard_milter.filter.counters import Counters
from hamguard_milter.filter.verdict_log import LogEntry, write
from hamguard_milter.web.application import create_app


class Visitor(TestClient):
    def __init__(self, site, host="127.0.0.1"):
        super().__init__(create_app(lambda: site, Counters(1)), client=(host, 40000))
        self.site = site

    def with_token(self, name, role="admin"):
        self.headers["Authorization"] = f"Bearer {create_token(self.site.store, name, role)}"
        return self

    def logged_in(self, name="alice", domain=""):
        """With the same token for the API."""
        token = create_token(self.site.store, name, "domain" if domain else "admin", domain)
        assert self.submit("/login", token=token).url.path == "/"
        self.api = Visitor(self.site)
        self.api.headers["Authorization"] = f"Bearer {token}"
        return self

    def submit(self, path, **fields):
        csrf = re.search(r'name="csrf" value="(\w+)"', self.get("/login").text)[1]
        return self.post(path, data={"csrf": csrf, **fields})

    def read(self, path, **query):
        response = self.get(path, params=query or None)
        assert response.status_code == 200, response.text
        return words(response)


def words(response):
    return " ".join(re.sub(r"<[^>]*>", "", response.text).split())


def deliver(site, message, recipients=("bob@example.com",), audit=False, **envelope):
    """Judge and log a message as a worker would. Returns the verdict's id."""
    envelope = Envelope("smtp", recipients=recipients, **envelope)
    classified = site.pipeline().classify_now(message, envelope)
    entry = LogEntry(site.store.now(), envelope, classified, Drawn(message, 1) if audit else None)
    write(site.store, [entry], site.settings.feedback.audit_per_day)
    return classified.verdict.id


def with_subject(message, subject):
    return re.sub(rb"Subject: [^\r]*", lambda _: b"Subject: " + subject.encode(), message, count=1)
