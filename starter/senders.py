"""What mail services, frameworks, clients and daemons put around a text.

The patterns are filled in by `compose.fill`: `{h16}` is 16 random hex digits, and `ALPHABETS` there has
the other kinds. Header fields are given in order, separated by `|`. A bare name takes the message's own
value, if it has one. A field that starts with `?` is sent half the time.
"""

import base64
import email.charset
import quopri
from dataclasses import dataclass
from email.header import Header
from email.utils import formataddr
from random import Random

QP, BASE64, RAW = "quoted-printable", "base64", "8bit"
UNSUBSCRIBE = "List-Unsubscribe|List-Unsubscribe-Post"


@dataclass(frozen=True)
class Sender:
    message_id: str
    boundary: str
    fields: str
    encodings: tuple[str, ...] = (QP,)
    charset: str = "utf-8"
    # Where links lead when clicks are tracked.
    trackers: tuple[str, ...] = ()
    # A key of `layouts.EDITORS`, for mail that was typed.
    editor: str = ""


SERVICES = (
    Sender(  # Amazon SES
        "010{d1}01{h10}-{uuid}-000000@{ses}amazonses.com",
        "----=_Part_{d7}_{d9}.{d13}",
        f"From|Reply-To|To|Subject|MIME-Version|Content|{UNSUBSCRIBE}|Message-ID|Date"
        "|Feedback-ID: ::1.us-east-1.{a43}=:AmazonSES|X-SES-Outgoing: {dotted}-54.240.{d1}.1{d1}",
        (QP, RAW),
        "UTF-8",
        ("https://{l8}.r.us-east-1.awstrack.me/L0/{target}/1/0100{h12}-{uuid}-000000/{u27}=3{d2}",),
    ),
    Sender(  # SendGrid
        "{u22}@geopod-ismtpd-{d2}",
        "{h60}",
        f"Content|Date|From|Mime-Version: 1.0|Message-ID|Subject|Reply-To|{UNSUBSCRIBE}"
        "|X-SG-EID: u001.{a70}|To|X-Entity-ID: u001.{a22}==",
        trackers=(
            "https://u{d8}.ct.sendgrid.net/ls/click?upn=u001.{u160}-3D",
            "http://url{d4}.{domain}/ls/click?upn=u001.{u120}-3D-3D",
        ),
    ),
    Sender(  # Mailgun
        "{stamp}.{h16}@mg.{domain}",
        "{h32}",
        "X-Mailgun-Sending-Ip: 159.135.22{d1}.1{d1}|X-Mailgun-Sid: {a54}==|?Sender: {address}|Date"
        f"|Mime-Version: 1.0|Subject|From|To|Reply-To|{UNSUBSCRIBE}|?X-Mailgun-Tag: {{kind}}"
        "|Message-Id|Content",
        (QP, RAW),
        trackers=("https://email.mg.{domain}/c/eJw{u140}",),
    ),
    Sender(  # Postmark
        "{uuid}@mtasv.net",
        "mk3-{h32}",
        f"From|Date|Subject|Message-Id|Reply-To|To|{UNSUBSCRIBE}|Feedback-ID: s{{d7}}-_:s{{d7}}:postmark"
        "|X-Complaints-To: abuse@postmarkapp.com|?X-PM-Tag: {kind}|X-PM-Message-Id: {uuid}"
        "|X-PM-RCPT: {a48}|MIME-Version|Content",
        trackers=("https://track.pstmrk.it/3s/{target}/{a4}/{a6}/AQ/{uuid}/1/{u10}",),
    ),
    Sender(  # Salesforce Marketing Cloud
        "{uuid}@ind1s01mta{d3}.xt.local",
        "{a12}=_?:",
        f"From|To|Subject|Date|{UNSUBSCRIBE}|MIME-Version|Reply-To|?List-ID: <{{d9}}.xt.local>"
        "|x-job: {d9}_{d6}|Message-ID|Feedback-ID: {d9}:{d6}:sfmktgcld|Content",
        (RAW, QP),
        trackers=("https://click.e.{domain}/?qs={h112}", "https://cl.s7.exct.net/?qs={h96}"),
    ),
    Sender(  # Brevo
        "{stamp}.{d11}@smtp-relay.mailin.fr",
        "-------{h32}",
        f"To|Subject|Content|Date|{UNSUBSCRIBE}|From|Reply-To|MIME-Version|Message-Id"
        "|X-Mailin-EID: {a72}|X-sib-id: {u80}|Feedback-ID: {d7}_-1:{d7}:Sendinblue",
        trackers=("https://{l7}.r.af.d.sendibt2.com/tr/cl/{u150}", "https://r.{domain}/mk/cl/f/sh/{u44}"),
    ),
    Sender(  # SparkPost
        "{H2}.{H2}.{d5}.{H8}@{l2}.mta1vrest.cc.prd.sparkpost",
        "_----{a22}===_{H2}/{H2}-{d5}-{H8}",
        f"X-MSFBL: {{a72}}|To|Message-ID|Date|Content|MIME-Version|Reply-To|Subject|From|{UNSUBSCRIBE}",
        (QP, BASE64),
        "UTF-8",
        ("https://links.{domain}/f/a/{u22}~~/{u7}~/{u110}",),
    ),
)

