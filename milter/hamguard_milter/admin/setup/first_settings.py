"""The first `hamguard.toml`, and what a later setup adds to it."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any

import tomlkit

from hamguard_milter.config import load_settings
from hamguard_milter.home import Home

_REMARKS = {
    "http": "The console. From another machine: ssh -L 8025:127.0.0.1:8025 SERVER",
    "max_fpr": "The budget: the share of good mail that may land in Junk.",
    "shadow_until": "Before this day, verdicts are only recorded. Remove the line to start filtering.",
    "own_domains": "Look-alikes of these are junked, and forgeries too if your DMARC records say so.",
    "exempt": "These get all their mail.",
    "aliases": "A user's rules also reach the aliases in these tables.",
    "local_domains": "Where an alias or a login with no domain belongs. The first is Postfix's myorigin.",
    "recipient_delimiter": "As in Postfix. A user's rules also reach their address with an extension.",
    "resolver": "For SPF, DKIM, DMARC and reverse DNS. No DNS list is asked unless you name one.",
    "host_name": "In the Authentication-Results that hamguard writes.",
    "sender": "Of hamguard's own mail, such as the news that an account is paused.",
    "relay.url": "Dovecot confirms that user+Junk exists, for mail that is spam for only some recipients.",
    "socket": "Through this, Dovecot moves a released message to the inbox.",
    "spool": "Where Dovecot leaves the messages that users move into or out of Junk.",
}


def as_toml(home: Home, sections: Mapping[str, Mapping[str, Any]]) -> str:
    """Without what is empty. Raises HamguardError unless the server would accept it."""
    lines = ["# After a change, run `hamguard config check` and reload the server."]
    for section, values in sections.items():
        if given := {name: value for name, value in values.items() if value}:
            lines += ["", f"[{section}]"]
            for name, value in given.items():
                remark = _REMARKS.get(name) or _REMARKS.get(f"{section}.{name}")
                lines += [f"# {remark}"] if remark else []
                lines.append(f"{name} = {json.dumps(value, default=str, ensure_ascii=False)}")
    text = "\n".join(lines) + "\n"
    load_settings(home, tomllib.loads(text))
    return text


def with_additions(home: Home, policy: Mapping[str, Sequence[str]], mailer: Mapping[str, str]) -> str:
    """`policy` has more for its lists. Every other line stays as it is."""
    document: Any = tomlkit.parse(home.settings.read_text("utf-8-sig"))
    for name, values in policy.items():
        if values:
            document.setdefault("policy", {}).setdefault(name, []).extend(values)
    if mailer:
        document.setdefault("mailer", {}).update(mailer)
    load_settings(home, document.unwrap())
    return str(tomlkit.dumps(document))
