"""What Postfix's configuration says, and the changes that put hamguard into it."""

import pwd
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.setup.host import Command, Staging, removing, run
from hamguard_milter.config import Address, Policy
from hamguard_milter.envelope import parse_domain

LMTP_SOCKET = "private/hamguard-lmtp"
"""In the queue's folder, where a chrooted Postfix can reach it."""
_PEOPLE_TO_DOVECOT = """\
# Matched against a user's line in passwd. Dovecot delivers people's mail, so that it can file spam.
# It cannot serve a user id below 1000, or these users, who have no home. Postfix keeps their mail.
if !/^({homeless}):/
/^[^:]*:[^:]*:[1-9][0-9]{{3,}}:/ lmtp:unix:{socket}
endif
"""
_NO_FORWARDING = "# Stands in for every user's .forward, for mail to user+Junk. It forwards nothing.\n"

_DELIVERY = (
    "virtual_transport",
    "local_transport",
    "mailbox_transport",
    "mailbox_transport_maps",
    "mailbox_command",
)
_DOMAIN_LISTS = "virtual_mailbox_domains", "virtual_alias_domains", "mydestination"
_ENTRY = re.compile(r"\w+:\{[^}]*\}|[^\s,]+")
_DOMAIN = re.compile(r"[\w-]+(\.[\w-]+)*\.[a-z][\w-]+")
_LISTABLE = re.compile(r"(?:proxy:)?(?:hash|btree|lmdb|cdb|texthash|inline):")
_MILTER_LISTS = "smtpd_milters", "non_smtpd_milters"
_FROM_A_FILE = re.compile(r"(?:hash|btree|lmdb|cdb|texthash):(/[^\s,]+)")