CAMPAIGNS = (
    Sender(  # Mailchimp
        "{h25}.{h10}.{stamp}.{h10}.{h8}@mail{d2}.atl{d2}.mcsv.net",
        "_----------=_MCPart_{d9}",
        "Subject|From|Reply-To|To|Date|Message-ID|X-Mailer: Mailchimp Mailer - **CID{h20}**"
        "|X-Campaign: mailchimp{h25}.{h10}|X-Report-Abuse: https://mailchimp.com/contact/abuse/?u={h25}"
        "|X-MC-User: {h25}|Feedback-ID: {d8}:{d8}.{d7}:us{d1}:mc|List-ID: <{h25}.{d6}.list-id.mcsv.net>"
        f"|?Precedence: bulk|X-Accounttype: pd|{UNSUBSCRIBE}|Content|MIME-Version",
        trackers=("https://{brand}.us14.list-manage.com/track/click?u={h25}&id={h10}&e={h10}",),
    ),
    Sender(  # HubSpot
        "{d13}.{uuid}@bf{d2}x.hubspotemail.net",
        "----=_Part_{d6}_{d10}.{d13}",
        f"Date|From|Reply-To|To|Message-ID|Subject|MIME-Version|Content|Precedence: bulk|{UNSUBSCRIBE}"
        "|X-Report-Abuse-To: abuse@hubspot.com|X-HS-Cid: {a56}|Feedback-ID: {l7}:{l8}:HubSpot",
        trackers=("https://{l6}.na1.hubspotlinks.com/Ctc/{u180}", "https://info.{domain}/e3t/Ctc/{u180}"),
    ),
    Sender(  # A site's own list software
        "{d19}.{d7}@lists.{domain}",
        "{h60}",
        "Mime-Version: 1.0|Date|Message-Id|Subject|From|To|Reply-To|?Precedence: list"
        f"|?List-Id: <news.{{domain}}>|{UNSUBSCRIBE}|?X-Campaign-ID: {{uuid}}|Content",
        charset="UTF-8",
        trackers=("https://news.{domain}/link/{uuid}/{uuid}", "https://{domain}/r/{h8}?m={uuid}"),
    ),
)

FRAMEWORKS = (
    Sender(  # Rails
        "{h13}_{h11}@{host}.mail",
        "--==_mimepart_{h13}_{h11}",
        f"Date|From|Reply-To|To|Message-ID|Subject|Mime-Version: 1.0|Content|{UNSUBSCRIBE}"
        "|?Auto-Submitted: auto-generated|?X-Auto-Response-Suppress: All",
        (QP, RAW),
        "UTF-8",
    ),
    Sender(  # Django
        "{d12}.{d4}.{d19}@{host}",
        "==============={d19}==",
        f"Content|MIME-Version|Subject|From|To|Reply-To|Date|Message-ID|{UNSUBSCRIBE}",
        (RAW, BASE64),
    ),
    Sender(  # PHPMailer
        "{a42}@www.{domain}",
        "b1=_{a42}",
        "Date|To|From|Reply-To|Subject|Message-ID"
        "|X-Mailer: PHPMailer 6.{d1}.1 (https://github.com/PHPMailer/PHPMailer)"
        f"|{UNSUBSCRIBE}|MIME-Version|Content",
        (RAW, RAW, QP, BASE64),
        "UTF-8",
    ),
    Sender(  # JavaMail
        "{d9}.{d5}.{d13}.JavaMail.app@{host}",
        "----=_Part_{d5}_{d10}.{d13}",
        f"Date|From|Reply-To|To|Message-ID|Subject|MIME-Version|Content|{UNSUBSCRIBE}",
        (QP, RAW),
        "UTF-8",
    ),
    Sender(  # Nodemailer
        "{uuid}@{domain}",
        "--_NmP-{h16}-Part_1",
        f"{UNSUBSCRIBE}|From|To|Reply-To|Subject|Message-ID|Date|MIME-Version|Content",
    ),
    Sender(  # .NET
        "{uuid}@{host}.{domain}",
        "--boundary_{d3}_{uuid}",
        f"MIME-Version|From|To|Reply-To|Date|Subject|{UNSUBSCRIBE}|Content|Message-ID",
        (BASE64, QP),
    ),
    Sender(  # Symfony
        "{h32}@{domain}",
        "{u8}",
        f"From|Reply-To|To|Subject|{UNSUBSCRIBE}|Message-ID|MIME-Version|Date|Content",
    ),
)

