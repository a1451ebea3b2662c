"""The verdict as header fields, and how they get into a message without changing anything else."""

import re
from functools import partial

from hamguard_learner.labels import JUNK_SCORE
from hamguard_learner.mail.headers import EMPTY_LINE, FIELD_VALUE
from hamguard_milter.aside import THREAD_BYTES, by_size
from hamguard_milter.filter.verdict import Action, Reason, Verdict

_OWN_NAME = "x-hamguard"
ALL_NAMES = ("x-spam-flag", "x-spam-status", "x-spam-level", _OWN_NAME)
_MOST_STARS = 50
_LONGEST_NOTE = 300

# "From :" is an obsolete spelling of the From field (RFC 5322 section 4.5.2), not an mbox separator.
_MBOX_SEPARATOR = re.compile(rb"From (?![ \t]*+:)[^\n]*+\n")
RESULTS = "authentication-results"
_LONGEST_NAME = 2000
_QUOTED_PAIR, _COMMENT = re.compile(rb"\\(?:[()]|(.))"), re.compile(rb"\([^()]*+\)")
_SERVER = re.compile(rb'\s*+"?([^\s";/(]++)[\s";/]')
_RESULTS_FIELD = re.compile(rb"(?im)^%b[ \t]*+:(%b\n?)" % (RESULTS.encode(), FIELD_VALUE))
_UNQUOTABLE = re.compile(r'[^ -~]|["\\]')


def printed_score(score: float) -> str:
    """The score to one decimal, on the same side of the threshold as the score itself."""
    if score < JUNK_SCORE:
        score = min(score, JUNK_SCORE - 0.1)
    return f"{score:z.1f}"


def verdict_headers(verdict: Verdict) -> list[tuple[str, str]]:
    """The names and values to put at the top of the message, in order."""
    own = ("X-Hamguard", _own_value(verdict))
    if verdict.reason is Reason.OUTGOING:
        return [own] * verdict.traced + list(verdict.fields)
    if verdict.shadow:
        return [own, *verdict.fields]
    spam = verdict.label == "spam"
    status = (
        f"{'Yes' if spam else 'No'}, score={printed_score(verdict.score)} required={JUNK_SCORE:.1f}"
        f" tests={','.join(verdict.tests) or 'none'}"
    )
    stars = "*" * int(max(0, min(verdict.score, _MOST_STARS)))
    flag = [("X-Spam-Flag", "YES")] if spam else []
    return [*flag, ("X-Spam-Status", status), ("X-Spam-Level", stars), own, *verdict.fields]


def replaced_names(verdict: Verdict) -> tuple[str, ...]:
    """The names, in lower case, of the fields whose incoming copies must go."""
    return (_OWN_NAME,) if verdict.shadow else ALL_NAMES


def is_forged_result(value: bytes, verdict: Verdict) -> bool:
    """Whether an Authentication-Results has our name (RFC 8601, 5), or hides whose it has."""
    if not verdict.results_name:
        return False
    text = _QUOTED_PAIR.sub(rb"\1", value[:_LONGEST_NAME])
    for _ in range(3):
        text = _COMMENT.sub(b" ", text)
    named = _SERVER.match(text)
    return named is None or named[1].lower().rstrip(b".") == verdict.results_name.lower().encode()


def _is_quick_to_stamp(message: bytes) -> bool:
    """Only an endless header takes long."""
    return len(message) <= THREAD_BYTES or bool(EMPTY_LINE.search(message, 0, THREAD_BYTES))


async def stamp_aside(message: bytes, verdict: Verdict) -> bytes:
    work = partial(stamp, message, verdict)
    return work() if _is_quick_to_stamp(message) else await by_size(len(message), work)


def stamp(message: bytes, verdict: Verdict) -> bytes:
    """Prepend the verdict's fields and remove incoming copies. Every other byte stays."""
    fields = verdict_headers(verdict)
    separator = _MBOX_SEPARATOR.match(message)
    start = separator.end() if separator else 0
    end = _header_end(message, start)
    newline = _line_ending(message, start)
    ours = b"".join(f"{name}: {value}\n".encode().replace(b"\n", newline) for name, value in fields)
    if ours and message.startswith((b" ", b"\t"), start):
        # That line would continue our last field. Mail servers take it for the start of the body, too.
        ours += newline
    theirs = _without(message[start:end], replaced_names(verdict))
    if verdict.results_name:
        theirs = _RESULTS_FIELD.sub(
            lambda found: found[0] * (not is_forged_result(found[1], verdict)), theirs
        )
    return b"".join((message[:start], ours, theirs, memoryview(message)[end:]))


def _header_end(message: bytes, start: int) -> int:
    """Where the empty line after the header begins; the message's length if there is none."""
    if message.startswith((b"\n", b"\r\n"), start):
        return start
    empty_line = EMPTY_LINE.search(message, start)
    return empty_line.start() + 1 if empty_line else len(message)


def _own_value(verdict: Verdict) -> str:
    model = "none" if verdict.model is None else verdict.model
    value = f"id={verdict.id}; model={model}; reason={verdict.reason}"
    if verdict.shadow:
        value += f"; shadow={verdict.label}; score={printed_score(verdict.score)}"
    elif verdict.bulk and verdict.action is Action.DELIVER:
        value += f"; bulk={verdict.bulk}; filed={'yes' if verdict.filed else 'no'}"
    if verdict.detail and verdict.reason in (Reason.STARTER, Reason.UNTRAINED, Reason.UNSCORED):
        value += f'; note="{_UNQUOTABLE.sub(" ", verdict.detail[:_LONGEST_NOTE])}"'
    return value


def _line_ending(message: bytes, start: int) -> bytes:
    first = message.find(b"\n", start)
    return b"\r\n" if first < 0 or message.endswith(b"\r", start, first) else b"\n"


def _without(header: bytes, names: tuple[str, ...]) -> bytes:
    field = rb"(?im)^(?:%b)[ \t]*+:.*+(?>\n[ \t].*+)*+\n?" % "|".join(names).encode()
    return re.sub(field, b"", header)
