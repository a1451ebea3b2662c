"""Ways in to a real Dovecot, the cap on downloads, and the files that Dovecot compresses."""

import json
import re
import ssl
import subprocess
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote

import pytest
from imapclient import IMAPClient
from pydantic import ValidationError

from hamguard_learner.errors import HamguardError
from hamguard_learner.mail.compression import is_packed
from hamguard_milter.config import ImapAccount, Sync
from hamguard_milter.feedback.sync.login import log_in
from hamguard_milter.feedback.sync.staleness import stale_sources
from hamguard_store.queries.learning import labels
from tests.mail import make_message
from tests.mailboxes import label_of
from tests.milter.acts import later, sample, sync
from tests.name_server import needs_openssl
from tests.system.dovecot import PASSWORD, Dovecot, needs_dovecot, on

pytestmark = needs_dovecot

MANUAL = (Path(__file__).parents[2] / "docs/how-to/teach.md").read_text()
SEEN, TOKEN = ["\\Seen"], "t0ken"
COMPRESSIONS = "gz", "bz2", "lz4", "zstd", "deflate"
# Dovecot 2.3 checks a bearer token as it would a password. Each user's name says how their mail is saved.
EXTRA = f"""
auth_mechanisms = plain xoauth2 oauthbearer
auth_username_chars =
passdb {{
  driver = static
  args = password={TOKEN}
}}
mail_plugins = $mail_plugins zlib
plugin {{
  zlib_save = %d
}}
"""


