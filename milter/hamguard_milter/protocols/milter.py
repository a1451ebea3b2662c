"""The milter: collects a message from the mail server's steps, and answers its end with edits."""

import asyncio
import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from hamguard_milter.aside import by_size
from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.headers import (
    ALL_NAMES,
    RESULTS,
    is_forged_result,
    replaced_names,
    verdict_headers,
)
from hamguard_milter.filter.verdict import Action, Verdict
from hamguard_milter.protocols import milter_codec as codec
from hamguard_milter.protocols.context import Context
from hamguard_milter.protocols.milter_codec import Command, MilterError, Options
from hamguard_milter.protocols.relay import with_junk_address
from hamguard_milter.protocols.room import Share
from hamguard_milter.protocols.smtp_client import NextHop
from hamguard_milter.protocols.smtp_codec import SPAM, MailPath, MessageBuffer, bare_address
from hamguard_milter.protocols.stream import LONGEST_LINE, Stream

log = logging.getLogger(__name__)

_MOST_RECIPIENTS = 100_000
_EDIT_BYTES = 30
_PACKETS_A_TURN = 500
_DELIVERS_HERE = re.compile(rb"^$|local|virtual|lmtp|dovecot|error")
"""Of {rcpt_mailer}. Postfix says "error" for an alias in a domain that has no mailboxes."""
_TO_SYSTEM_USERS = b"local", b"error"


async def converse(stream: Stream, context: Context, way_in: str) -> None:
    packets = codec.PacketReader()
    session: Session | None = None
    try:
        while data := await stream.read():
            for number, (command, payload) in enumerate(packets.feed(data), 1):
                if number % _PACKETS_A_TURN == 0:
                    await asyncio.sleep(0)
                if command == Command.QUIT:
                    return
                if command == Command.NEGOTIATE:
                    session = Session(Options.agree(payload), context, way_in, stream.share)
                    await stream.send(bytes(session.options))
                    # The mail server is silent for as long as its own client takes to send a message.
                    stream.patience = (
                        context.settings.limits.idle_seconds + context.settings.limits.data_seconds
                    )
                elif session is None:
                    raise MilterError("options must be negotiated first")
                elif command == Command.END_OF_MESSAGE:
                    await stream.send(await session.end_message(payload))
                elif session.step(command, payload):
                    await stream.send(await session.answer(command))
            stream.busy = session is not None and session.draft.begun
    except MilterError as error:
        log.warning("Closed a milter connection: %s", error)


