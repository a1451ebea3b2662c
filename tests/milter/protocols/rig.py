"""The real listeners under uvloop in a thread, in front of a filter that obeys the subject line."""

import asyncio
import re
import threading
from dataclasses import replace

import uvloop

from hamguard_milter.config import Address, Settings
from hamguard_milter.filter.headers import stamp
from hamguard_milter.filter.verdict import Action, Reason, ReportError, Verdict
from hamguard_milter.protocols.context import Context
from hamguard_milter.protocols.listening import listen, serve
from tests.peers import PATIENCE

_PLAIN = Verdict("m1", Action.DELIVER, Reason.MODEL, -1.2, 7, ("HG_STAGE_1",), "The model decided.")
VERDICTS = {
    "ham": _PLAIN,
    "spam": replace(_PLAIN, action=Action.JUNK, score=8.3, tests=("HG_STAGE_2", "HG_DKIM_FAIL")),
    "reject": replace(_PLAIN, action=Action.REJECT, score=20.0),
    "defer": Verdict("m1", Action.DEFER, Reason.UNSCORED),
    "shadow": replace(_PLAIN, score=8.3, shadow=True),
    "outgoing": Verdict("m1", Action.DELIVER, Reason.OUTGOING),
}


def mail(subject="ham", body=b"Hello.\r\n", fields=b""):
    return fields + f"From: alice@example.org\r\nSubject: {subject}\r\n\r\n".encode() + body


def stamped(subject="ham", body=b"Hello.\r\n"):
    return stamp(mail(subject, body), VERDICTS[subject])


class ObedientFilter:
    def __init__(self):
        self.messages, self.envelopes, self.reports = [], [], []

    async def check_sender(self, envelope):
        return ""

    async def check_recipient(self, envelope, address):
        return ""

    async def check(self, message, envelope):
        self.messages.append(message)
        self.envelopes.append(envelope)
        subject = re.search(rb"Subject: (\w+)", message[:1000])
        if subject and subject[1] == b"crash":
            raise RuntimeError("a secret of ours")
        return VERDICTS.get(subject and subject[1].decode(), _PLAIN)

    async def report(self, message, label, reporter, channel):
        if b"Subject: defer" in message:
            raise ReportError("the store is down")
        self.reports.append((message, label, reporter, channel))
        return self.reports.count(self.reports[-1]) == 1


class Rig:
    """Has an attribute with the address of each way in."""

    def __init__(self, home, unix=False, filter=None, **sections):
        self.filter, self.home = filter or ObedientFilter(), home
        sockets = {
            way_in: listen(Address(str(home.path / way_in), None) if unix else Address("127.0.0.1", 0))
            for way_in in ("smtp", "submission", "milter", "spamd")
        }
        vars(self).update({way_in: each.getsockname() for way_in, each in sockets.items()})
        self._loop, self._stop = uvloop.new_event_loop(), asyncio.Event()
        context = Context.open(self.filter, Settings(**sections), home)
        serving = serve(sockets, lambda: context, self._stop)
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=(serving,), daemon=True)
        self._thread.start()

    def stop(self):
        self._loop.call_soon_threadsafe(self._stop.set)

    def close(self):
        if not self._loop.is_closed():
            self.stop()
            self._thread.join(PATIENCE)
            assert not self._thread.is_alive()
            self._loop.close()