def example(containing):
    (block,) = [
        b for b in re.findall(r"^```\w*\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE) if containing in b
    ]
    return block


@pytest.fixture(scope="module")
def dovecot():
    with Dovecot(EXTRA, connected=False) as server:
        yield server


@pytest.fixture
def account(dovecot, monkeypatch):
    monkeypatch.setenv("HAMGUARD_IMAP_PASSWORD", PASSWORD)

    def of(user="alice@gz", **settings):
        url = f"imaps://{quote(user, safe='')}@127.0.0.1:{dovecot.imaps[1]}"
        return ImapAccount(**{"url": url, "tls_ca": dovecot.ca} | settings)

    return of


@pytest.fixture
def endpoint(dovecot):
    """A mock token endpoint. It keeps the `forms` that it is sent, and answers with `reply`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.forms.append(
                dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
            )
            self.send_response(server.reply[0])
            self.end_headers()
            self.wfile.write(json.dumps(server.reply[1]).encode())

        def log_message(self, *_):
            pass

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(dovecot.folder / "server.pem")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.forms, server.reply = [], (200, {"access_token": TOKEN})
        server.url = f"https://127.0.0.1:{server.server_port}/token"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def written(file, text):
    file.write_text(text + "\n")
    return file


def test_what_dovecot_compressed_is_read_from_disk(site, dovecot):
    for n, kind in enumerate(COMPRESSIONS):
        message = make_message("ham", n) + b"More than one chunk.\r\n" * 4000
        with dovecot.login(f"packed@{kind}") as client:
            client.append("INBOX", message, SEEN)
        (file,) = (dovecot.maildir(f"packed@{kind}") / "cur").iterdir()
        (synced,) = sync(site, [dovecot.maildir(f"packed@{kind}")])
        assert (is_packed(file.read_bytes()), synced.problems, label_of(site, message)) == (True, [], "ham")


@pytest.mark.parametrize("user", ["ann lee@gz", "corp\\ann@gz", 'a"n(n){1}@gz'])
def test_a_user_name_is_quoted(account, dovecot, user):
    with log_in(account(user)) as client:
        client.select_folder("INBOX")
    assert dovecot.maildir(user).is_dir()


def test_the_manuals_oauth2_example_logs_in_as_an_application(account, endpoint, tmp_path):
    oauth2 = tomllib.loads(example("microsoftonline"))["sync"]["imap"][0]["oauth2"]
    oauth2 |= {"token_url": endpoint.url, "client_secret_file": written(tmp_path / "secret", "s3cret&=")}
    log_in(account(oauth2=oauth2)).logout()
    sent = {"grant_type": "client_credentials", "client_secret": "s3cret&="}
    assert endpoint.forms == [sent | {"client_id": oauth2["client_id"], "scope": oauth2["scope"]}]
    endpoint.reply = 401, {"error": "invalid_client", "error_description": "s3cret&= has\r\nexpired"}
    with pytest.raises(HamguardError, match=r"invalid_client: \*\*\* has expired"):
        log_in(account(oauth2=oauth2))
    endpoint.reply = 302, "elsewhere"
    with pytest.raises(HamguardError, match="HTTP status 302"):
        log_in(account(oauth2=oauth2))
    endpoint.reply = 200, {"access_token": TOKEN, "padding": "x" * (1 << 16)}
    with pytest.raises(HamguardError, match="gave no token"):
        log_in(account(oauth2=oauth2))


def test_a_renewed_refresh_token_is_kept_as_privately_as_the_old(account, endpoint, tmp_path):
    file = written(tmp_path / "refresh", "first")
    file.chmod(0o600)
    endpoint.reply = 200, {"access_token": TOKEN, "refresh_token": "second"}
    for _ in range(2):
        log_in(
            account(oauth2={"token_url": endpoint.url, "client_id": "c", "refresh_token_file": file})
        ).logout()
    assert [form["refresh_token"] for form in endpoint.forms] == ["first", "second"]
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("mechanism", ["XOAUTH2", "OAUTHBEARER"])
def test_a_token_in_a_file_logs_in_or_is_refused(account, tmp_path, monkeypatch, mechanism):
    monkeypatch.setattr(IMAPClient, "has_capability", lambda self, name: name == f"AUTH={mechanism}")
    log_in(account(token_file=written(tmp_path / "token", TOKEN))).logout()
    with pytest.raises(HamguardError, match=r"login was refused.*AUTHENTICATIONFAILED"):
        log_in(account(token_file=written(tmp_path / "token", "lapsed")))


@pytest.mark.parametrize(
    ("settings", "mistake"),
    [
        (
            {"oauth2": {"token_url": "http://example.com", "client_id": "c", "client_secret_file": "s"}},
            "https",
        ),
        ({"oauth2": {"token_url": "https://example.com", "client_id": "c"}}, "client_secret_file"),
        ({"token_file": "t", "password_file": "p"}, "only one"),
    ],
)
def test_unsafe_or_unclear_oauth2_settings_are_refused(account, settings, mistake):
    with pytest.raises(ValidationError, match=mistake):
        account(**settings)


@needs_openssl
def test_an_authority_that_strict_checking_refuses_is_not_called_unknown(account, tmp_path, monkeypatch):
    def strict(cafile):
        context = usual(cafile=cafile)
        context.verify_flags |= ssl.VERIFY_X509_STRICT  # The default from Python 3.13.
        return context

    usual = ssl.create_default_context
    monkeypatch.setattr(ssl, "create_default_context", strict)
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -config /dev/null"
    script = f"""
        {request} -subj /CN=ca -addext basicConstraints=critical,CA:true -keyout ca.key -out ca.pem
        {request} -subj /CN=imap -addext subjectAltName=IP:127.0.0.1 \
            -CA ca.pem -CAkey ca.key -keyout key -out crt
    """
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True, capture_output=True)
    with Dovecot(f"ssl_cert = <{tmp_path}/crt\nssl_key = <{tmp_path}/key", connected=False) as server:
        url = f"imaps://alice@127.0.0.1:{server.imaps[1]}"
        with pytest.raises(HamguardError, match=r"key usage extension\. Since 3\.13"):
            log_in(account(url=url, tls_ca=tmp_path / "ca.pem"))
        with pytest.raises(HamguardError, match="No authority in"):
            log_in(account(url=url))


def test_a_first_sync_is_spread_over_days_and_starts_with_both_classes(open_site, account, dovecot):
    padding, heavy = b"padding\r\n" * 2000, account("heavy@gz")
    mail = {label: [make_message(label, n) + padding for n in range(6)] for label in ("ham", "spam")}
    with dovecot.login("heavy@gz") as client:
        client.create_folder("Junk")
        for ham, spam in zip(*mail.values(), strict=True):
            client.append("INBOX", ham, SEEN)
            client.append("Junk", spam)
    site = open_site(sync={"daily_bytes": 140_000, "imap": [heavy]})
    first, again = (sync(site, [heavy])[0] for _ in range(2))
    assert (first.spam, first.ham, first.deferred, first.problems, again.downloaded) == (4, 4, 4, [], 0)
    assert [label_of(site, mail["ham"][n]) for n in (0, 5)] == [None, "ham"]
    assert "sync.daily_bytes" in next(stale_sources(site.store, site.settings.sync))
    (next_day,) = sync(later(site, hours=25), [heavy])
    assert (next_day.downloaded, next_day.notices) == (4, [])
    with site.store.reading() as db:
        events = labels.of_sample(db, sample(site, mail["ham"][0]).id)
    assert [event.channel for event in events] == ["mailbox"]


@pytest.mark.parametrize("kind", [on("2.3"), on("2.4")])
@needs_openssl
def test_the_manuals_master_login_syncs_every_user(site, kind):
    users = ["alice@example.com", "bob"]
    server = Dovecot(connected=False, users=users, version=kind[0])

    def here(containing):
        return re.sub("/etc/(dovecot|hamguard)", f"{server.folder}/etc", example(containing))

    with server.settings.open("a") as settings:
        settings.write(here(f"# Dovecot {kind[0]}"))
    secrets, listing = here("doveadm user").replace("-o hamguard", "").split("doveadm")
    subprocess.run(["sh", "-ec", secrets], check=True)
    with server:
        subprocess.run(
            f"doveadm -c {server.settings} {listing}", shell=True, check=True, env=server.environment
        )
        for n, user in enumerate(users):
            with server.login(user) as client:
                client.append("INBOX", make_message("ham", n), SEEN)
        written = here("users_file").replace("127.0.0.1", f"127.0.0.1:{server.imap[1]}")
        settings = Sync(**tomllib.loads(written)["sync"])
        log_in(settings.imap[0]).logout()
        results = sync(site, settings.sources)
    assert [(each.account, each.ham, each.problems) for each in results] == [(user, 1, []) for user in users]
    assert list(stale_sources(site.store, settings)) == []
    assert "Cannot read the users" in sync(site, settings.sources)[0].problems[0]
