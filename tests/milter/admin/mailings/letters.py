"""Settings under which digests are sent, and reading what was."""

import re
from email import message_from_bytes, policy

from hamguard_milter.admin.mailings.digest import send_digests
from tests.milter.acts import BOB, folders

ANN = "ann@example.com"
SETTINGS = {
    "mailer": {"sender": "filter@example.com"},
    "listen": {"smtp": "10025"},
    "digest": {"to": ["@example.com"], "skip": ["list@"], "url": "https://mail.example.com/", "messages": 3},
}


def letters(site, user=BOB):
    return [raw for _, raw in folders(site, user) if b"Auto-Submitted" in raw]


def text_of(raw):
    return message_from_bytes(raw, policy=policy.default).get_body(["plain"]).get_content()


def link_for(site, user=BOB):
    send_digests(site)
    return re.search(r"https://mail\.example\.com(/my/\S+)", text_of(letters(site, user)[-1]))[1]