GMAIL = Sender(
    "CA{u49}@mail.gmail.com",
    "000000000000{h16}",
    "MIME-Version|References|In-Reply-To|Reply-To|From|Date|Message-ID|Subject|To|Content",
    (QP, RAW),
    "UTF-8",
    editor="gmail",
)
EXCHANGE = Sender(
    "AM{d1}PR08MB{H32}@AM{d1}PR08MB{d4}.eurprd08.prod.outlook.com",
    "_000_AM{d1}PR08MB{H32}eurp_",
    "From|To|Subject|Thread-Topic|Thread-Index: AQHa{a26}==|Date|Message-ID|References|In-Reply-To|Reply-To"
    "|Accept-Language: {language}, en-US|Content-Language: {language}|X-MS-Has-Attach: "
    "|X-MS-TNEF-Correlator: |Content|MIME-Version|?X-OriginatorOrg: {domain}",
    (QP, BASE64),
    "iso-8859-1",
    editor="word",
)
CLIENTS = (
    GMAIL,
    GMAIL,
    EXCHANGE,
    EXCHANGE,
    Sender(
        "{h12}${h8}${h8}$@{domain}",
        "----=_NextPart_000_0{H3}_01D{H5}.{H8}",
        "Reply-To|From|To|References|In-Reply-To|Subject|Date|Message-ID|MIME-Version|Content"
        "|X-Mailer: Microsoft Outlook 16.0|Thread-Index: Adm{a27}==|Content-Language: {language}",
        editor="word",
    ),
    Sender(
        "{UUID}@{domain}",
        "Apple-Mail=_{UUID}",
        "From|Content|Mime-Version: 1.0 (Mac OS X Mail 16.0 \\(37{d2}.{d3}.{d2}\\))|Reply-To|Subject"
        "|Message-Id|Date|References|In-Reply-To|To|X-Mailer: Apple Mail (2.37{d2}.{d3}.{d2})",
        editor="apple",
    ),
    Sender(
        "{UUID}@{domain}",
        "Apple-Mail-{UUID}",
        "Content|From|Mime-Version: 1.0 (1.0)|Reply-To|Subject|Date|Message-Id|References|In-Reply-To|To"
        "|X-Mailer: iPhone Mail (2{d1}F{d2})",
        editor="iphone",
    ),
    Sender(
        "{uuid}@{domain}",
        "------------{a24}",
        "Message-ID|Date|MIME-Version|User-Agent: Mozilla Thunderbird|Reply-To|Subject|To|References"
        "|Content-Language: {language}|From|In-Reply-To|Content",
        (RAW,),
        "UTF-8",
        editor="plain",
    ),
    Sender(
        "{h32}@{domain}",
        "=_{h32}",
        "MIME-Version|Date|From|To|Subject|Reply-To|In-Reply-To|References"
        "|User-Agent: Roundcube Webmail/1.6.{d1}|Message-ID|X-Sender: {address}|Content",
        (RAW, QP),
        "UTF-8",
        editor="plain",
    ),
)

