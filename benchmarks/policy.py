"""What rules cost a message, and what the fixed policy junks of the corpus: python -m benchmarks.policy"""

import random
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.measuring import corpus, print_table, rounded, seconds_of
from hamguard_learner.features.signals import CONTENT_OFFENCES
from hamguard_milter.admin.sender_rules import import_rules
from hamguard_milter.config import Settings
from hamguard_milter.envelope import Envelope
from hamguard_milter.home import Home
from hamguard_milter.site import Site
from tests.mail import make_message
from tests.milter.acts import deliver

SIZES, ROUNDS = (10, 100_000), 7
ENVELOPE = Envelope("milter", "a@example.org", ("bob@example.com",), "192.0.2.1")
LINES = (
    "{0}@{1}.example REJECT",
    "{0}.example REJECT",
    "{0}-*@*.{1}.example REJECT",
    "blocklist_subject {0} {1}",
    "10.{2}.{3}.{4} REJECT",
)


def site_with(count: int, folder: Path) -> tuple[Site, float]:
    """Also gives the seconds that it took to import and publish the rules."""
    rng = random.Random(0)

    def line(n: int) -> str:
        words = ("".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=8)) for _ in range(2))
        return LINES[n % len(LINES)].format(*words, *n.to_bytes(3))

    folder.mkdir()
    (folder / "list").write_text("\n".join(map(line, range(count))))
    site, began = Site.open(Home(folder), Settings()), time.perf_counter()
    import_rules(site.store, folder / "list", None, "sender", "", logins=False, dry_run=False)
    site.publish()
    return site, time.perf_counter() - began


def incoming(site: Site, messages: list[bytes]) -> float:
    pipeline, began = site.pipeline(), time.process_time()
    for message in messages:
        pipeline.classify_now(message, ENVELOPE)
    return (time.process_time() - began) / len(messages)


def outgoing(site: Site, n: int) -> float:
    """The keeper's work after a user has written to somebody new."""
    deliver(
        site, make_message("ham", n), sender="bob@example.com", login="bob", recipients=(f"{n}@a.example",)
    )
    return seconds_of(site.publish)


def main() -> None:
    mail = corpus("shuffled.index")
    messages = [each.sent() for each in mail[:300]]
    with tempfile.TemporaryDirectory() as folder:
        sites, imports = zip(*(site_with(size, Path(folder, str(size))) for size in SIZES), strict=True)
        rounds = [[(incoming(site, messages), outgoing(site, n)) for site in sites] for n in range(ROUNDS)]
        rows = [["Import and publish, s", *map(rounded, imports), ""]]
        for at, name in enumerate(["An incoming message, ms of CPU", "After an outgoing message, ms"]):
            few, many = (statistics.median(each[size][at] for each in rounds) for size in (0, 1))
            rows.append([name, rounded(few * 1000), rounded(many * 1000), f"{many / few:.2f}"])
        print_table(["Rules", *(f"{size:,}" for size in SIZES), "Ratio"], rows)

        pipeline, junked = sites[0].pipeline(), Counter[str]()
        for each in mail:
            features = pipeline.classify_now(each.sent(), ENVELOPE).features
            junked[each.label] += bool(features and any(map(features.signals.get, CONTENT_OFFENCES)))
        for label, count in Counter(each.label for each in mail).items():
            print(f"The fixed policy junks {junked[label]} of {count:,} {label} for their content.")


if __name__ == "__main__":
    main()
