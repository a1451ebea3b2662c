"""A site's ordinary day, with default settings. test_leaks.py runs this in a network namespace of its own."""

import json
import sys
from pathlib import Path
from urllib.request import Request, urlopen

from tests.forked import run_forked
from tests.mail import make_message
from tests.peers import milter_send, smtp_send, spamd_send, wait_until
from tests.server import Installation

LISTENERS = {
    "smtp": ("127.0.0.1", 10025),
    "milter": ("127.0.0.1", 10030),
    "spamd": ("127.0.0.1", 7830),
    "http": ("127.0.0.1", 8025),
}


def main(encoder_name, encoder_source, doubtful_words):
    Installation.execute = staticmethod(run_forked)
    site = Installation(Path.home() / ".hamguard", model={"encoder": encoder_name})
    site.run("encoder", "fetch", "--from", encoder_source)
    site.configure()
    site.run("retrain")
    token = site.run("token", "create", "ops").stdout.strip()
    spam = make_message("spam", 900)
    doubtful = f"From: new@elsewhere.example\r\nSubject: Hello\r\n\r\n{doubtful_words}\r\n".encode()

    with site.serving(**LISTENERS) as server:
        smtp_send(server.smtp, spam, recipients=["ann@example.com"])
        smtp_send(server.smtp, doubtful)
        milter_send(server.milter, doubtful)
        spamd_send(server.spamd, "CHECK", doubtful)
        assert "Loaded the encoder" in server.log

        def ask(path, body=None):
            url = "http://{}:{}{}".format(*server.http, path)
            with urlopen(Request(url, body, {"Authorization": f"Bearer {token}"})) as response:
                return response.read()

        for path in "/login", "/metrics", "/readyz", "/api/v1/status", "/api/v1/report":
            ask(path)
        ask("/api/v1/score", doubtful)
        ask("/api/v1/feedback?label=spam", doubtful)
        (junked,) = wait_until(lambda: json.loads(ask("/api/v1/messages?q=ann@example.com"))["messages"])
        for command in "explain", "release":
            site.run(command, junked["id"])
        for command in "status", "search", "report", "review", "expire", "config check", "models list":
            site.run(*command.split())
        assert "listen" in site.run("doctor", check=False).stdout

    for command in "score -", "filter", "learn --ham -":
        site.run(*command.split(), input=doubtful)
    site.run("rules", "block", "spam.example")
    site.run("backup", site.path / "backup")
    site.run("restore", site.path / "backup", "--force")


if __name__ == "__main__":
    main(*sys.argv[1:])
