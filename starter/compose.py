"""Make messages of the entries in `written/`: python -m starter.compose OUT_DIR [--copies 3].

Every copy has its own seed, so an entry appended to a file changes no other message. The form is drawn
without a look at the label, so that a model cannot tell written spam from written ham by form alone.
"""

import argparse
import re
import string
import tomllib
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from email.utils import format_datetime
from pathlib import Path
from random import Random
from typing import Any, Self
from urllib.parse import quote
from uuid import UUID

from starter import layouts, senders

WRITTEN = Path(__file__).with_name("written")
ALPHABETS = {
    "d": string.digits,
    "h": "0123456789abcdef",
    "H": "0123456789ABCDEF",
    "l": string.ascii_lowercase + string.digits,
    "a": string.ascii_letters + string.digits,
    "u": string.ascii_letters + string.digits + "-_",
}
ENDINGS = {
    "en": ("com",) * 12 + ("co.uk", "co.uk", "org", "org", "net", "io", "co", "app", "ca", "com.au", "ie"),
    "pt": ("com.br", "pt", "com"),
    "ja": ("co.jp", "jp", "com"),
}
COUNTRIES = {"sv": "se", "da": "dk", "cs": "cz", "zh": "cn", "ko": "kr", "uk": "ua", "el": "gr", "nb": "no"}
GIVEN = "Ada Ben Carla Dev Elena Femi Grace Hugo Ines Jon Kira Liam Mei Noor Owen Priya Rosa Sam Tom Yuki"
FAMILY = "Abara Brandt Costa Doyle Evans Farouk Gill Haas Ito Jensen Kowal Lund Moreno Nair Okafor Price"
HOMES = "gmail.com outlook.com icloud.com {family}.net {family}-partners.com {family}works.org mail.{l5}.edu"


@dataclass(frozen=True)
class Entry:
    style: str
    author: str
    subject: str
    body: str
    label: str = "ham"
    kind: str = "notice"
    language: str = "en"
    reply_to: str = ""
    attachments: tuple[str, ...] = ()

    @classmethod
    def from_toml(cls, table: dict[str, Any]) -> Self:
        entry = cls(**{"author" if key == "from" else key: value for key, value in table.items()})
        if entry.label not in ("ham", "spam") or entry.style not in senders.BY_STYLE:
            raise ValueError(f"unknown label or style in {entry.subject!r}")
        return entry


def fill(pattern: str, values: dict[str, str], rng: Random) -> str:
    """Replace named placeholders from `values`, and draw random ones afresh."""

    def value(found: re.Match[str]) -> str:
        key = found[1]
        if key == "token":
            key = rng.choice(("h32", "a20", "u43", "uuid", "l12"))
        if key in ("uuid", "UUID"):
            uuid = str(UUID(int=rng.getrandbits(128), version=4))
            return uuid.upper() if key.isupper() else uuid
        if key[0] in ALPHABETS and key[1:].isdigit():
            return "".join(rng.choices(ALPHABETS[key[0]], k=int(key[1:])))
        return values.get(key, found[0])

    return re.sub(r"\{(\w+)\}", value, pattern)


def split_mailbox(mailbox: str) -> tuple[str, str]:
    name, _, address = mailbox.rpartition("<")
    return name.strip(' "'), address.rstrip("> ")


