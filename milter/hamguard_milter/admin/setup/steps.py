"""The steps of a setup, in an order in which no mail waits for a server that is not there yet."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from hamguard_learner.errors import HamguardError
from hamguard_learner.mail.domains import is_within
from hamguard_milter.admin.dkim import create_key
from hamguard_milter.admin.doctor.finding import Finding
from hamguard_milter.admin.libraries import installing, missing_libraries
from hamguard_milter.admin.setup import trial
from hamguard_milter.admin.setup.dovecot import Dovecot
from hamguard_milter.admin.setup.first_settings import as_toml, with_additions
from hamguard_milter.admin.setup.host import Command, Staging, as_typed, run
from hamguard_milter.admin.setup.postfix import Postfix, default_folder
from hamguard_milter.admin.setup.service import Service
from hamguard_milter.admin.status.domain import hosted_domain
from hamguard_milter.config import Address, Settings, load_settings
from hamguard_milter.envelope import domain_of
from hamguard_milter.signing.keys import keys_for
from hamguard_milter.site import options_of

TRIAL_DAYS = 7


@dataclass(frozen=True)
class Wishes:
    """What goes into a first settings file."""

    domains: Sequence[str]
    shadow: bool
    resolver: str
    milter: str
    http: str
    spool: Path


class Setup:
    def __init__(self, postfix: Postfix, dovecot: Dovecot, say: Callable[[str], None]) -> None:
        self.postfix, self.dovecot, self._say = postfix, dovecot, say
        self.obstacle = _obstacle(postfix, dovecot)
        """Why the mail server cannot be connected, if it cannot."""
        self.service = Service.prepare()
        self.service.command("--version")
        self.unfinished = False

    @property
    def settings(self) -> Settings:
        return load_settings(self.service.home)

    def write_settings(self, wishes: Wishes) -> None:
        connected, home = not self.obstacle, self.service.home
        can_move = connected and self.postfix.takes_plus and self.dovecot.lmtp_socket.exists()
        first_day = datetime.now().astimezone().date() + timedelta(TRIAL_DAYS)
        sections: dict[str, dict[str, object]] = {
            "listen": {"milter": wishes.milter, "http": wishes.http},
            "policy": {
                "max_fpr": Settings.model_construct().policy.max_fpr,
                "shadow_until": wishes.shadow and first_day,
                "own_domains": wishes.domains,
                "exempt": ["postmaster@", "abuse@"],
                "aliases": connected and self.postfix.alias_files,
                "local_domains": connected and self.postfix.local_domains,
                "recipient_delimiter": connected and self.postfix.values["recipient_delimiter"],
            },
            "checks": {
                "resolver": wishes.resolver != "none" and wishes.resolver,
                "host_name": connected and self.postfix.values["myhostname"],
            },
            "mailer": {**self._mailer(wishes.domains)},
            "relay": {"url": can_move and f"lmtp:{self.dovecot.lmtp_socket}"},
            "feedback": {"spool": connected and wishes.spool},
            "release": {"socket": connected and self.dovecot.release_socket},
        }
        self.service.write_settings(as_toml(home, sections))
        self._say(f"Wrote {home.settings}.")
        if wishes.shadow:
            self._say(f"Until {first_day}, verdicts are only recorded. Then filtering starts by itself.")
        if wishes.domains and wishes.resolver == "none":
            self._say("With no resolver no sender is verified, so forgeries of your domains are not noticed.")
        elif wishes.domains:
            self._say(
                f"Mail that only claims to be from {', '.join(wishes.domains)} is junked as far as your SPF "
                "and DMARC records ask for that. hamguard doctor says what they allow."
            )
        else:
            self._say(
                "It names no policy.own_domains, so forgeries and look-alikes of yours are not noticed."
            )

    def lacking_domains(self, named: Sequence[str]) -> list[str]:
        """Of these, those that the settings do not have yet."""
        own = self.settings.policy.own_domains
        return [
            each
            for each in dict.fromkeys(map(hosted_domain, named))
            if not any(is_within(each, one) for one in own)
        ]

    def add_to_settings(self, domains: Sequence[str]) -> None:
        settings, home = self.settings, self.service.home
        has_mailer = settings.mailer.sender or settings.mailer.url
        mailer = {} if has_mailer else self._mailer([*settings.policy.own_domains, *domains])
        lacking = {} if self.obstacle else self.postfix.beyond(settings.policy)
        added = [*domains, *(f"policy.{name}" for name in lacking), *["the [mailer] table"] * bool(mailer)]
        if added:
            self.service.write_settings(with_additions(home, {"own_domains": domains, **lacking}, mailer))
        self._say(
            f"Added {', '.join(added)} to {home.settings}." if added else f"{home.settings} is kept as it is."
        )

    @property
    def unsigned_domains(self) -> list[str]:
        return [
            each for each in self.settings.policy.own_domains if not keys_for(self.service.home.keys, each)
        ]

    def make_keys(self) -> None:
        self._say("Add these records to DNS. Until they are there, the signatures do neither good nor harm:")
        for domain in self.unsigned_domains:
            self._say(f"  {create_key(self.service.home, domain).zone_line}")
        self._say(
            "A program on this machine can sign as any sender, unless local_login_sender_maps limits it."
        )

    def fetch_encoder(self) -> None:
        if any(self.service.home.encoder.glob("*")):
            return
        self._say(
            "Fetching the encoder, a small language model, from huggingface.co. --no-encoder skips this."
        )
        done = self.service.command("encoder", "fetch")
        lines = (done.stderr if done.returncode else done.stdout).decode(errors="replace").splitlines()
        for line in (
            *lines,
            *["Mail is filtered without the encoder until then."] * bool(done.returncode),
        ):
            self._say(line)

    def connect(self, apply: Callable[[Sequence[str]], bool]) -> bool:
        """Returns whether the mail server is connected now. `apply` is shown the commands, and decides."""
        settings, staging = self.settings, Staging(Path(tempfile.mkdtemp(prefix="hamguard-setup-")))
        if obstacle := self.obstacle or _lacking(settings):
            staging.folder.rmdir()
            self._say(f"The mail server is not connected. {obstacle} See docs/how-to/postfix.md.")
            return False
        self._remember_postfix()
        milter = Address.parse(settings.listen.milter or "")
        commands = self._changes(staging, milter, settings.feedback.spool or Path())
        applying = not commands or apply(list(map(as_typed, commands)))
        self._say(self.service.start(staging, milter, in_background=applying))
        if applying:
            if not self.postfix.values["recipient_delimiter"]:
                self.service.home.delimiter_was_set.touch()
            for command in commands:
                run(*command)
            shutil.rmtree(staging.folder)
            self._say(f"Postfix and Dovecot {'are now' if commands else 'were already'} connected.")
        return applying

    def open_console(self) -> None:
        if not (address := self.settings.listen.http):
            return
        if self.service.command("token", "list", "--json").stdout.strip() == b"[]":
            token = self.service.command("token", "create", "admin").stdout.decode().strip()
            self._say(f"The console is at http://{address}/. Log in with this token, and keep it:")
            self._say(f"  {token}")
        else:
            self._say(
                f"The console is at http://{address}/. hamguard token create NAME makes a token for it."
            )

    def examine(self, *, connected: bool) -> list[Finding]:
        """That Postfix is not connected is no news, if it was left as it is."""
        done = self.service.command("doctor", "--json")
        if not done.stdout:
            raise HamguardError(done.stderr.decode(errors="replace"))
        return [
            Finding(**each) for each in json.loads(done.stdout) if connected or each["check"] != "postfix"
        ]

    def try_gtube(self, mailbox: str) -> str:
        if not mailbox:
            return trial.by_command(self.service)
        shadow = options_of(self.settings).in_shadow(domain_of(mailbox))
        return trial.through_the_mail_server(self.postfix.smtp, self.dovecot, mailbox, shadow=shadow)

    def _mailer(self, domains: Sequence[str]) -> dict[str, str]:
        if self.obstacle or not domains:
            return {}
        host, port = self.postfix.smtp
        url = f"smtp://[{host}]:{port}" if ":" in host else f"smtp://{host}:{port}"
        return {"sender": f"postmaster@{hosted_domain(domains[0])}", "url": url}

    def _remember_postfix(self) -> None:
        """For `doctor`."""
        link = self.service.home.postfix
        link.unlink(missing_ok=True)
        if self.postfix.folder != default_folder():
            link.symlink_to(self.postfix.folder)

    def _changes(self, staging: Staging, milter: Address, spool: Path) -> list[Command]:
        postfix, dovecot, group = self.postfix, self.dovecot, self.service.make_spool(spool)
        reroute = postfix.delivers_by_itself and dovecot.has_system_users and postfix.inbox == dovecot.inbox
        if reroute and not postfix.delivers_by_dovecot:
            self._say("Dovecot will deliver your system users' mail, so that it can file their spam.")
        if not (reroute or postfix.delivers_by_dovecot):
            self.unfinished = True
            self._say("Postfix does not seem to deliver through Dovecot, so spam is marked but not filed.")
        return [
            *filter(None, [installing(missing_libraries())]),
            *(dovecot.for_release(staging, self.service.user) if self.settings.release.socket else ()),
            *dovecot.changes(staging, spool, group, postfix.socket if reroute else None),
            *postfix.changes(staging, milter, reroute=reroute),
        ]


def _obstacle(postfix: Postfix, dovecot: Dovecot) -> str:
    if os.geteuid() != 0:
        return "Only root can do that."
    try:
        postfix.check()
        dovecot.check()
    except HamguardError as error:
        return str(error)
    return ""


def _lacking(settings: Settings) -> str:
    needed = {"listen.milter": settings.listen.milter, "feedback.spool": settings.feedback.spool}
    missing = [name for name, value in needed.items() if not value]
    return f"Add {' and '.join(missing)} to the settings, and run this again." if missing else ""
