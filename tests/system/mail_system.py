"""Postfix, hamguard and Dovecot together, set up as the how-tos say."""

import itertools
import json
import shutil
import smtplib
import ssl
import tomllib
from contextlib import ExitStack, contextmanager
from email import message_from_bytes

from sqlalchemy import select

from hamguard_milter.home import Home
from hamguard_milter.site import Site
from hamguard_store import tables
from tests.mail import make_message
from tests.peers import smtp_send, wait_until
from tests.server import Installation, Server, free_address
from tests.system.dovecot import PASSWORD, Dovecot
from tests.system.postfix import Postfix
from tests.system.private import shipped
from tests.system.verifiers import verifiers

MODES = {
    "milter": ["milter/main.cf"],
    "before-queue": ["before-queue/master.cf", "proxy.master.cf"],
    "after-queue": ["after-queue/master.cf", "proxy.master.cf"],
}
_users, _messages = itertools.count(1), itertools.count(1000)


def new_user():
    return f"user{next(_users)}@example.com"


def new_message(label):
    """One that no model has seen."""
    return make_message(label, next(_messages))


def header(message, name):
    return message_from_bytes(message).get_all(name, [])


class MailSystem:
    def __init__(self, postfix, dovecot, installation):
        self.postfix, self.dovecot, self.installation = postfix, dovecot, installation
        self.site = Site.open(Home(installation.path))

    def start_hamguard(self):
        self.hamguard = Server(self.installation, {}, ())
        self.hamguard.wait_until_listening()

    @contextmanager
    def without_hamguard(self):
        self.hamguard.stop()
        try:
            yield
        finally:
            self.start_hamguard()

    def receive(self, message, user):
        """Send as a stranger does. Returns the folder that the message reached, and the copy there."""
        assert smtp_send(self.postfix.smtp, message, recipients=[user]).code == 250
        (delivery,) = self.delivered(user)
        return delivery

    def submit(self, message, user, recipient):
        with smtplib.SMTP(*self.postfix.submission, local_hostname="client.example") as client:
            client.starttls(context=ssl.create_default_context(cafile=self.postfix.ca))
            client.login(user, PASSWORD)
            client.sendmail(user, [recipient], message)

    def delivered(self, user):
        """All the user's mail, as (folder, message), once Postfix has nothing left to deliver."""
        self.settle()
        return [(name, each) for name in ("INBOX", "Junk") for each in self.dovecot.messages(user, name)]

    def settle(self):
        # Twice, since a listing can miss a message that moves from one queue to another.
        wait_until(lambda: not self.postfix.queue() and not self.postfix.queue())

    def labels(self, user):
        with self.site.store.reading() as db:
            query = select(tables.labels).where(tables.labels.c.reporter == user).order_by(tables.labels.c.id)
            return [(row.label, row.channel) for row in db.execute(query)]

    def verdicts(self, user, count=1):
        """What hamguard has logged about mail to the user. A line waits for the store."""

        def logged():
            lines = [json.loads(line) for line in self.hamguard.log.split("\n")[:-1] if line.startswith("{")]
            return [line for line in lines if user in line["to"]]

        wait_until(lambda: len(logged()) >= count)
        return logged()


@contextmanager
def running(mode, trained_home, folder, *, relay=None, policy=None, dovecot_settings="", **sections):
    """Sections add to the mode's settings. In a value of `relay`, {lmtp} stands for Dovecot's port."""
    shutil.copytree(trained_home, folder, dirs_exist_ok=True)
    ports = {str(port): free_address()[1] for port in (10025, 10026, 10027, 10030)}
    with ExitStack() as stack:
        dovecot = stack.enter_context(Dovecot(dovecot_settings))
        here = {**ports, "/var/spool/hamguard": dovecot.spool, "/run/dovecot": dovecot.folder / "run"}
        settings = tomllib.loads(shipped(f"postfix/{mode}/hamguard.toml", here))
        settings |= {"retrain": {"automatic": False}, "policy": dict(policy or {})}
        settings["feedback"] |= {"spam_addresses": ["spam@example.com"], "ham_addresses": ["ham@example.com"]}
        for name, value in (relay or {}).items():
            settings.setdefault("relay", {})[name] = value.format(lmtp=dovecot.lmtp[1])
        files, milters = [*MODES[mode], "report-addresses.main.cf"], []
        if mode != "before-queue":
            settings["policy"]["authserv_id"] = "mx.example.com"
            files.append("authentication-results.main.cf")
            milters = stack.enter_context(verifiers())
        postfix = Postfix(dovecot, files, ports)
        milters.append(postfix.run("postconf", "-h", "smtpd_milters").stdout.strip())
        postfix.run("postconf", "-e", f"smtpd_milters = {' '.join(milters)}")
        if "digest" in sections:
            sections["mailer"] = {"sender": "filter@example.com", "url": "smtp://{}:{}".format(*postfix.smtp)}
        for name, values in sections.items():
            settings[name] = settings.get(name, {}) | values
        system = MailSystem(stack.enter_context(postfix), dovecot, Installation(folder, **settings))
        stack.callback(system.site.store.close)
        system.start_hamguard()
        stack.callback(lambda: system.hamguard.stop())
        yield system
