"""Opening one file. Those inside it that need opening are handed back, as each is a job of its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from hamguard_learner.attachments import archives, documents, messages, office, pdf, pictures
from hamguard_learner.attachments.archives import MAX_ENTRIES, Entry, Unopened
from hamguard_learner.attachments.kinds import HEAD, described, is_program, plain_name, readings
from hamguard_learner.errors import OutOfTime
from hamguard_learner.mail.found import File, Found, Mark

MAX_DEPTH = 12
MAX_KEPT = 64 << 20
"""Bytes of the files in one archive that need opening."""
_FEW_ENTRIES = 5
"""Windows runs a .js file, but a saved web page or a project is full of them."""


def read_file(file: File) -> Found:
    found = Found()
    if file.depth >= MAX_DEPTH:
        found.mark(Mark.EXCESSIVE, f"its files are nested over {MAX_DEPTH} deep")
        return found
    # The process reports a time-out itself. What was found until then still counts.
    with suppress(OutOfTime), _attempt(file.name, Found() if file.is_guess else found):
        _add_entries(_READERS[file.kind](file, found) or iter(()), found)
    return found


def _add_entries(entries: Iterator[Entry], found: Found) -> None:
    count, script, room = 0, "", MAX_KEPT
    for count, entry in enumerate(entries, 1):
        if count > MAX_ENTRIES:
            raise Unopened(f"has over {MAX_ENTRIES:,} files", Mark.EXCESSIVE)
        name, head = plain_name(entry.path), b""
        found.add_names([name] if name and entry.is_listed else [])
        # Left to its finaliser, the stream's closing would swallow an OutOfTime that came just then.
        with _attempt(name, found), entry.open() as stream:
            if readings(name, head := stream.read(HEAD)):
                content = head + stream.read(room)
                found.files += readings(name, content) if room else []
                if not (room := max(room - len(content), 0)):
                    raise Unopened(f"is past the {MAX_KEPT >> 20} MB that are unpacked")
        if is_program(name, head):
            found.mark(Mark.EXECUTABLE, name or "an unnamed file")
        script = name if name.endswith(".js") else script
    if script and count <= _FEW_ENTRIES:
        found.mark(Mark.EXECUTABLE, script)


@contextmanager
def _attempt(name: str, found: Found) -> Iterator[None]:
    try:
        yield
    except Unopened as error:
        found.mark(error.mark, f"{described(name)} {error}")
    except Exception:  # A damaged file raises errors of a dozen kinds.
        found.mark(Mark.UNREADABLE, f"{described(name)} is damaged, or too large to open")


def _refuse(file: File, found: Found) -> None:
    raise Unopened("is of a kind that cannot be opened")


_READERS: dict[str, Callable[[File, Found], Iterator[Entry] | None]] = {
    "zip": office.zip_entries,
    "tar": archives.tar_entries,
    "packed": archives.packed_entries,
    "rar": archives.rar_entries,
    "disk": archives.disk_entries,
    "archive": archives.other_entries,
    "embedded": lambda file, _: iter([Entry.of(file.name, file.content)]),
    "ole": messages.ole_entries,
    "tnef": messages.tnef_entries,
    "signed": messages.read_signed,
    "message": messages.read_message,
    "pdf": pdf.read_pdf,
    "page": documents.read_web_page,
    "calendar": documents.read_calendar,
    "rtf": documents.read_rtf,
    "text": documents.read_text,
    "picture": pictures.read_picture,
    "closed": _refuse,
}
