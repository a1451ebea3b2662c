"""Debian's Dovecot on loopback, from a private folder, with the files in deploy/dovecot.

For 2.4, run tests/system/unpack-dovecot-2.4 FOLDER, and name that folder in HAMGUARD_TEST_DOVECOT_24.
"""

import os
import re
import shutil
import smtplib
import subprocess
from pathlib import Path

import pytest
from imapclient import IMAPClient

from tests.server import free_address
from tests.system.private import (
    DEPLOY,
    LIFETIME_SECONDS,
    install,
    needs,
    needs_to_mount,
    private_folder,
    require,
    wait_until_listening,
    write_certificate,
)

needs_dovecot = needs("/usr/lib/dovecot/imap", "/usr/lib/dovecot/lmtp", "/usr/bin/sievec")
UNPACKED_24 = os.environ.get("HAMGUARD_TEST_DOVECOT_24", "HAMGUARD_TEST_DOVECOT_24")
needs_dovecot_24 = needs(f"{UNPACKED_24}/usr/sbin/dovecot")
if Path(UNPACKED_24, "usr/sbin/dovecot").exists():
    _overlay = "-t", "overlay", "-o", f"lowerdir={UNPACKED_24}/usr:/usr", "x", "/usr"
    needs_dovecot_24 = needs_to_mount(*_overlay, reason="needs the right to mount a file system")

PASSWORD = "open sesame"
MAIL_USER = 64001
"""The number of the user, and of the group, that owns the mail."""
HAMGUARD_GROUP = 64002

SITE = """
base_dir = {folder}/run
state_dir = {folder}/run
log_path = {folder}/dovecot.log
listen = 127.0.0.1
hostname = imap.example.com
postmaster_address = postmaster@example.com
protocols = imap lmtp
auth_failure_delay = 0
namespace inbox {{
  inbox = yes
  prefix = {prefix}
  separator = {separator}
  mailbox Trash {{
    special_use = \\Trash
    auto = create
  }}
}}
service anvil {{
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  inet_listener imap {{
    port = {imap}
  }}
  inet_listener imaps {{
    port = {imaps}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {lmtp}
  }}
}}
service auth {{
  unix_listener {folder}/auth {{
    mode = 0666
  }}
}}
"""
BY_VERSION = {
    "2.3": """
ssl_cert = <{folder}/server.pem
ssl_key = <{folder}/server.pem
mail_location = maildir:~/Maildir
passdb {{
  driver = static
  args = password={{PLAIN.b64}}b3BlbiBzZXNhbWU=
}}
userdb {{
  {userdb}
}}
""",
    "2.4": """dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
ssl_server_cert_file = {folder}/server.pem
ssl_server_key_file = {folder}/server.pem
mail_driver = maildir
mail_path = ~/Maildir
passdb static {{
  password = {{PLAIN.b64}}b3BlbiBzZXNhbWU=
}}
userdb site {{
  {userdb}
}}
""",
}
# Dovecot's paths are compiled in, so 2.4 runs in a mount namespace where its files cover those of 2.3.
AS_24 = """#!/bin/sh
exec unshare --mount sh -ec '
    mount -t overlay -o "lowerdir=$0/usr:/usr" overlay /usr
    mount --bind "$0/usr/lib/dovecot" /usr/lib/dovecot
    PATH=/usr/sbin:/usr/bin exec "$@"' {root} {program} "$@"
"""


def on(version, *values):
    """A test's parameters, which need this version of Dovecot."""
    marks = [needs_dovecot_24] * (version == "2.4")
    return pytest.param((version, *values), marks=marks, id=" ".join((version, *values)).strip())


def search_path(version, folder):
    """A PATH on which Dovecot's programs are of this version."""
    (programs := folder / "bin").mkdir()
    for name in ("dovecot", "doveconf", "doveadm", "sievec") if version == "2.4" else ():
        (programs / name).write_text(AS_24.format(root=UNPACKED_24, program=name))
        (programs / name).chmod(0o755)
    return f"{programs}:{os.environ['PATH']}:/usr/sbin"