DAEMONS = (
    Sender(  # Through Postfix's sendmail
        "{stamp}.{H10}@{host}.{domain}",
        "{H10}.{d10}/{domain}",
        "From|To|Reply-To|Subject|MIME-Version|Content|?Auto-Submitted: auto-generated|Message-Id|Date",
        (RAW,),
        "UTF-8",
    ),
    Sender(  # Through Exim
        "E1{a5}-{a6}-{a2}@{host}",
        "{d9}-{d10}=:{d5}",
        "To|Subject|?User-Agent: mail (GNU Mailutils 3.1{d1})|MIME-Version|Content"
        "|Message-Id|From|Reply-To|Date",
        (RAW,),
        "us-ascii",
    ),
    Sender(  # Firmware
        "{stamp}.{d4}@{domain}",
        "{H24}",
        "Date|From|Reply-To|To|Subject|Message-ID|?X-Priority: 3|MIME-Version|Content",
        (RAW, BASE64),
    ),
)

BY_STYLE = {
    "service": SERVICES + SERVICES[:4] + FRAMEWORKS,
    "bulk": SERVICES + CAMPAIGNS * 2 + FRAMEWORKS[2:5],
    "person": CLIENTS,
    "machine": DAEMONS * 3 + FRAMEWORKS[1:],
}

# The standard library's table of types depends on the machine, and the output must not.
FILE_TYPES = {
    "pdf": ("application/pdf", b"%PDF-1.7\n"),
    "png": ("image/png", b"\x89PNG\r\n\x1a\n"),
    "jpg": ("image/jpeg", b"\xff\xd8\xff\xe0"),
    "zip": ("application/zip", b"PK\x03\x04"),
    "docx": ("application/vnd.openxmlformats-officedocument.wordprocessingml.document", b"PK\x03\x04"),
    "xlsx": ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", b"PK\x03\x04"),
    "ics": ("text/calendar", b"BEGIN:VCALENDAR\r\n"),
    "csv": ("text/csv", b""),
    "txt": ("text/plain", b""),
    "html": ("text/html", b"<html>"),
}
# RFC 5322, section 2.1.1.
LONGEST_LINE = 998


@dataclass(frozen=True)
class Part:
    """A MIME part, written by hand: the standard library would give every sender the same habits."""

    fields: tuple[str, ...]
    body: bytes

    def __bytes__(self) -> bytes:
        return "\n".join(self.fields).encode() + b"\n\n" + self.body


def encoded_words(value: str, rng: Random, *, always: bool = False) -> str:
    if value.isascii() and not always:
        return value
    charset = email.charset.Charset("utf-8")
    charset.header_encoding = rng.choice((email.charset.QP, email.charset.BASE64))
    return Header(value, charset).encode().replace("=?utf-8?", rng.choice(("=?utf-8?", "=?UTF-8?")))


def mailbox(name: str, address: str, rng: Random) -> str:
    if not name.isascii():
        return f"{encoded_words(name, rng)} <{address}>"
    if not address.isascii() or (name and '"' not in name and rng.random() < 0.3):
        return f'"{name}" <{address}>'
    return formataddr((name, address))


def text_part(subtype: str, content: str, charset: str, encoding: str) -> Part:
    try:
        data = content.encode(charset.strip('"'))
    except UnicodeEncodeError:
        charset, data = "utf-8", content.encode()
    if encoding == BASE64:
        data = base64.encodebytes(data)
    elif encoding == QP or any(len(line) > LONGEST_LINE for line in data.splitlines()):
        encoding, data = QP, quopri.encodestring(data)
    elif data.isascii():
        encoding = "7bit"
    fields = f"Content-Type: text/{subtype}; charset={charset}", f"Content-Transfer-Encoding: {encoding}"
    return Part(fields, data)


def file_part(name: str, rng: Random, content_id: str = "") -> Part:
    media_type, magic = FILE_TYPES.get(name.rpartition(".")[2].lower(), ("application/octet-stream", b""))
    name = encoded_words(name, rng).replace("\n", "")
    fields = (
        f'Content-Type: {media_type}; name="{name}"',
        "Content-Transfer-Encoding: base64",
        f'Content-Disposition: {"inline" if content_id else "attachment"}; filename="{name}"',
        *([f"Content-ID: <{content_id}>"] if content_id else []),
    )
    return Part(fields, base64.encodebytes(magic + rng.randbytes(rng.randint(2_000, 40_000))))


def multipart(subtype: str, parts: list[Part], boundary: str, rng: Random) -> Part:
    space = rng.choice((" ", "\n ", "\n\t"))
    line = f"--{boundary}".encode()
    body = b"".join(line + b"\n" + bytes(part) + b"\n" for part in parts) + line + b"--\n"
    return Part((f'Content-Type: multipart/{subtype};{space}boundary="{boundary}"',), body)
