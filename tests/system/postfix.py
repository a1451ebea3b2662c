"""Debian's Postfix on loopback, from a private folder, with the files in deploy/postfix."""

import json
import shutil
import subprocess
from pathlib import Path

from tests.server import free_address
from tests.system.private import (
    LIFETIME_SECONDS,
    needs,
    private_folder,
    require,
    shipped,
    wait_until_listening,
    write_certificate,
)

MASTER = Path("/usr/lib/postfix/sbin/master")
needs_postfix = needs(MASTER)

SIZE_LIMIT = 100_000

# A site before hamguard: it hosts example.com in Dovecot, trusts no network, and discards outgoing mail.
MAIN = """
compatibility_level = 3.6
queue_directory = {folder}/queue
data_directory = {folder}/data
maillog_file = {folder}/postfix.log
maillog_file_prefixes = {folder}
myhostname = mx.example.com
mydestination =
mynetworks =
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
smtpd_peername_lookup = no
smtp_dns_support_level = disabled
default_transport = discard
relay_domains = utf8.example.com
relay_transport = discard
alias_maps =
alias_database =
in_flow_delay = 0
message_size_limit = {size_limit}
smtpd_client_event_limit_exceptions = 127.0.0.0/8
recipient_delimiter = +
virtual_mailbox_domains = example.com
virtual_mailbox_maps = regexp:{{ {{ /^user[^+]*@example.com/ exists }} }}
virtual_transport = lmtp:inet:[127.0.0.1]:{lmtp}
body_checks = regexp:{{ {{ /^Check this line/ PREPEND Checked }} }}
smtpd_sasl_type = dovecot
smtpd_sasl_path = {auth}
smtpd_tls_chain_files = {folder}/server.pem
"""
LISTENERS = """
smtp inet n - n - - smtpd
submission inet n - n - - smtpd -o smtpd_tls_security_level=encrypt -o smtpd_sasl_auth_enable=yes
"""
SERVICES = """
pickup unix n - n 60 1 pickup
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
tlsmgr unix - - n 1000? 1 tlsmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n 1000? 0 flush
proxymap unix - - n - - proxymap
showq unix n - n - - showq
error unix - - n - - error
retry unix - - n - - error
discard unix - - n - - discard
lmtp unix - - n - - lmtp
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
postlog unix-dgram n - n - 1 postlogd
"""


class Postfix:
    """Delivers to `dovecot`, where the addresses user*@example.com exist.

    `files` are names in deploy/postfix, `ports` replaces their port numbers, and `settings` are lines for
    main.cf. `smtp` and `submission` are addresses.
    """

    def __init__(self, dovecot, files, ports, settings=()):
        require(needs_postfix)
        self.folder = private_folder("postfix")
        self.smtp, self.submission = free_address(), free_address()
        self.ca = write_certificate(self.folder)
        self.settings = self.folder / "etc"
        self.settings.mkdir()

        def added(kind):
            return "".join(shipped(f"postfix/{name}", ports) for name in files if name.endswith(kind))

        site = MAIN.format(folder=self.folder, lmtp=dovecot.lmtp[1], auth=dovecot.auth, size_limit=SIZE_LIMIT)
        master = SERVICES + (added("master.cf") or LISTENERS)
        for name, address in ("smtp", self.smtp), ("submission", self.submission):
            master = master.replace(f"\n{name} inet", f"\n{address[1]} inet")
        (self.settings / "main.cf").write_text(site + added("main.cf"))
        (self.settings / "master.cf").write_text(master)
        if settings:
            self.run("postconf", "-e", *settings)

    def __enter__(self):
        for name in "queue", "data":
            (self.folder / name).mkdir()
        shutil.chown(self.folder / "data", "postfix")
        self.run("postfix", "check")  # Makes the queue's folders.
        self._process = subprocess.Popen([MASTER, "-c", self.settings, "-e", str(LIFETIME_SECONDS)])
        wait_until_listening(self.smtp, self._process)
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def log(self):
        return (self.folder / "postfix.log").read_text(errors="replace")

    def run(self, program, *arguments):
        command = [f"/usr/sbin/{program}", "-c", self.settings, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True)

    def queue(self):
        """The name of the queue that each waiting message is in."""
        return [json.loads(line)["queue_name"] for line in self.run("postqueue", "-j").stdout.splitlines()]

    def flush(self):
        self.run("postqueue", "-f")
