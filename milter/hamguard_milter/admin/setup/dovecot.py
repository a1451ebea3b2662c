"""What Dovecot's configuration says, and the changes that make it file spam and report moves."""

import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.setup.host import Command, Staging, removing, run, shipped

_FILTERING, _RELEASING = "95-hamguard.conf", "96-hamguard-release.conf"
_MASTER = "97-hamguard-master.conf"
_INCLUDED = r"^!include .*/9[5-7]-hamguard[a-z-]*\.conf$"
_SCRIPTS = "junk.sieve", "report-ham.sieve", "report-spam.sieve"
_LISTS = "mail_access_groups", "sieve_plugins", "sieve_global_extensions"
_FROM_POSTFIX = """
# Postfix hands over the mail of system users.
service lmtp {{
  unix_listener {socket} {{
    mode = 0600
    user = postfix
    group = postfix
  }}
}}

protocol lmtp {{
  auth_username_format = {without_domain}
}}
"""
_FIRST = "dovecot_config_version"
_WITHOUT_DOMAIN = {"2.3": "%Ln", "2.4": "%{user | username | lower}"}


@dataclass(frozen=True)
class Dovecot:
    file: Path

    @cached_property
    def _changed(self) -> str:
        """The settings that differ from the defaults."""
        return run("doveconf", "-c", self.file, "-n")

    @cached_property
    def _version(self) -> str:
        """Such as 2.4."""
        return ".".join(run("dovecot", "--version").split(".")[:2])

    def check(self) -> None:
        if self._version not in ("2.3", "2.4"):
            raise HamguardError(f"The files for Dovecot are for 2.3 and 2.4, and this is {self._version}.")
        modules = Path(self._effective("mail_plugin_dir"))
        if not (Path(self._effective("libexec_dir"), "lmtp").exists() and any(modules.glob("*imap_sieve*"))):
            raise HamguardError("Dovecot lacks LMTP or Sieve: apt-get install dovecot-lmtpd dovecot-sieve.")

    @property
    def lmtp_socket(self) -> Path:
        return Path(self._effective("base_dir"), "lmtp")

    @property
    def has_system_users(self) -> bool:
        blocks = re.findall(r"(?ms)^userdb (\S*) ?\{(.*?)^\}", self._changed)
        # In 2.4, the block's name is the driver unless it names one.
        return [_last("driver", body) or name for name, body in blocks] == ["passwd"]

    @property
    def inbox(self) -> str:
        """Where it keeps a user's new mail. Empty if it finds that out for each user."""
        if self._version == "2.3":
            _, *places = self._effective("mail_location").replace("%h", "~").replace("%n", "%u").split(":")
            named = [each.removeprefix("INBOX=") for each in places if each.startswith("INBOX=")]
            place = next(iter(named or places), "")
        else:
            root, inbox = (
                re.sub(r"%\{user( *\| *username)?\}", "%u", self._effective(name)).replace("%{home}", "~")
                for name in ("mail_path", "mail_inbox_path")
            )
            place = inbox if inbox.startswith("~") else root and str(Path(root, inbox))
        return place.rstrip("/").replace("/var/spool/mail/", "/var/mail/")

    @property
    def junk_folder(self) -> str:
        """As a mail client names it, with the namespace's prefix."""
        return self._namespace[1] + self._junk_name

    @property
    def _junk_name(self) -> str:
        names = re.findall(r'mailbox "?([^"\n]+?)"? \{[^}]*special_use = .*\\Junk', self._changed)
        return "Junk" if "Junk" in names or not names else str(names[0])

    @property
    def _namespace(self) -> tuple[str, str]:
        """The name and the prefix of the one that has the inbox. Either may be empty."""
        for name, body in re.findall(r"(?ms)^namespace ([^\n{]*)\{(.*?)^\}", self._changed):
            if _last("inbox", body) == "yes":
                return name.strip(), _last("prefix", body).strip('"')
        return "", ""

    @property
    def release_socket(self) -> Path:
        return self.lmtp_socket.with_name("hamguard-release")

    def changes(self, staging: Staging, spool: Path, group: str, socket: Path | None) -> list[Command]:
        """`socket` is where Postfix is to hand mail over, if it does not yet."""
        scripts = self.file.with_name("hamguard")
        if "hamguard" in self._changed and self._own_file(_FILTERING).exists():
            renewing = staging.renew(self._sieve("junk.sieve"), scripts / "junk.sieve", "bulk=")
            return renewing and [*renewing, ("sievec", "-c", self.file, scripts)]
        programs = Path(self._value("sieve_pipe_bin_dir") or scripts)
        text = self._filtering(scripts, programs, group)
        if socket:
            text += _FROM_POSTFIX.format(socket=socket, without_domain=_WITHOUT_DOMAIN[self._version])
        trial = staging.folder / "trial.conf"
        # 2.4 wants this as the first setting of the file that it is given.
        first = "" if self._version == "2.3" else f"{_FIRST} = {self._value(_FIRST)}\n"
        trial.write_text(f"{first}!include {self.file}\n{text}")
        run("doveconf", "-c", trial, "-n")

        hook = shipped("dovecot/hamguard-report", {"/var/spool/hamguard": str(spool)})
        commands = staging.install(hook, programs / "hamguard-report", "755")
        for name in _SCRIPTS:
            commands += staging.install(self._sieve(name), scripts / name)
        return [*commands, *self._including(staging, text, _FILTERING), ("sievec", "-c", self.file, scripts)]

    def for_release(self, staging: Staging, user: str) -> list[Command]:
        """The changes that let this user move mail into Junk and out of it."""
        program = self.file.with_name("hamguard") / "hamguard-release"
        script = shipped("dovecot/hamguard-release", {'junk="Junk"': f"junk={shlex.quote(self.junk_folder)}"})
        if "hamguard-release" in self._changed:
            return staging.renew(script, program, "recall", "755")
        here = {
            "/etc/dovecot/hamguard/hamguard-release /etc/dovecot/dovecot.conf": f"{program} {self.file}",
            "user = hamguard": f"user = {user}",
        }
        settings = shipped(f"dovecot/{_RELEASING}", here)
        return [*staging.install(script, program, "755"), *self._including(staging, settings, _RELEASING)]

    def removal(self) -> list[Command]:
        """What undoes the changes, and the master login of docs/how-to/teach.md."""
        scripts, commands = self.file.with_name("hamguard"), list[Command]()
        settings = [self._own_file(name) for name in (_FILTERING, _RELEASING, _MASTER)]
        programs = Path(self._value("sieve_pipe_bin_dir") or scripts)
        compiled = (Path(name).with_suffix(suffix) for name in _SCRIPTS for suffix in (".sieve", ".svbin"))
        own = [scripts / f"{name}{old}" for name in (*compiled, "hamguard-release") for old in ("", "~")]
        if re.search(rf"(?m){_INCLUDED}", self.file.read_text(errors="replace")):
            commands.append(("sed", "-i", "-E", "--follow-symlinks", f"\\#{_INCLUDED}#d", self.file))
        commands += removing(*settings)
        logins = self.file.with_name("master-users")
        if logins.exists() and re.search(r"(?m)^hamguard:", logins.read_text(errors="replace")):
            commands.append(("sed", "-i", "--follow-symlinks", "/^hamguard:/d", logins))
        if commands and self.lmtp_socket.with_name("master.pid").exists():
            commands.append(("doveadm", "-c", self.file, "reload"))
        commands += removing(*own, programs / "hamguard-report")
        return commands + [("rmdir", "--ignore-fail-on-non-empty", scripts)] * bool(
            commands and scripts.is_dir()
        )

    def has(self, user: str, folder: str, *search: str) -> bool:
        return bool(run("doveadm", "-c", self.file, "search", "-u", user, "mailbox", folder, *search).strip())

    def _sieve(self, name: str) -> str:
        return shipped(f"dovecot/{name}", {'set "junk" "Junk"': f'set "junk" "{self.junk_folder}"'})

    def _own_file(self, name: str) -> Path:
        has_folder = "conf.d/*.conf" in self.file.read_text(errors="replace")
        return self.file.parent / ("conf.d" if has_folder else "") / name

    def _including(self, staging: Staging, text: str, name: str) -> list[Command]:
        commands = staging.install(text, target := self._own_file(name))
        if target.parent == self.file.parent:
            commands.append(("sed", "-i", "--follow-symlinks", f"$a!include {target}", self.file))
        return [*commands, ("doveadm", "-c", self.file, "reload")]

    def _filtering(self, scripts: Path, programs: Path, group: str) -> str:
        """The shipped settings, with this site's names and paths."""
        (namespace, prefix), junk = self._namespace, self._junk_name
        text = shipped(
            f"dovecot/{_FILTERING}" if self._version == "2.3" else f"dovecot/2.4/{_FILTERING}",
            {
                "sieve_pipe_bin_dir = /etc/dovecot/hamguard": f"sieve_pipe_bin_dir = {programs}",
                "/etc/dovecot/hamguard/": f"{scripts}/",
                "groups = hamguard": f"groups = {group}",
                "hamguard = yes": f"{group} = yes",
            },
        )
        names = {"Junk": junk, "INBOX.Junk": (prefix or "INBOX.") + junk}
        text = re.sub(r"(?<= )(INBOX\.)?Junk(?= \{|\n)", lambda found: f'"{names[found[0]]}"', text)
        if namespace:
            text = text.replace("namespace inbox", f"namespace {namespace}")
        else:
            # A namespace with no name cannot be added to: the block would make a second one.
            text = re.sub(r"(?ms)^namespace inbox \{.*?^\}\n\n", "", text)
        return self._merged(text) if self._version == "2.3" else text

    def _merged(self, text: str) -> str:
        """In 2.3 the last value wins, so ours must hold what the site has, and take no number of its."""
        before = next(name for n in count(1) if not self._value(name := f"sieve_before{n if n > 1 else ''}"))
        taken = next(n for n in count(0) if not self._value(f"imapsieve_mailbox{n + 1}_name"))
        text = text.replace("sieve_before =", f"{before} =")
        text = re.sub(r"(?<=imapsieve_mailbox)\d", lambda found: str(int(found[0]) + taken), text)

        def with_the_sites(found: re.Match[str]) -> str:
            values = dict.fromkeys(f"{self._value(found[1])} {found[2]}".replace(",", " ").split())
            return f"{found[1]} = {' '.join(values)}"

        return re.sub(rf"({'|'.join(_LISTS)}) = (.*)", with_the_sites, text)

    def _value(self, name: str) -> str:
        return _last(name, self._changed)

    def _effective(self, name: str) -> str:
        return run("doveconf", "-c", self.file, "-h", name).strip()


def _last(name: str, settings: str) -> str:
    found: list[str] = re.findall(rf"(?m)^\s*{name} = (.*)", settings)
    return found[-1] if found else ""