class Draft:
    """A message as far as it has come, put together as it would have arrived over SMTP."""

    def __init__(self, limit: int, share: Share) -> None:
        self.begun = False
        self.sender = MailPath("")
        self.recipients: list[MailPath] = []
        self.elsewhere: set[MailPath] = set()
        """The recipients that the mail server sends on to another, which may not know +Junk."""
        self.hosted: set[str] = set()
        self.system_users: set[str] = set()
        self.moves: dict[MailPath, list[MailPath]] = {}
        """For a recipient, the confirmed mailboxes whose Junk can take its copy."""
        self.macros: dict[bytes, bytes] = {}
        self.content = MessageBuffer(limit, share)
        self.verdict_fields: Counter[str] = Counter()
        self.results: list[bytes] = []
        """The values of its Authentication-Results."""
        self._in_body = False

    def add_field(self, name: bytes, value: bytes) -> None:
        if (key := name.decode("latin-1").rstrip(" \t").lower()) in ALL_NAMES:
            self.verdict_fields[key] += 1
        elif key == RESULTS and not self.content.refusal:
            self.results.append(value)
        # Mail servers hand over a folded field with bare line feeds.
        self.content.add(b"%b:%b\r\n" % (name, value.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")))

    def add_body(self, chunk: bytes) -> None:
        if not self._in_body:
            self._in_body = True
            self.content.add(b"\r\n")
        self.content.add(chunk)


class Session:
    def __init__(self, options: Options, context: Context, way_in: str, share: Share) -> None:
        self.options = options
        self._share = share
        self._context = context
        self._way_in = way_in
        self._client = self._helo = b""
        self._local = False
        self._keeps_leading_space = bool(options.steps & codec.LEADING_SPACE)
        self._forget_message()

    def step(self, command: bytes, payload: bytes) -> bool:
        """Take in any command but the end of a message. True if the mail server waits for an answer."""
        match command:
            case Command.CONNECT:
                self._client, self._helo = codec.client_address(payload), b""
                self._local = codec.is_local(payload)
            case Command.HELO:
                self._helo = codec.strings(payload)[0]
            case Command.MACROS:
                values, names = codec.macros(payload), (b"i", b"auth_authen", b"rcpt_mailer")
                self.draft.macros |= {name: values[name] for name in names if name in values}
            case Command.ABORT:
                self._forget_message()
            case Command.NEXT_CONNECTION:
                self._client = self._helo = b""
                self._forget_message()
            case Command.DATA | Command.END_OF_HEADER | Command.UNKNOWN:
                pass
            case _:
                self._extend_message(command, payload)
        return command in codec.NO_REPLY and not self.options.steps & codec.NO_REPLY[command]

    async def answer(self, command: bytes) -> bytes:
        """To the step that has just been taken in. Postfix allows no refusal of a step that it made up."""
        if command not in codec.ANSWERED or self._local:
            return codec.CONTINUE
        draft, checks = self.draft, self._context.filter
        envelope = self._opening(draft)
        if command == Command.MAIL:
            refusal = await checks.check_sender(envelope)
        elif refusal := await checks.check_recipient(envelope, draft.recipients[-1].mailbox):
            draft.recipients.pop()
        return codec.refuse(refusal) if refusal else codec.CONTINUE

    async def end_message(self, last_chunk: bytes) -> bytes:
        try:
            self.draft.add_body(last_chunk)
            return await self._answer(self.draft)
        finally:
            self._forget_message()

    async def _answer(self, draft: Draft) -> bytes:
        if refusal := draft.content.refusal:
            return codec.refuse(str(refusal))
        try:
            verdict = await self._context.filter.check(draft.content.message, self._envelope(draft))
        except Exception:
            log.exception("A fault in the milter deferred a message")
            return codec.TEMPFAIL
        if verdict.action is Action.DEFER:
            return codec.refuse(verdict.refusal) if verdict.refusal else codec.TEMPFAIL
        if verdict.action is Action.REJECT:
            return codec.refuse(str(SPAM))
        replaced = await self._replacements(draft, verdict)
        if draft.recipients and all(replaced.get(each) == [] for each in draft.recipients):
            return codec.DISCARD  # The store has the one copy.
        rerouting = b"".join(codec.replace_recipient(each.address, *new) for each, new in replaced.items())
        size = _EDIT_BYTES * (draft.verdict_fields.total() + len(draft.results))
        return await by_size(size, partial(self._restamp, draft, verdict)) + rerouting + codec.CONTINUE

    async def _replacements(self, draft: Draft, verdict: Verdict) -> dict[MailPath, list[str]]:
        moves = draft.moves
        diverted = {
            each: [*verdict.diverted[each.mailbox]]
            for each in draft.recipients
            if each.mailbox in verdict.diverted
        }
        if verdict.action is Action.JUNK and self._context.settings.relay.junk == "address":
            staying = [each for each in draft.recipients if each not in diverted and each not in moves]
            moves = moves | {each: [each] for each in await self._confirmed(staying)}
        return diverted | {
            each: [new.at_junk(detail).address for new in mailboxes]
            for each, mailboxes in moves.items()
            if (detail := _detail(verdict.for_recipient(each.mailbox)))
        }

    def _forget_message(self) -> None:
        self._share.give_back()
        self.draft = Draft(self._context.settings.limits.message_bytes, self._share)

    def _extend_message(self, command: bytes, payload: bytes) -> None:
        draft = self.draft
        draft.begun = True
        match command:
            case Command.HEADER:
                name, value, *_ = codec.strings(payload, at_least=2)
                draft.add_field(name, value if self._keeps_leading_space else b" " + value)
            case Command.BODY:
                draft.add_body(payload)
            case Command.MAIL:
                draft.sender = _path(payload)
            case Command.RCPT if len(draft.recipients) < _MOST_RECIPIENTS:
                draft.recipients.append(_path(payload))
                if not _DELIVERS_HERE.search(mailer := draft.macros.pop(b"rcpt_mailer", b"")):
                    draft.elsewhere.add(draft.recipients[-1])
                elif mailer:
                    draft.hosted.add(draft.recipients[-1].mailbox)
                if mailer in _TO_SYSTEM_USERS:
                    draft.system_users.add(draft.recipients[-1].mailbox)
            case _:
                raise MilterError(f"command {command!r} is unknown, or came too often")

    def _opening(self, draft: Draft) -> Envelope:
        """All but the recipients."""
        return Envelope(
            way_in=self._way_in,
            sender=draft.sender.mailbox,
            client_address=bare_address(self._client.decode(errors="replace")),
            helo=self._helo.decode(errors="replace"),
            login=draft.macros.get(b"auth_authen", b"").decode(errors="replace"),
            local=self._local,
            queue_id=draft.macros.get(b"i", b"").decode(errors="replace"),
            may_reject=not self._local,
        )

    def _envelope(self, draft: Draft) -> Envelope:
        return replace(
            self._opening(draft),
            recipients=tuple(recipient.mailbox for recipient in draft.recipients),
            hosted=frozenset(draft.hosted),
            system_users=frozenset(draft.system_users),
            divertible=self._may_edit_recipients,
            movable=partial(self._plan_moves, draft),
        )

    @property
    def _may_edit_recipients(self) -> bool:
        return self.options.edits & codec.RECIPIENT_EDITS == codec.RECIPIENT_EDITS

    def _restamp(self, draft: Draft, verdict: Verdict) -> bytes:
        # Last first: some mail servers renumber the fields after each deletion, and some do not.
        deletions = [
            codec.delete_header(name.title(), occurrence)
            for name in replaced_names(verdict)
            for occurrence in range(draft.verdict_fields[name], 0, -1)
        ]
        forged = [n for n, value in enumerate(draft.results, 1) if is_forged_result(value, verdict)]
        deletions += [codec.delete_header(RESULTS.title(), occurrence) for occurrence in reversed(forged)]
        space = " " if self._keeps_leading_space else ""
        insertions = [codec.prepend_header(name, space + value) for name, value in verdict_headers(verdict)]
        return b"".join([*deletions, *reversed(insertions)])

    async def _plan_moves(self, draft: Draft, mailboxes: Mapping[str, Sequence[str]]) -> list[str]:
        """A recipient is replaced by the mailboxes that it leads to, since an alias may drop the +Junk."""
        behind = {
            each: [MailPath(name) for name in mailboxes[each.mailbox]]
            for each in draft.recipients
            if each.mailbox in mailboxes and each not in draft.elsewhere
        }
        confirmed = set(await self._confirmed(chain(*behind.values())))
        draft.moves = {each: names for each, names in behind.items() if confirmed.issuperset(names)}
        return [each.mailbox for each in draft.moves]

    async def _confirmed(self, paths: Iterable[MailPath]) -> list[MailPath]:
        """The mail server takes a milter's new recipient unchecked, and bounces later. So we ask first."""
        hop, recipients = self._context.destination, list(dict.fromkeys(paths))
        return (
            await with_junk_address(hop, recipients)
            if recipients and self._may_edit_recipients and isinstance(hop, NextHop)
            else []
        )


def _detail(own: Verdict) -> str:
    """The extension by which deploy/dovecot/junk.sieve files a copy that shares its header with others."""
    return "Junk" if own.action is Action.JUNK else "Bulk" if own.filed else ""


def _path(payload: bytes) -> MailPath:
    """The address of MAIL or RCPT. The mail server has accepted it, so an odd one is no reason to fail."""
    text = codec.strings(payload)[0][:LONGEST_LINE].decode(errors="surrogateescape")
    return MailPath.parse(text, "") or MailPath("")
