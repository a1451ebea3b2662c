"""Label a mailing list's archive by its threads, senders and subject matter, with no trained filter.

Whatever is unsure gets no label. The word lists and thresholds were tuned by reading samples of the
driverdev-devel, linaro-mm-sig, nouveau, kasan-dev, openwrt-devel, samba-technical and blinux-list archives.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from email import message_from_bytes
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.utils import parseaddr
from itertools import chain, zip_longest
from zlib import crc32


def any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(words.split())})\b")


JARGON = any_of(
    r"""linux kernels? patch(?:es|set)? commits? git github gitlab upstream bugzilla dmesg gcc clang llvm
    compiler? makefile kconfig config_\w+ struct ioctl mutex syscall sysfs backport regression segfault
    debian ubuntu fedora centos freebsd gentoo slackware distros? sudo systemd bash ssh x86(?:_64)? arm64
    dma drm gpu nvidia xorg wayland mesa vulkan firmware k[acm]san kfence kcov ubsan syzbot syzkaller
    nouveau openwrt lede luci uci ubus ath\d+k? mt76\w* vlan dhcp u-boot sysupgrade
    samba smb[123d]? cifs ctdb winbindd? kerberos krb5 ldap vfs talloc
    orca speakup espeak\w* brltty braille emacs\w* fenrir slint nvda gnome pulseaudio screen.?readers?"""
)
# Subjects of mail that may be wanted although it has no jargon: requests, calls for papers, bounces, code.
DOUBTFUL = any_of(
    r"""(?:un)?subscribe test cfp call\sfor conference workshop symposium congres+o? undeliver\w+
    out\sof\s(?:the\s)?office auto\w*.?(?:reply|response) delivery\s(?:status|report|fail\w+) returned\smail
    [a-z]+_[a-z]{1,12} \d\d-bit mips gsoc bug rfc booting flashing debug fs#\d+"""
)
PATCH = re.compile(r"^(?:diff --git |@@ -\d+(?:,\d+)? \+\d|signed-off-by: )", re.MULTILINE)
FOOTER = re.compile(r"^(?:_{40,}|-- \n+you received this message).*", re.MULTILINE | re.DOTALL)
NOT_PROSE = re.compile(r"<style.*?</style>|<[^<>]*>|https?://\S+|(?<!\S)\S*@\S+|^>[^\n]*", re.M | re.S)
LIST_TAG = re.compile(r"\[(?:nouveau|openwrt-devel|linaro-mm-sig)\]|kasan-dev|samba-technical")
# A list with a smaller share of suspects is moderated: most of those were newcomers, not spammers.
MODERATED = 0.005


@dataclass(frozen=True)
class Post:
    id: str
    parent: str
    sender: str
    subject: str
    patch: bool
    jargon: frozenset[str]


def decode(data: bytes, charset: str | None) -> str:
    try:
        return data.decode(charset or "utf-8", "replace")
    except (LookupError, ValueError):
        return data.decode("latin-1")


def header(message: Message, name: str) -> str:
    try:
        words = decode_header(message.get(name, ""))
    except HeaderParseError:
        return str(message[name])
    return " ".join("".join(w if isinstance(w, str) else decode(w, charset) for w, charset in words).split())


def body(message: Message) -> str:
    for part in message.walk():
        if part.get_content_maintype() == "text" and isinstance(data := part.get_payload(decode=True), bytes):
            return decode(data[:20_000], part.get_content_charset()).replace("\r", "")
    return ""


def sender(message: Message) -> str:
    # To pass DMARC, lists put their own address in From and move the author's.
    moved = ("X-Original-Sender", "Reply-To") if " via " in header(message, "From") else ()
    return parseaddr(str(next(filter(None, map(message.get, (*moved, "From"))), "")))[1].lower()


def parse(raw: bytes) -> Post:
    message = message_from_bytes(raw)
    subject = LIST_TAG.sub("", header(message, "Subject").lower()).strip()
    text = FOOTER.sub("", body(message).lower())
    prose = LIST_TAG.sub("", NOT_PROSE.sub(" ", text)[:4000])
    parents = re.findall(r"<[^<>]+>", header(message, "In-Reply-To") or header(message, "References"))
    return Post(
        id=header(message, "Message-ID"),
        parent=parents[-1] if parents else "",
        sender=sender(message),
        subject=subject,
        patch=bool(PATCH.search(text)),
        jargon=frozenset(JARGON.findall(f"{subject} {prose}")),
    )


def members(posts: Sequence[Post]) -> set[str]:
    """The senders who wrote a patch, or who discussed the subject matter with someone else."""
    by_id = {post.id: post for post in posts if post.id}
    found = {post.sender for post in posts if post.patch}
    for reply in posts:
        parent = by_id.get(reply.parent)
        if parent and parent.sender != reply.sender and parent.jargon and reply.jargon:
            found |= {post.sender for post in (parent, reply) if len(post.jargon) >= 2}
    return found


def suspects(posts: Sequence[Post], known: set[str]) -> set[Post]:
    """The posts off the subject, by senders who never take part, that no member answers."""
    answered = {post.parent for post in posts if post.sender in known and post.parent}
    involved = known | {post.sender for post in posts if len(post.jargon) >= 2 or post.id in answered}
    found: set[Post] = set()
    ids: set[str] = set()
    for post in posts:
        # Spammers answer themselves and each other, which is no real reply.
        reply = post.parent and post.parent not in ids and post.subject.startswith(("re:", "aw:", "fw"))
        if not (post.sender in involved or post.jargon or reply or DOUBTFUL.search(post.subject)):
            found.add(post)
            ids.add(post.id)
    return found


def label(posts: Sequence[Post]) -> list[str | None]:
    """Say `ham`, `spam` or nothing of each post of a whole archive, given in order of arrival."""
    known = members(posts)
    answered = {post.parent for post in posts if post.sender in known and post.parent}
    spam = suspects(posts, known)
    moderated = len(spam) < MODERATED * len(posts)

    def judge(post: Post) -> str | None:
        if post.sender in known:
            # Spam forges members' addresses, so on an open list the address alone is not enough.
            sure = moderated or post.patch or post.jargon or post.parent or post.id in answered
        else:
            sure = len(post.jargon) >= (1 if moderated or post.id in answered else 4)
        return "ham" if sure else "spam" if post in spam and not moderated else None

    return [judge(post) for post in posts]


def choose(
    posts: Sequence[Post], labels: Sequence[str | None], months: Sequence[str], most: int
) -> list[int]:
    """The positions of all the spam and of `most` ham, drawn evenly from the months that have spam."""
    spam = [i for i, name in enumerate(labels) if name == "spam"]
    period = {months[i] for i in spam} or set(months)
    ham = [i for i, name in enumerate(labels) if name == "ham" and months[i] in period]
    seen: Counter[tuple[str, str, bool]] = Counter()
    ranked: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for i in sorted(ham, key=lambda i: crc32(ascii(posts[i].id).encode())):
        # Each sender takes a turn, so that robots do not fill a month, and a patch waits four turns.
        seen[key := (months[i], posts[i].sender, posts[i].patch)] += 1
        ranked[months[i]].append((seen[key] * (4 if posts[i].patch else 1), i))
    queues = (sorted(month, key=lambda entry: entry[0]) for month in ranked.values())
    turns = [entry[1] for entry in chain.from_iterable(zip_longest(*queues)) if entry]
    return sorted(spam + turns[:most])