@dataclass(frozen=True)
class Postfix:
    folder: Path

    @cached_property
    def values(self) -> dict[str, str]:
        return parse_settings(run("postconf", "-c", self.folder, "-x"))

    @cached_property
    def services(self) -> list[list[str]]:
        """The fields of each entry in master.cf that is in use."""
        entries = (line.split() for line in run("postconf", "-c", self.folder, "-M").splitlines())
        patterns = self.values["master_service_disable"]
        return [each for each in entries if not _is_disabled(each[0], each[1], patterns)]

    def command(self, name: str, kind: str) -> str:
        """The program of a service. Empty if there is no such service."""
        return next((each[7] for each in self.services if each[:2] == [name, kind]), "")

    def check(self) -> None:
        if not self.values:
            raise HamguardError(f"postconf finds no settings in {self.folder}.")

    @property
    def domains(self) -> list[str]:
        """Those that it takes mail for, as far as main.cf, its files and its tables list them."""
        names = [name for name in self._listed(*_DOMAIN_LISTS) if _DOMAIN.fullmatch(name)]
        public = {parse_domain(name): None for name in names if not name.startswith("localhost.")}
        return [
            name
            for name in public
            if not any(name.split(".", n)[-1] in public for n in range(1, name.count(".")))
        ]

    @property
    def local_domains(self) -> list[str]:
        """Where a name with no domain is the user that it is in myorigin, which comes first."""
        origin, destinations = self._listed("myorigin"), self._listed("mydestination")
        names = origin + destinations if set(origin) <= set(destinations) else origin
        return list(dict.fromkeys(parse_domain(name) for name in names if _DOMAIN.fullmatch(name)))

    @property
    def unlisted_tables(self) -> list[str]:
        """Those of its tables of domains that answer questions but list nothing, as a database does."""
        return [each for each in self._entries(*_DOMAIN_LISTS) if ":" in each and not _LISTABLE.match(each)]

    def _entries(self, *parameters: str) -> list[str]:
        return [each for name in parameters for each in _ENTRY.findall(self.values[name])]

    def _listed(self, *parameters: str) -> list[str]:
        return [name.lower() for each in self._entries(*parameters) for name in self._names_in(each)]

    def _names_in(self, entry: str, depth: int = 0) -> list[str]:
        """An entry is a name, a file of entries, or a table whose keys are names."""
        with suppress(OSError, HamguardError):
            if entry.startswith("/") and depth < 3:
                text = re.sub(r"(?m)^\s*#.*", "", Path(entry).read_text("utf-8-sig", "replace"))
                return [name for each in _ENTRY.findall(text) for name in self._names_in(each, depth + 1)]
            if _LISTABLE.match(entry):
                listing = run("postmap", "-c", self.folder, "-s", entry.removeprefix("proxy:"))
                return re.findall(r"(?m)^\S+", listing)
        return [entry]

    @property
    def alias_files(self) -> list[Path]:
        """Without aliases(5) where there are virtual mailboxes, since it does not hold for those."""
        tables = self.values["virtual_alias_maps"]
        if not self.values["virtual_mailbox_domains"]:
            tables += f" {self.values['alias_maps']}"
        return [path for path in map(Path, _FROM_A_FILE.findall(tables)) if path.is_file()]

    def beyond(self, policy: Policy) -> dict[str, list[str]]:
        """What it has and these settings lack, by setting. Without it, junk can leave through an alias."""
        lacking = {
            "local_domains": [each for each in self.local_domains if each not in policy.local_domains],
            "aliases": [str(each) for each in self.alias_files if each not in policy.aliases],
        }
        return {name: values for name, values in lacking.items() if values}

    @property
    def takes_plus(self) -> bool:
        """Whether user+Junk is user's address, now or after the changes."""
        return "+" in (self.values["recipient_delimiter"] or "+")

    @property
    def hands_over_system_users(self) -> bool:
        return any(self.values[name] for name in _DELIVERY[2:])

    @property
    def forwards_junk(self) -> bool:
        """Whether a system user's .forward gets the mail to user+Junk, and so takes the +Junk off it."""
        paths = self._written("forward_path").replace(",", " ").split()
        stand_ins = [
            Path(each.replace("${extension}", "junk")) for each in paths[:1] if "${extension}" in each
        ]
        return bool(paths) and not any(each.is_file() for each in stand_ins)

    @property
    def delivers_by_dovecot(self) -> bool:
        return any(re.search("lmtp|dovecot|hamguard", self.values[name]) for name in _DELIVERY)

    @property
    def delivers_by_itself(self) -> bool:
        """To system users' mailboxes, as on a new host, with nothing that a change would displace."""
        untouched = not any(self.values[name] for name in (*_DELIVERY[2:], "virtual_mailbox_domains"))
        return untouched and self.values["local_transport"].startswith("local")

    @property
    def inbox(self) -> str:
        """Where it puts a system user's mail, as Dovecot would write that."""
        if in_home := self.values["home_mailbox"]:
            return f"~/{in_home.rstrip('/')}"
        return f"{self.values['mail_spool_directory'].rstrip('/')}/%u"

    @property
    def socket(self) -> Path:
        return Path(self.values["queue_directory"], LMTP_SOCKET)

    @property
    def smtp(self) -> Address:
        """Where it takes mail from the world, as this machine can reach that."""
        names = (
            each[0] for each in self.services if each[1] == "inet" and each[7] in ("smtpd", "postscreen")
        )
        return Address.parse(re.sub(r"smtp$", "25", next(names, "25")))

    def changes(self, staging: Staging, milter: Address, *, reroute: bool) -> list[Command]:
        """With `reroute`, people's mail is handed to Dovecot."""
        commands: list[Command] = []
        ours = _endpoint(milter)
        wanted = [
            f"{name} = {self._written(name)} {self._deferring(ours)}"
            for name in _MILTER_LISTS
            if ours not in re.split(r"[\s,{}]+", self.values[name])
            and "$smtpd_milters" not in self._written(name)
        ]
        wanted += [] if self.values["recipient_delimiter"] else ["recipient_delimiter = +"]
        if (reroute or self.hands_over_system_users) and self.forwards_junk:
            stem = self.folder / "hamguard-forward"
            commands += staging.install(_NO_FORWARDING, Path(f"{stem}+junk"))
            paths = self._written("forward_path")
            wanted += [f"forward_path = {stem}+${{extension}}, {paths}"] * (str(stem) not in paths)
        if reroute:
            table = self.folder / "hamguard-delivery"
            commands += staging.install(_people_to_dovecot(), table)
            wanted.append(f"mailbox_transport_maps = pipemap:{{unix:passwd.byname, regexp:{table}}}")
        if wanted:
            commands.append(
                ("postconf", "-c", self.folder, "-e", *(each.replace("=  ", "= ") for each in wanted))
            )
            commands.append(("postfix", "-c", self.folder, "reload"))
        return commands

    def removal(self, milter: Address, *, set_the_delimiter: bool) -> list[Command]:
        """What undoes `changes`. Whatever else those settings have stays."""
        ours = re.escape(_endpoint(milter))
        patterns = dict.fromkeys(
            _MILTER_LISTS, rf"\{{\s*{ours}(?![^\s,}}])[^}}]*\}}|(?<![^\s,]){ours}(?![^\s,])"
        ) | {
            "forward_path": r"[^\s,]*/hamguard-forward\+\$\{extension\}",
            "mailbox_transport_maps": r"pipemap:\{[^}]*/hamguard-delivery\}",
            "recipient_delimiter": r"^\+$" if set_the_delimiter else "(?!)",
        }
        commands: list[Command] = []
        for name, pattern in patterns.items():
            rest, found = re.subn(rf"(?:{pattern})[\s,]*", "", self._written(name))
            if found:
                default = run("postconf", "-c", self.folder, "-dh", name).strip()
                edit = ("-X", name) if (rest := rest.strip(" ,")) == default else ("-e", f"{name} = {rest}")
                commands.append(("postconf", "-c", self.folder, *edit))
        if commands and self._is_running:
            commands.append(("postfix", "-c", self.folder, "reload"))
        return commands + removing(self.folder / "hamguard-delivery", self.folder / "hamguard-forward+junk")

    @property
    def _is_running(self) -> bool:
        with suppress(HamguardError):
            run("postfix", "-c", self.folder, "status")
            return True
        return False

    def _written(self, name: str) -> str:
        """Unexpanded, so that a reference to another parameter stays one."""
        return run("postconf", "-c", self.folder, "-h", name).strip()

    def _deferring(self, milter: str) -> str:
        """Its entry in smtpd_milters, such that mail waits while it is down, whatever other milters do."""
        if self.values["milter_default_action"].lower() in ("tempfail", "shutdown"):
            return milter
        # Postfix knows shutdown only from 3.11 on, where it is the default.
        action = run("postconf", "-c", self.folder, "-dh", "milter_default_action").strip()
        return f"{{ {milter}, default_action={action} }}"


