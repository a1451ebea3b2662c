"""Real mail as users' mail: `python -m benchmarks.outgoing DATA_DIR [PART...]`.

DATA_DIR is where `python -m starter` has put the mail.
"""

import argparse
import asyncio
import random
import re
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import real
from benchmarks.measuring import (
    SETTLE_SECONDS,
    chosen,
    corpus,
    cpu_seconds,
    encoder_folder,
    install,
    print_table,
)
from benchmarks.scenarios.made_up import Mail
from benchmarks.scenarios.site import staged
from benchmarks.starter import DEFAULT_BUDGET
from hamguard_learner.mail.message import read_mail
from hamguard_milter.config import Policy
from hamguard_milter.config.sections import Outgoing
from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.verdict import Action
from hamguard_milter.server.gateway import Gateway
from hamguard_milter.site import Site
from tests.name_server import name_server
from tests.peers import milter_send
from tests.server import Installation

RUN, DOMAIN = 40, "north.example"
ROUNDS, WARM_UP = 3, 100
WAYS = {
    "Incoming": ("", f"ann@{DOMAIN}"),
    "Outgoing": (f"ann@{DOMAIN}", "dan@far.example"),
    "To a colleague": (f"ann@{DOMAIN}", f"bob@{DOMAIN}"),
}
"""The login and the recipient."""
_IN_TRANSIT = re.compile(
    rb"(?im)^(?:received|return-path|delivered-to|authentication-results|dkim-signature|arc-[\w-]+|received-spf):"
    rb".*\n(?:[ \t].*\n)*"
)
_FROM = re.compile(rb"(?im)^from:([^<\n]*<)?.*\n(?:[ \t].*\n)*")


def main() -> None:
    parts = {"pausing": pausing, "cost": cost}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.outgoing", description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA_DIR")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)}; all by default")
    options = parser.parse_args()
    for name in chosen(parser, "part", options.parts, parts):
        parts[name](options.data)
        print()


def pausing(data: Path) -> None:
    """Good mail is sent by its real author. A thief keeps the name in From, with the account's address."""
    labels, shops, later = real.mixed_site(data)
    ham = [each.sent() for each in corpus("test.index") if each.label == "ham"]
    starts = range(0, min(len(later), 20 * RUN) - RUN + 1, RUN)

    def column(labels: Mail) -> list[str]:
        with serving(labels) as (_, gateway):
            cells = [paused(gateway, by_author(each), n) for each in (ham, shops) for n in (1, 50)]
            for n in 50, 1:
                left = [
                    leaving(gateway, f"stolen{n}-{at}@{DOMAIN}", later[at : at + RUN], n) for at in starts
                ]
                cells.append(f"{statistics.median(left):g}; {max(left)}")
        return cells

    with_starter = column([])
    with real.starter_without(data, ["nvdimm", "blinux"]):
        with_labels = column(real.checked(labels))
    rows = [
        *(f"Authors paused: {kind}, to {n}" for kind in ("the corpus's ham", "newsletters") for n in (1, 50)),
        *(
            f"Of {RUN} phishing mails to {n}, how many leave: median and most of {len(starts)}"
            for n in (50, 1)
        ),
    ]
    print_table(
        ["", "No labels", f"{len(labels):,} labels"], zip(rows, with_starter, with_labels, strict=True)
    )


def cost(data: Path) -> None:
    """The CPU of all of a server's processes, as a milter. Each server reads each message once."""
    mail = real.evenly(real.commercial_files(data), 250) + corpus("test.index")[:250]
    random.Random(0).shuffle(mail)
    messages, rows = [each.sent() for each in mail], []
    with TemporaryDirectory() as folder, name_server() as resolver:
        installation = install(Path(folder))
        installation.run("encoder", "fetch", "--from", encoder_folder())
        for name, checks in (
            ("No sender checks, no key", {}),
            ("Sender checks, an RSA key", {"resolver": resolver}),
        ):
            outgoing = {"recipients_per_hour": 0, "pause": False}
            installation.configure(checks=checks, outgoing=outgoing, policy={"own_domains": [DOMAIN]})
            if checks:
                installation.run("dkim", "create", DOMAIN)
            rounds = [[_cpu(installation, messages, *way) for way in WAYS.values()] for _ in range(ROUNDS)]
            incoming, *others = map(statistics.median, zip(*rounds, strict=True))
            cells = (f"{each * 1000:.1f} ms, {each / incoming:.2f}" for each in others)
            rows.append([name, f"{incoming * 1000:.1f} ms", *cells])
    print_table(["CPU a message, and against incoming", *WAYS], rows)


def _cpu(installation: Installation, messages: Sequence[bytes], login: str, recipient: str) -> float:
    def used_after(part: Sequence[bytes]) -> float:
        for each in part:
            message, macros = (sent_by(login, each), {"{auth_authen}": login}) if login else (each, None)
            milter_send(server.milter, message, login or "dana@partner.example", [recipient], macros)
        time.sleep(SETTLE_SECONDS)
        return cpu_seconds(server.processes())

    with installation.serving("milter") as server:
        before = used_after(messages[:WARM_UP])
        return (used_after(messages[WARM_UP:]) - before) / (len(messages) - WARM_UP)


@contextmanager
def serving(labels: Mail) -> Iterator[tuple[Site, Gateway]]:
    """With no hourly limit, as years of mail are sent in minutes."""
    with staged(DEFAULT_BUDGET, starter=True, encoder=encoder_folder()) as stage:
        if labels:
            stage.train(labels)
        base = stage.sandbox.site
        own = {
            "outgoing": Outgoing(recipients_per_hour=0),
            "policy": Policy(own_domains=(DOMAIN,)),
        }
        site = replace(base, settings=base.settings.model_copy(update=own))
        vars(site)["encoder"] = base.encoder
        site.publish()
        with closing(Gateway(lambda: site)) as gateway:
            yield site, gateway


def by_author(mail: Sequence[bytes]) -> dict[str, list[bytes]]:
    authors = defaultdict(list)
    for each in mail:
        authors[read_mail(each).sender].append(each)
    return authors


def paused(gateway: Gateway, authors: Mapping[str, Sequence[bytes]], recipients: int) -> str:
    stopped = sum(
        leaving(gateway, f"{recipients}.{author}", own, recipients, as_written=True) < len(own)
        for author, own in authors.items()
    )
    return f"{stopped} of {len(authors)}"


def leaving(
    gateway: Gateway, login: str, mail: Sequence[bytes], recipients: int, *, as_written: bool = False
) -> int:
    others = tuple(f"reader{n}@far.example" for n in range(recipients))
    own = [sent_by("" if as_written else login, each) for each in mail]
    return asyncio.run(_check_all(gateway, own, Envelope("milter", login, others, "192.0.2.1", login=login)))


def sent_by(login: str, message: bytes) -> bytes:
    """As it left its author's hands, from this address if one is given."""
    header, blank, body = message.partition(b"\r\n\r\n")
    header = _IN_TRANSIT.sub(b"", header + b"\r\n")
    if login:
        header = _FROM.sub(lambda found: b"From:%b%b>\r\n" % (found[1] or b" <", login.encode()), header)
    return header + blank[2:] + body


async def _check_all(gateway: Gateway, mail: Sequence[bytes], envelope: Envelope) -> int:
    return sum([(await gateway.check(each, envelope)).action is not Action.DEFER for each in mail])


if __name__ == "__main__":
    main()
