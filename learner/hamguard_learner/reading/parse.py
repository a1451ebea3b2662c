"""From the bytes of a message to all that it shows. Each job of a reader fails alone."""

import re

from hamguard_learner.mail.body import read_plain
from hamguard_learner.mail.charsets import decode_text
from hamguard_learner.mail.found import File, Found, Mark, Text
from hamguard_learner.mail.headers import first
from hamguard_learner.mail.message import Parsed
from hamguard_learner.mail.padding import clip
from hamguard_learner.reading.files import LEAST_SECONDS, Files
from hamguard_learner.reading.outline import Outline, outline_of
from hamguard_learner.reading.pool import Readers
from hamguard_learner.reading.process import TOO_SLOW, Answer

SCAN_BYTES = 8 << 20
INLINE_BYTES = 1 << 16
"""Work that is linear in no more than this takes less time than handing it over."""
OUTLINE_SECONDS, TEXT_SECONDS, MESSAGE_SECONDS = 4.0, 2.0, 6.0
"""Of CPU: to split a message, to read its text, and for those and its files together."""
TRIAL_SECONDS = 0.1
"""Of CPU. Each step of nearly all mail is done in this."""
MAX_TEXTS = 8
MAX_DOCUMENTS = 6
_INLINE_PARTS = 200

TEXT_READERS = Readers("hamguard_learner.reading.outline", "hamguard_learner.mail.html.page")
_OUTLINE = "hamguard_learner.reading.outline:outline_of"
_TEXT = {
    "html": "hamguard_learner.mail.html.page:read_html",
    "plain": "hamguard_learner.mail.body:read_plain",
}
_TAG = re.compile(rb"""<(?>[^<>]*?(?:href|action)\s*+=["'\s]*+([^"'\s<>]*+))?+[^<>]*+>?""", re.IGNORECASE)


def parse(raw: bytes, authserv_id: str = "", scan_bytes: int = SCAN_BYTES) -> Parsed:
    """Takes any bytes. Only Authentication-Results that bear `authserv_id` are trusted."""
    reading = Reading(raw, authserv_id, scan_bytes)
    reading.read_body()
    reading.read_files()
    return reading.parsed


def is_small(raw: bytes) -> bool:
    return len(raw) <= INLINE_BYTES and raw.count(b"\n--") <= _INLINE_PARTS


class Reading:
    """The steps of `parse`, for a caller that must not wait for a reader itself.

    A step that is on trial has little time. If it returns False it has done nothing, and is to be run again.
    """

    def __init__(self, raw: bytes, authserv_id: str, scan_bytes: int) -> None:
        """This waits for a reader unless the message `is_small`."""
        self._seconds, self._body = MESSAGE_SECONDS, Found()
        self._outline = self._split(raw, authserv_id, scan_bytes)
        self._inside: dict[int, list[str]] = {}

    @property
    def is_plain(self) -> bool:
        """Whether `read_body` needs no reader."""
        return _is_quick(self._outline.shown + self._outline.others)

    @property
    def has_files(self) -> bool:
        """Whether `read_files` has anything to do. A page can have pictures within it."""
        return bool(self._outline.attached.files or self._body.files)

    @property
    def parsed(self) -> Parsed:
        mail, fields, parts, _, _, attached, sizes = self._outline
        files = {number: (size, self._inside.get(number, [])) for number, size in sizes.items()}
        return Parsed(
            mail, fields, decode_text(first(fields, b"subject")), parts, self._body, attached, files
        )

    def read_body(self, on_trial: bool = False) -> bool:
        body, seconds = Found(), min(TRIAL_SECONDS if on_trial else TEXT_SECONDS, self._seconds)
        for texts in self._outline.shown, self._outline.others:
            is_quick = _is_quick(texts)
            for text in () if body.texts else texts:
                answer = Answer(read_plain(text.content, text.charset)) if is_quick else _asked(text, seconds)
                if on_trial and answer.failure == TOO_SLOW:
                    return False
                seconds -= answer.seconds
                self._seconds -= answer.seconds
                body.add(answer.value or _without_markup(text, INLINE_BYTES // len(texts), answer.failure))
        if not body.texts:
            body.texts, body.unhidden = body.unhidden, []
        body.texts, body.unhidden = _foremost(body.texts, MAX_TEXTS), _foremost(body.unhidden, MAX_TEXTS)
        self._body = body
        return True

    def read_files(self, on_trial: bool = False) -> bool:
        if not self.has_files:
            return True
        attached, body = self._outline.attached, self._body
        files = Files(attached.files + body.files, TRIAL_SECONDS if on_trial else self._seconds)
        if not files.read(on_trial=on_trial):
            return False
        attached.add(files.found)
        documents = [text for text in dict.fromkeys(attached.texts) if text not in body.texts]
        attached.texts, self._inside = _foremost(documents, MAX_DOCUMENTS), files.inside
        attached.files, body.files = [], []
        return True

    def _split(self, raw: bytes, authserv_id: str, scan_bytes: int) -> Outline:
        if is_small(raw):
            return outline_of(raw, authserv_id, scan_bytes)
        answer = TEXT_READERS.ask(_OUTLINE, raw, authserv_id, scan_bytes, seconds=OUTLINE_SECONDS)
        self._seconds -= answer.seconds
        if isinstance(answer.value, Outline):
            return answer.value
        start = outline_of(raw[:INLINE_BYTES], authserv_id, scan_bytes)
        # The largest honest message takes a fraction of that time.
        mark = Mark.EXCESSIVE if answer.failure == TOO_SLOW else Mark.UNREADABLE
        start.attached.mark(mark, f"its structure {answer.failure}")
        return start


def _asked(text: File, seconds: float) -> Answer:
    if seconds < LEAST_SECONDS:
        return Answer(failure=TOO_SLOW)
    return TEXT_READERS.ask(_TEXT[text.kind], text.content, text.charset, seconds=seconds)


def _without_markup(text: File, size: int, failure: str) -> Found:
    found = read_plain(_TAG.sub(rb" \1 ", clip(text.content, size)), text.charset)
    found.mark(Mark.UNREADABLE, f"its text {failure}")
    return found


def _is_quick(texts: list[File]) -> bool:
    is_short = len(texts) <= MAX_TEXTS and sum(len(text.content) for text in texts) <= INLINE_BYTES
    return is_short and all(text.kind == "plain" for text in texts)


def _foremost(texts: list[Text], most: int) -> list[Text]:
    """Of more, the first two, the last two and the longest."""
    if len(texts) <= most:
        return texts
    order = range(len(texts))
    longest = sorted(order[2:-2], key=lambda index: -len(texts[index].long))[: most - 4]
    return [texts[index] for index in sorted({*order[:2], *order[-2:], *longest})]