class Dovecot:
    """`with Dovecot() as dovecot:`. Every user name exists, or only the `users`, and has PASSWORD.
    `extra` is more configuration. Unless it is `connected`, it has none of hamguard's files. `prefix` is that
    of the inbox's namespace.

    `imap` (plain or STARTTLS), `imaps` and `lmtp` are addresses; `ca` is the authority of the certificate,
    `auth` the SASL socket, and `spool` where the hook leaves reports.
    """

    def __init__(self, extra="", connected=True, users=(), version="2.3", prefix=""):
        require(needs_dovecot_24 if version == "2.4" else needs_dovecot)
        self.folder, self.version, self.prefix = private_folder("dovecot"), version, prefix
        self.environment = {**os.environ, "PATH": search_path(version, self.folder)}
        self.imap, self.imaps, self.lmtp = free_address(), free_address(), free_address()
        self.auth, self.spool = self.folder / "auth", self.folder / "spool"
        self.release = self.folder / "run" / "hamguard-release"
        self.scripts = self.folder / "hamguard"
        self.ca = write_certificate(self.folder)
        self.settings = self.folder / "dovecot.conf"
        ports = {"imap": self.imap[1], "imaps": self.imaps[1], "lmtp": self.lmtp[1]}
        ours = f"!include {self.folder}/9*-hamguard*.conf\n" * connected
        site = (BY_VERSION[version] + SITE).format(
            folder=self.folder, userdb=self._userdb(users), prefix=prefix, separator=prefix[-1:], **ports
        )
        self.settings.write_text(site + ours + extra + "\n")
        (self.folder / "mail").mkdir(0o700)
        os.chown(self.folder / "mail", MAIL_USER, MAIL_USER)
        if connected:
            self._install()

    def __enter__(self):
        # With --foreground a stop reaches the master alone, which then ends its children in order.
        command = ["timeout", "--foreground", str(LIFETIME_SECONDS), "dovecot", "-F", "-c", self.settings]
        self._process = subprocess.Popen(command, env=self.environment)
        wait_until_listening(self.imap, self._process)
        # The ports open before the processes behind them are up, and a stop in between is logged as an error.
        with IMAPClient(*self.imap, ssl=False, timeout=60), smtplib.LMTP(*self.lmtp, "client.example"):
            return self

    def __exit__(self, *_):
        self._stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def restart(self):
        self._stop()
        self.__enter__()

    def _stop(self):
        self._process.terminate()
        self._process.wait()

    @property
    def log(self):
        return (self.folder / "dovecot.log").read_text(errors="replace")

    def maildir(self, user):
        return self.folder / "mail" / user / "Maildir"

    def named(self, folder):
        """With the namespace's prefix, which `messages` and `move` add by themselves."""
        return folder if folder == "INBOX" else self.prefix + folder

    def login(self, user):
        """An IMAPClient, which can be used in a `with`."""
        client = IMAPClient(*self.imap, ssl=False, timeout=60)
        client.login(user, PASSWORD)
        return client

    def deliver(self, user, message):
        with smtplib.LMTP(*self.lmtp, local_hostname="client.example") as client:
            client.sendmail("alice@example.org", [user], message)

    def messages(self, user, folder="INBOX"):
        """Read over IMAP, oldest first, and left unseen."""
        with self.login(user) as client:
            client.select_folder(self.named(folder), readonly=True)
            fetched = client.fetch(client.search(), "BODY.PEEK[]")
        return [fetched[uid][b"BODY[]"] for uid in sorted(fetched)]

    def move(self, user, source, target):
        """Move all that is in one folder to another, which is created if need be."""
        source, target = self.named(source), self.named(target)
        with self.login(user) as client:
            if not client.folder_exists(target):
                client.create_folder(target)
            client.select_folder(source)
            client.move(client.search(), target)

    def follow_the_how_to(self):
        """Runs the commands of docs/how-to/dovecot.md on a server that is running, and is not connected."""
        self.make_spool()
        (self.folder / "conf.d").mkdir()
        with self.settings.open("a") as settings:
            settings.write("!include_try conf.d/*.conf\n")
        checkout = self.folder / "checkout"
        for path in DEPLOY.glob("dovecot/**/*"):
            if path.is_file():
                (folder := checkout / path.parent.relative_to(DEPLOY.parent)).mkdir(
                    parents=True, exist_ok=True
                )
                install(path.relative_to(DEPLOY), folder, self._here)
        blocks = re.findall(r"(?s)```sh\n(.*?)```", (DEPLOY.parent / "docs/how-to/dovecot.md").read_text())
        for line in "".join(blocks).splitlines():
            command, _, only_for = line.partition("# Dovecot ")
            if command.startswith("apt-get") or only_for not in ("", self.version):
                continue
            if command == "systemctl restart dovecot":
                self.restart()
                continue
            command = command.replace("/etc/dovecot", str(self.folder))
            command = command.replace("doveadm", f"doveadm -c {self.settings}")
            subprocess.run(command, shell=True, check=True, cwd=checkout, env=self.environment)

    def _userdb(self, users):
        if users:
            lines = (f"{name}::{MAIL_USER}:{MAIL_USER}::{self.folder}/mail/{name}\n" for name in users)
            (self.folder / "users").write_text("".join(lines))
            setting = "args" if self.version == "2.3" else "passwd_file_path"
            return f"driver = passwd-file\n  {setting} = {self.folder}/users"
        if self.version == "2.3":
            return f"driver = static\n  args = uid={MAIL_USER} gid={MAIL_USER} home={self.folder}/mail/%u"
        fields = f"uid = {MAIL_USER}\ngid = {MAIL_USER}\nhome = {self.folder}/mail/%{{user}}"
        return f"driver = static\nfields {{\n{fields}\n}}"

    @property
    def _here(self):
        return {
            "/etc/dovecot/hamguard": self.scripts,
            "/etc/dovecot/dovecot.conf": self.settings,
            "/var/spool/hamguard": self.spool,
            "user = hamguard": "user = root",
            "groups = hamguard": f"groups = {HAMGUARD_GROUP}",
            "hamguard = yes": f"{HAMGUARD_GROUP} = yes",
        }

    def make_spool(self):
        self.spool.mkdir()
        os.chown(self.spool, 0, HAMGUARD_GROUP)
        self.spool.chmod(0o3730)

    def _install(self):
        self.make_spool()
        self.scripts.mkdir()
        self.scripts.chmod(0o755)
        filtering = "95-hamguard.conf" if self.version == "2.3" else "2.4/95-hamguard.conf"
        for name in filtering, "96-hamguard-release.conf":
            install(f"dovecot/{name}", self.folder, self._here)
        for name in "hamguard-release", "hamguard-report":
            install(f"dovecot/{name}", self.scripts, self._here)
        for script in DEPLOY.glob("dovecot/*.sieve"):
            shutil.copy(script, self.scripts)
        subprocess.run(["sievec", "-c", self.settings, self.scripts], check=True, env=self.environment)
