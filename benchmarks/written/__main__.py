"""Write the held-out ham as .eml files with two indexes: python -m benchmarks.written OUT_DIR."""

import argparse
import base64
import html
import mimetypes
import quopri
import re
import string
import tomllib
import uuid
import zlib
from datetime import UTC, datetime, timedelta, timezone
from email.header import Header
from email.utils import format_datetime, formataddr, parseaddr
from pathlib import Path
from random import Random
from typing import Any

Table = dict[str, Any]

HERE = Path(__file__).parent
MAILERS = tomllib.loads((HERE / "mailers.toml").read_text("utf-8"))
LAYOUTS = tomllib.loads((HERE / "layouts.toml").read_text("utf-8"))
LOCALES = tomllib.loads((HERE / "locales.toml").read_text("utf-8"))
ALPHABETS = {
    "num": string.digits,
    "hex": "0123456789abcdef",
    "HEX": "0123456789ABCDEF",
    "key": string.ascii_letters + string.digits,
    "KEY": string.ascii_uppercase + string.digits,
}
MAGIC = {".pdf": b"%PDF-1.7\n", ".jpg": b"\xff\xd8\xff\xe0", ".png": b"\x89PNG\r\n\x1a\n", ".wav": b"RIFF"}
# A fresh table ignores /etc/mime.types, which differs between machines.
TYPES = mimetypes.MimeTypes().types_map[True] | LOCALES["types"]


def fill(template: str, fields: Table, rng: Random) -> str:
    def expand(match: re.Match[str]) -> str:
        name, length = match.groups()
        if name in ALPHABETS:
            return "".join(rng.choices(ALPHABETS[name], k=int(length)))
        if name == "uuid":
            return str(uuid.UUID(int=rng.getrandbits(128), version=4))
        return fill(fields[name], fields, rng) if name in fields else match[0]

    return re.sub(r"\{(\w+)(?::(\d+))?\}", expand, template)


def with_endings(text: str, locale: Table) -> str:
    def rename(match: re.Match[str]) -> str:
        endings = locale["endings"]
        usual = endings[zlib.crc32(match[1].encode()) % len(endings)]
        return f"{match[1]}.{LOCALES['endings'].get(match[1], usual)}"

    return re.sub(r"([a-z0-9-]+)\.example\b", rename, text)


def render(entry: Table, layout: Table) -> tuple[str, str]:
    """Return the plain text and the HTML, with their fields still to fill."""
    plain, rich = [], []
    for line in entry["body"].splitlines():
        if line.startswith("# "):
            block, text, value = "heading", line[2:], ""
        elif line.startswith("[") and line.endswith("]"):
            block, text, value = "button", line[1:-1], "{link}"
        elif " | " in line:
            block, (text, value) = "row", line.split(" | ", 1)
        else:
            block, text, value = "paragraph", line, ""
        plain.append((f"{text}: {value}" if value else text) + ("\n" if block == "row" else "\n\n"))
        text = html.escape(text).replace("{link}", '<a href="{link}">{site}</a>')
        rich.append(layout[block].replace("{text}", text).replace("{value}", html.escape(value)))
    for block, prefix in (("signature", ""), ("quote", "> ")):
        if block in entry:
            lines = entry[block].split(" / ")
            plain.append("{wrote}\n" * (block == "quote") + "".join(f"{prefix}{x}\n" for x in lines) + "\n")
            rich.append(layout[block].replace("{text}", "<br>".join(map(html.escape, lines))))
    return "".join(plain) + layout["footer"], layout["page"].replace("{content}", "\n".join(rich))


def text_part(subtype: str, text: str, mailer: Table) -> bytes:
    charset, encoding = mailer["charset"], mailer["encoding"]
    try:
        data = text.encode(charset)
    except UnicodeEncodeError:
        charset, data = "utf-8", text.encode()
    if encoding == "8bit" and max(map(len, data.splitlines())) > 998:  # RFC 5322, section 2.1.1.
        encoding = "quoted-printable"
    if encoding == "8bit" and data.isascii():
        encoding = "7bit"
    data = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}.get(encoding, bytes)(data)
    head = f"Content-Type: text/{subtype}; charset={charset}\nContent-Transfer-Encoding: {encoding}\n\n"
    return head.encode() + data


def attachment(name: str, rng: Random) -> bytes:
    suffix = Path(name).suffix
    data = MAGIC.get(suffix, b"PK\x03\x04") + rng.randbytes(rng.randint(8_000, 90_000))
    head = (
        f'Content-Type: {TYPES[suffix]}; name="{name}"\n'
        f'Content-Disposition: attachment; filename="{name}"\nContent-Transfer-Encoding: base64\n\n'
    )
    return head.encode() + base64.encodebytes(data)


