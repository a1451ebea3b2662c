"""The GTUBE test: whether a message that every filter takes for spam is treated as that."""

import smtplib
import time
from contextlib import suppress
from email.utils import formatdate, make_msgid

from hamguard_learner.errors import HamguardError
from hamguard_learner.mail.body import GTUBE
from hamguard_milter.admin.setup.dovecot import Dovecot
from hamguard_milter.admin.setup.service import Service
from hamguard_milter.config import Address

SECONDS = 30


def by_command(service: Service) -> str:
    """Returns a sentence on a success. Nothing is delivered or logged."""
    done = service.command(
        "score", "-", message=_message("postmaster@localhost", make_msgid("gtube", "hamguard.invalid"))
    )
    if not done.stdout.startswith(b"spam"):
        raise HamguardError(
            f"GTUBE was not judged spam. Check policy.gtube. {done.stderr.decode(errors='replace')}"
        )
    return "GTUBE is judged spam. To try it through the mail server, run this again and name a mailbox."


def through_the_mail_server(smtp: Address, dovecot: Dovecot, mailbox: str, *, shadow: bool) -> str:
    """Sends one message, as a bounce so that none can follow, and looks for it in the mailbox."""
    message_id = make_msgid("gtube", "hamguard.invalid")
    try:
        with smtplib.SMTP(smtp.host, smtp.port or 25, "localhost", SECONDS) as client:
            client.sendmail("", [mailbox], _message(mailbox, message_id))
    except (OSError, UnicodeError) as error:
        if "as spam" in str(error):
            return "Postfix refused GTUBE as spam."
        if isinstance(error, smtplib.SMTPDataError) and error.smtp_code >= 500:
            return f"Another filter refused GTUBE with {error.smtp_code}, so hamguard did not see it."
        raise HamguardError(f"Postfix did not take the GTUBE test for {mailbox}: {error}") from None

    def is_in(folder: str, *more: str) -> bool:
        for user in mailbox, mailbox.partition("@")[0]:  # A system user's name has no domain.
            with suppress(HamguardError):
                return dovecot.has(user, folder, "header", "Message-ID", message_id, *more)
        return False

    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.5)
        if is_in(dovecot.junk_folder):
            return (
                f"GTUBE went through Postfix and Dovecot into the {dovecot.junk_folder} folder of {mailbox}."
            )
        if not is_in("INBOX"):
            continue
        if shadow and is_in("INBOX", "header", "X-Hamguard", "shadow=spam"):
            return f"GTUBE was judged spam, and reached the inbox of {mailbox} because of shadow mode."
        flagged = is_in("INBOX", "header", "X-Spam-Flag", "YES")
        cause = (
            "Dovecot's Sieve did not file it."
            if flagged
            else "it was not marked as spam. Is the address exempt?"
        )
        raise HamguardError(f"GTUBE reached the inbox of {mailbox}: {cause}")
    raise HamguardError(
        f"GTUBE did not reach a mailbox {mailbox} in {SECONDS} seconds. See the mail server's log."
    )


def _message(recipient: str, message_id: str) -> bytes:
    lines = [
        "From: hamguard setup <setup@hamguard.invalid>",
        f"To: {recipient}",
        "Subject: A test of the spam filter",
        f"Date: {formatdate(localtime=True)}",
        f"Message-ID: {message_id}",
        "",
        "Spam filters take the next line for spam. You can delete this message.",
        GTUBE,
        "",
    ]
    return "\r\n".join(lines).encode()