class Draft:
    """One copy of an entry, with its recipient, date and sending software drawn."""

    def __init__(self, entry: Entry, seed: str) -> None:
        self.entry = entry
        self.rng = rng = Random(seed)
        self.sender = rng.choice(senders.BY_STYLE[entry.style])
        self.designed = entry.style in ("service", "bulk")
        language = entry.language[:2]
        self.ending = rng.choice(ENDINGS.get(language, (COUNTRIES.get(language, language),) * 2 + ("com",)))
        zone = timezone(timedelta(hours=rng.choice((0, 0, 0, 0, 1, 1, 2, -4, -5, -6, -7, -8, 5.5, 9, 10))))
        self.date = datetime(2020, 1, 1, tzinfo=zone) + timedelta(seconds=rng.randrange(2_500 * 86_400))
        given, family = rng.choice(GIVEN.split()), rng.choice(FAMILY.split())
        self.recipient = f"{given} {family}"
        local = rng.choice((given, f"{given}.{family}", given[0] + family, given + family + "{d2}"))
        day = self.date + timedelta(days=rng.randrange(4))
        dates = ("%B %d, %Y", "%d %B %Y", "%b %d", "%m/%d/%Y") if language == "en" else ("%d.%m.%Y", "%F")
        amount = f"{rng.lognormvariate(4, 1.1):.2f}"
        self.values = {"family": family.lower()}
        self.values |= {
            "name": rng.choice((given, given, self.recipient)),
            "email": self.fill(f"{local}@{rng.choice(HOMES.split())}".lower()),
            "number": self.fill(rng.choice(("1{d4}", "4{d6}", "7{d8}", "{d3}-{d5}", "{H8}"))),
            "code": self.fill("{d6}"),
            "amount": rng.choice("$$$£€") + amount if language == "en" else f"{amount} €".replace(".", ","),
            "date": day.strftime(rng.choice(dates)),
            "host": self.fill(rng.choice(("web-{d2}", "{h12}", "ip-10-0-{d1}-1{d1}", "app{d1}", "mail"))),
            "ses": rng.choice(("email.", "eu-west-1.", "us-west-2.")),
            "stamp": self.date.strftime("%Y%m%d%H%M%S"),
            "dotted": self.date.strftime("%Y.%m.%d"),
            "kind": re.sub(r"[^a-z]+", "-", entry.kind),
            "language": entry.language,
        }
        self.author, address = split_mailbox(self.fill(entry.author))
        domain = re.sub(r"^.*[@.](?=[^.]+\.example$)|^.*@", "", split_mailbox(entry.author)[1])
        domain = self.fill(domain)
        self.values |= {"address": address, "domain": domain, "brand": domain.partition(".")[0]}
        self.subject = self.fill(entry.subject)

    def fill(self, pattern: str) -> str:
        return re.sub(r"\.example\b(?!\.\w)", f".{self.ending}", fill(pattern, self.values, self.rng))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def multipart(self, subtype: str, parts: list[senders.Part]) -> senders.Part:
        return senders.multipart(subtype, parts, self.fill(self.sender.boundary), self.rng)

    def tracked(self, body: str) -> tuple[str, str]:
        """Return the body with its links redirected, and the pixel that reports an opening."""
        if not self.sender.trackers or self.chance(0.15 if self.entry.style == "bulk" else 0.55):
            return body, ""
        tracker = self.rng.choice(self.sender.trackers)

        def redirect(found: re.Match[str]) -> str:
            if found["image"] or not found["url"].startswith("http"):
                return found[0]
            url = self.fill(layouts.put(tracker, target=quote(found["url"], safe="")))
            return found[0].replace(f"({found['url']})", f"({url})")

        beacon = self.fill("/".join(tracker.split("/")[:3]) + "/open?u={u64}")
        return layouts.LINK.sub(
            redirect, body
        ), f'<img src="{beacon}" alt="" width="1" height="1" border="0">'

    def content(self) -> senders.Part:
        rng, sender = self.rng, self.sender
        body, pixel, logo = self.fill(self.entry.body.strip()), "", ""
        charset = rng.choice((sender.charset, f'"{sender.charset}"'))
        encoding = rng.choice(sender.encodings)
        if self.designed:
            body, pixel = self.tracked(body)
        text = senders.text_part("plain", layouts.text(body, rng), charset, encoding)
        if self.entry.style == "machine" or self.chance(
            {"service": 0.07, "person": 0.2}.get(self.entry.style, 0.02)
        ):
            return text
        if self.designed:
            logo = self.fill("logo-{h8}") if self.chance(0.08) else ""
            if logo or self.chance(0.65):
                host = rng.choice(("cdn.{domain}", "www.{domain}/static", "d{l13}.cloudfront.net"))
                source = f"cid:{logo}" if logo else self.fill(f"https://{host}/email/logo.png")
                body = f"![{self.author}]({source})\n\n{body}"
            html = layouts.designed(body, rng, title=self.subject, language=self.entry.language, pixel=pixel)
        else:
            html = layouts.typed(body, sender.editor)
        part = senders.text_part("html", html, charset, encoding)
        if logo:
            part = self.multipart("related", [part, senders.file_part("logo.png", rng, logo)])
        return part if self.designed and self.chance(0.3) else self.multipart("alternative", [text, part])

    def own_fields(self) -> dict[str, str]:
        rng, values = self.rng, self.values
        fields = {
            "From": senders.mailbox(self.author, values["address"], rng),
            "To": senders.mailbox(self.recipient if self.chance(0.4) else "", values["email"], rng),
            "Subject": senders.encoded_words(self.subject, rng, always=self.designed and self.chance(0.12)),
            "Thread-Topic": senders.encoded_words(re.sub(r"^\w{2,3}: ", "", self.subject), rng),
            "Date": format_datetime(self.date)
            + (" (UTC)" if not self.date.utcoffset() and self.chance(0.3) else ""),
            "MIME-Version": "1.0",
        }
        fields["Message-ID"] = fields["Message-Id"] = f"<{self.fill(self.sender.message_id)}>"
        if self.entry.reply_to:
            fields["Reply-To"] = senders.mailbox(*split_mailbox(self.fill(self.entry.reply_to)), rng)
        elif self.designed and self.chance(0.3):
            fields["Reply-To"] = self.fill(rng.choice(("{address}", "support@{domain}", "hello@{domain}")))
        if re.match(r"(?i)(re|aw|sv|odp): ", self.subject):
            fields["References"] = fields["In-Reply-To"] = (
                f"<{self.fill(rng.choice(senders.CLIENTS).message_id)}>"
            )
        if self.designed and self.chance(0.95 if self.entry.style == "bulk" else 0.15):
            targets = ("<https://{domain}/unsubscribe/{token}>", "<mailto:unsubscribe-{h16}@{domain}>")
            fields["List-Unsubscribe"] = self.fill(",\n ".join(targets[: rng.randint(1, 2)]))
            if self.chance(0.8):
                fields["List-Unsubscribe-Post"] = "List-Unsubscribe=One-Click"
        return fields

    def message(self) -> bytes:
        part = self.content()
        if self.entry.attachments:
            files = [senders.file_part(self.fill(name), self.rng) for name in self.entry.attachments]
            part = self.multipart("mixed", [part, *files])
        own, lines = self.own_fields(), []
        for field in self.sender.fields.split("|"):
            if field == "Content":
                lines += part.fields
            elif field in own:
                lines.append(f"{field}: {own[field]}")
            elif ":" in field and (not field.startswith("?") or self.chance(0.5)):
                lines.append(self.fill(field.removeprefix("?")))
        return bytes(senders.Part(tuple(lines), part.body))


def compose(source: Path, out: Path, copies: int) -> int:
    """Write the messages and `written.index` to `out`, and return how many messages there are."""
    out.mkdir(parents=True, exist_ok=True)
    index = []
    for path in sorted(source.glob("*.toml")):
        try:
            entries = [Entry.from_toml(table) for table in tomllib.loads(path.read_text("utf-8"))["mail"]]
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path}: {error}") from error
        for number, entry in enumerate(entries, 1):
            for copy in range(1, copies + 1):
                name = f"{path.stem}-{number}-{copy}.eml"
                (out / name).write_bytes(Draft(entry, seed=name).message())
                index.append(f"{entry.label} {name}\n")
    (out / "written.index").write_text("".join(index), "utf-8")
    return len(index)


def main() -> None:
    parser = argparse.ArgumentParser(description="Make .eml files of the written entries.")
    parser.add_argument("out", type=Path, metavar="OUT_DIR")
    parser.add_argument("--copies", type=int, default=3, help="messages for each entry (default: 3)")
    arguments = parser.parse_args()
    print(compose(WRITTEN, arguments.out, arguments.copies), "messages in", arguments.out)


if __name__ == "__main__":
    main()
