"""How long the console's pages take over a large log of made-up verdicts.

    python -m benchmarks.search [--verdicts 1000000] [--domains 1000] [--store postgresql://...]

Each domain has a budget of its own, and one verdict in 50 has a label. A store given by URL must be empty.
Times are of whole requests: session, query and rendering.
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from datetime import datetime, timedelta
from itertools import accumulate
from pathlib import Path

from fastapi.testclient import TestClient

from hamguard_learner.labels import LABELS, label_for
from hamguard_milter.admin.budget import note_budgets
from hamguard_milter.admin.tokens import create_token, list_tokens, open_session
from hamguard_milter.config import Settings
from hamguard_milter.config import Store as StoreSettings
from hamguard_milter.feedback.record import Report
from hamguard_milter.filter.counters import Counters
from hamguard_milter.filter.verdict_log import BATCH
from hamguard_milter.home import Home
from hamguard_milter.retrain.job import retrain
from hamguard_milter.site import Site
from hamguard_milter.web.access import COOKIE
from hamguard_milter.web.application import create_app
from hamguard_store.queries.log import search, terms, verdicts
from hamguard_store.records import Copy, NewVerdict, Tally
from tests.mail import make_message

REPEATS = 5
WORDS = [f"word{n}" for n in range(50_000)]
ZIPF = list(accumulate(1 / (rank + 1) for rank in range(len(WORDS))))
HAN = [chr(0x4E00 + n) for n in range(2000)]


def make_row(n: int, at: datetime, domains: int) -> NewVerdict:
    """Every subject has "notice", and "even" or "odd". One in ten is partly Chinese."""
    rng = random.Random(n)
    subject = " ".join(["notice", ("even", "odd")[n % 2], *rng.choices(WORDS, cum_weights=ZIPF, k=5)])
    if n % 10 == 0:
        subject += " 会议" + "".join(rng.choices(HAN, k=8))
    domain = f"site{rng.randrange(20_000)}.example"
    sender, spam = f"sender{rng.randrange(100)}@{domain}", rng.random() < 0.3
    action = "junk" if spam else "deliver"
    home, labelled = f"customer{rng.randrange(domains)}.example.com", rng.random() < 0.02
    user, audited = f"user{rng.randrange(20)}@{home}", labelled and rng.random() < 0.1
    label = label_for(spam != (rng.random() < 0.1)) if labelled else None
    copy = Copy(
        *(0, user, user, home, action, "model", spam, False, False, 9.0 * spam, ""),
        tally=Tally.SPAM if spam else Tally.HAM,
        place="junk" if spam else "inbox",
        label=label,
        rescued=spam and label == "ham" and not audited,
        answered_in="audit" if audited else None,
        audit_odds=1.0 if audited else None,
    )
    return NewVerdict(
        **dict.fromkeys(("client_address", "helo", "detail", "login"), ""),
        **dict.fromkeys(("raw_score", "rival_spam")),
        way_in="smtp",
        reason="model",
        authenticated=False,
        shadow=False,
        ruled=False,
        model=1,
        spam=spam,
        action=action,
        score=9.0 if spam else 0.0,
        id=f"{n:08x}{rng.getrandbits(56):014x}",
        at=at,
        digest=f"{rng.getrandbits(128):032x}",
        queue_id=f"{rng.getrandbits(44):011X}",
        message_id=f"{rng.getrandbits(96):024x}@{domain}",
        sender=sender,
        envelope_sender=sender,
        copies=(copy,),
        sender_name="",
        subject=subject,
    )


def train(site: Site) -> None:
    """So that there is a threshold to set for each budget."""
    site.recorder.record([Report(make_message(label, n), label) for n in range(500) for label in LABELS])
    retrain(site.store, site.settings.retrain, site.options, site.encoder, "command")
    note_budgets(site.store, site.options)
    began = time.process_time()
    site.publish()
    print(f"CPU to publish the model under every budget: {time.process_time() - began:.1f} s")


def fill(site: Site, count: int) -> None:
    now, spent = site.store.now(), 0.0
    for start in range(0, count, BATCH):
        numbers = range(start, min(start + BATCH, count))
        rows = [
            make_row(n, now - timedelta(29) * (1 - n / count), len(site.settings.domains)) for n in numbers
        ]
        began = time.process_time()
        with site.store.writing() as db:
            verdicts.add(db, rows, {})
        spent += time.process_time() - began
    began = time.process_time()
    for row in rows:
        terms.of_verdict(row)
    each = (time.process_time() - began) / len(rows)
    print(f"CPU to log a verdict: {spent / count * 1e6:.0f} us, of which {each * 1e6:.0f} us for its terms")
    with site.store.writing() as db:
        if db.dialect.name == "postgresql":
            db.exec_driver_sql("ANALYZE")  # Autovacuum would have, on a log that took a month to fill.


def measure(site: Site) -> None:
    secret = create_token(site.store, "benchmark", "admin")
    client = TestClient(create_app(lambda: site, Counters(1)), client=("127.0.0.1", 1))
    client.cookies[COOKIE] = open_session(site.store, list_tokens(site.store)[0])
    oldest = make_row(0, site.store.now(), len(site.settings.domains))
    queries = {name: getattr(oldest, name) for name in ("id", "queue_id", "message_id", "sender")}
    queries["recipient"] = oldest.recipients[0]
    queries |= {"whole subject": oldest.subject, "nothing": "absent", "nearly all": "notice example.com"}
    queries |= {"common, never together": "even odd", "common Chinese": "会议", "rare Chinese": "议会议"}
    pages = {f"search: {name}": ("/messages", {"q": query}) for name, query in queries.items()}
    pages["search: spam only"] = "/messages", {"verdict": "spam"}
    pages["search: a late page"] = "/messages", {"q": "notice", "before": "1000"}
    print(f"{'Page':32}{'Rows':>5}{'Median ms':>11}{'CPU ms':>8}")
    for name, page in pages.items():
        report(client, name, *page)
    report(client, "overview", "/", {})
    report(client, "a domain's overview", "/domains/customer0.example.com", {})
    report(client, "the week's report", "/report", {})
    client.headers["Authorization"] = f"Bearer {secret}"
    report(client, "status", "/api/v1/status", {})


def report(client: TestClient, name: str, path: str, query: dict[str, str]) -> None:
    wall, cpu = [], []
    for _ in range(REPEATS):
        began, began_cpu = time.perf_counter(), time.process_time()
        page = client.get(path, params=query).raise_for_status().text
        wall.append(time.perf_counter() - began)
        cpu.append(time.process_time() - began_cpu)
    rows, median = page.count('href="/messages/'), statistics.median(wall)
    print(f"{name:32}{rows:5}{median * 1000:11.0f}{statistics.median(cpu) * 1000:8.0f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verdicts", type=int, default=1_000_000)
    parser.add_argument("--domains", type=int, default=1000)
    parser.add_argument("--store", metavar="URL", help="a temporary SQLite database if left out")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        domains = {f"customer{n}.example.com": {"max_fpr": 0.001 + n / 1e6} for n in range(arguments.domains)}
        site = Site.open(
            Home(Path(folder)), Settings(store=StoreSettings(url=arguments.store), domains=domains)
        )
        with site.store.reading() as db:
            if next(search.find(db, ()), None):
                sys.exit(f"{site.store} already holds verdicts.")
        train(site)
        fill(site, arguments.verdicts)
        measure(site)


if __name__ == "__main__":
    main()