def multipart(subtype: str, parts: list[bytes], boundary: str) -> bytes:
    body = b"".join(f"--{boundary}\n".encode() + part + b"\n" for part in parts)
    head = f'Content-Type: multipart/{subtype};\n\tboundary="{boundary}"\n\n'
    return head.encode() + body + f"--{boundary}--\n".encode()


def fields_of(entry: Table, mailer: Table, locale: Table, rng: Random) -> Table:
    name, address = parseaddr(entry["from"])
    zone = UTC if mailer["utc"] else timezone(timedelta(hours=locale["zone"]))
    sent = datetime(2025, 1, 6, 7, tzinfo=zone) + timedelta(
        weeks=rng.randrange(50), days=rng.randrange(5), seconds=rng.randrange(12 * 3600)
    )
    subject = fill(entry["subject"], {}, rng)
    host = address.partition("@")[2]
    fields = locale | {
        "name": name,
        "address": address,
        "host": host,
        "domain": ".".join(host.split(".")[-2:]),
        "from": formataddr((name, address)),
        "to": rng.choice(LOCALES["mailboxes"]),
        "subject": subject if subject.isascii() else Header(subject, "utf-8", header_name="Subject").encode(),
        "title": html.escape(subject),
        "preheader": html.escape(max(entry["body"].splitlines()[:3], key=len).split("{")[0][:90]),
        "date": format_datetime(sent),
        "stamp": f"{sent:%Y%m%d%H%M%S}",
        "epoch": str(int(sent.timestamp())),
        "earlier": f"{sent - timedelta(hours=rng.randint(2, 70)):%d/%m/%Y %H:%M}",
        "colour": fill("#{hex:6}", {}, rng),
        "parent": fill("<{uuid}@{office}>", MAILERS["default"], rng),
        "street": fill(rng.choice(locale["streets"]), {}, rng),
    }
    return fields | {key: value for key, value in mailer.items() if isinstance(value, str)}


def message(entry: Table, rng: Random) -> bytes:
    mailer = MAILERS["default"] | MAILERS[entry["via"]]
    locale = LOCALES["en"] | LOCALES[entry.get("lang", "en")]
    layout = LAYOUTS["default"] | LAYOUTS[entry.get("layout") or rng.choice(mailer["layouts"])]
    fields = fields_of(entry, mailer, locale, rng)
    texts = dict(zip(("plain", "html"), render(entry, layout), strict=True))

    # A code must read the same in both parts, so each starts from the same seed.
    seed = rng.random()
    parts = []
    for subtype in mailer["parts"]:
        codes = Random(seed)
        text = re.sub(r"\{(?:num|KEY):\d+\}", lambda m, r=codes: fill(m[0], {}, r), texts[subtype])
        parts.append(text_part(subtype, with_endings(fill(text, fields, rng), locale), mailer))
    body = multipart("alternative", parts, fill("{boundary}", fields, rng)) if parts[1:] else parts[0]
    if "attach" in entry:
        files = [attachment(fill(name, fields, rng), rng) for name in entry["attach"].split(", ")]
        body = multipart("mixed", [body, *files], fill("{boundary}", fields, rng))

    fields["thread"] = "In-Reply-To: {parent}\nReferences: {parent}" if "quote" in entry else ""
    if "reply_to" in entry:
        fields["thread"] += f"\nReply-To: {entry['reply_to']}"
    head = with_endings(fill(mailer["headers"], fields, rng), locale)
    return "".join(f"{line}\n" for line in head.splitlines() if line).encode() + body


def write(group: str, out: Path) -> int:
    (out / group).mkdir(parents=True, exist_ok=True)
    index = []
    for source in sorted(HERE.glob(f"{group}-*.toml")):
        for kind, entries in tomllib.loads(source.read_text("utf-8")).items():
            for entry in entries:
                path = f"{group}/{len(index) + 1:03}-{kind}-{entry.get('lang', 'en')}.eml"
                (out / path).write_bytes(message(entry, Random(entry["from"] + entry["subject"])))
                index.append(f"ham {path}\n")
    (out / f"{group}.index").write_text("".join(index), "utf-8")
    return len(index)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out_dir", type=Path)
    out = parser.parse_args().out_dir
    for group in ("notices", "office"):
        print(f"{group}: {write(group, out)} messages")


if __name__ == "__main__":
    main()