def _endpoint(milter: Address) -> str:
    return f"unix:{milter.host}" if milter.port is None else f"inet:{milter.host}:{milter.port}"


def default_folder() -> Path:
    return Path(run("postconf", "-dh", "config_directory").strip())


def parse_settings(text: str) -> dict[str, str]:
    """As postconf prints them."""
    lines = (line.partition("=") for line in text.splitlines())
    return {name.strip(): value.strip() for name, _, value in lines}


def _is_disabled(name: str, kind: str, patterns: str) -> bool:
    """The first pattern that matches decides. It is a type, name/type, or the older name.type."""
    for pattern in re.findall(r"[^\s,]+", patterns.lower()):
        named, _, typed = pattern.lstrip("!").rpartition("/" if "/" in pattern else ".")
        if named in ("", "*", name.lower()) and typed in ("", "*", kind):
            return not pattern.startswith("!")
    return False


def _people_to_dovecot() -> str:
    """An unknown name is not in passwd, so a catch-all in luser_relay still gets its mail."""
    homeless = [
        each.pw_name for each in pwd.getpwall() if each.pw_uid >= 1000 and not Path(each.pw_dir).is_dir()
    ]
    names = "|".join(map(re.escape, sorted({"nobody", *homeless})))
    return _PEOPLE_TO_DOVECOT.format(homeless=names, socket=LMTP_SOCKET)
