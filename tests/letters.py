"""Plain business mail, in which only the sender or an attachment gives anything away."""

import io
import zipfile
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid

PROGRAM = b"MZ\x90\0\x03\0\0\0" + bytes(120)
TEXT = """Hello Bob,

As we discussed on Tuesday, here are the notes from the site visit. Could you look them over before
our meeting next week, and tell me whether the second floor plan still needs changing?

Regards,
Dana
"""


def letter(sender="dana@partner.example", text=TEXT, files=None, **fields):
    """`files` go from name to content. A field's name has _ for -."""
    message = EmailMessage(SMTP)
    usual = {"To": "bob@example.com", "Subject": "Notes from the site visit", "Date": formatdate()}
    for name, value in {
        "From": sender,
        "Message_ID": make_msgid(domain="mail.example"),
        **usual,
        **fields,
    }.items():
        message[name.replace("_", "-")] = value
    message.set_content(text)
    for name, content in (files or {}).items():
        message.add_attachment(content, "application", "octet-stream", filename=name)
    return bytes(message)


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, content in files.items():
            writer.writestr(name, content)
    return archive.getvalue()


def bounce(sender, about):
    """A delivery report as Postfix writes it."""
    lines = [
        f"From: Mail Delivery System <{sender}>",
        "To: bob@example.com",
        f"Date: {formatdate()}",
        "Subject: Undelivered Mail Returned to Sender",
        f"Message-ID: {make_msgid(domain=sender.partition('@')[2])}",
        "MIME-Version: 1.0",
        'Content-Type: multipart/report; report-type=delivery-status; boundary="b"',
        *("", "--b", "Content-Type: text/plain", ""),
        "Your message could not be delivered. <dan@partner.example>: 550 5.1.1 User unknown",
        *("--b", "Content-Type: message/delivery-status", "", "Reporting-MTA: dns; mail.partner.example", ""),
        *("Final-Recipient: rfc822; dan@partner.example", "Action: failed", "Status: 5.1.1", ""),
        *("--b", "Content-Type: message/rfc822", "", about.decode(), "--b--", ""),
    ]
    return "\r\n".join(lines).encode()
