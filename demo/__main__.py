"""`make demo`: train on the public corpus, relay its test mail, correct mistakes, swap the model."""

import json
import os
import re
import shutil
import smtplib
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from textwrap import fill
from urllib.request import ProxyHandler, Request, build_opener

from demo.corpus import fetch
from hamguard_learner.mail.mailboxes import Entry, read_index
from hamguard_learner.mail.message import read_mail
from hamguard_milter.figures.rates import Rate, conclusion, percent, rate

HOME = Path(".demo").absolute()
HAMGUARD = Path(sys.executable).with_name("hamguard")
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith("HAMGUARD_")},
    "HAMGUARD_HOME": str(HOME),
    "HAMGUARD_RETRAIN__JOBS": str(min(os.cpu_count() or 1, 4)),
}
CONNECTIONS = 4
BUDGET = 0.005
USER = "you@example.com"
FOLDERS = {"Inbox": HOME / "mail" / USER / "new", "Junk": HOME / "mail" / USER / ".Junk" / "new"}


def main() -> None:
    corpus, began = fetch(), time.monotonic()
    shutil.rmtree(HOME, ignore_errors=True)
    mail = list(read_index(corpus / "test.index"))
    truth = {read_mail(entry.raw).digest: entry.label for entry in mail}
    half = len(mail) // 2

    step("Fetch the sentence encoder, 23 MB, with which stage 2 reads the meaning of doubtful mail")
    if subprocess.run([HAMGUARD, "encoder", "fetch"], env=ENVIRONMENT).returncode:
        print("The demo goes on without it.")

    step("Learn 4,046 messages of the SpamAssassin public corpus, and train with a budget of 0.5%")
    hamguard("learn", "--index", corpus / "train.index")
    hamguard("retrain", "--max-fpr", BUDGET)
    token = hamguard("token", "create", "demo", stdout=subprocess.PIPE).strip()

    with relay() as (smtp, http):
        step(f"Send {half:,} messages that it has never seen through the relay on port {smtp}")
        send(smtp, mail[:half])
        print_folders(truth)

        mistakes = [
            (raw, label) for folder, label, raw in delivered(truth) if (folder == "Junk") != (label == "spam")
        ]
        step(f"Report its {len(mistakes)} mistakes, and retrain while the relay runs")
        for raw, label in mistakes:
            report(http, token, raw, label)
        retrained = json.loads(hamguard("retrain", "--json", stdout=subprocess.PIPE))
        print(
            f"Model {retrained['model']} {'is live' if retrained['live'] else 'was not promoted'}.",
            retrained["reason"],
        )

        step(f"Send the other {len(mail) - half:,}")
        send(smtp, mail[half:])
    junked = print_folders(truth)
    models = Counter(re.search(rb"X-Hamguard:.*model=(\w+)", raw)[1].decode() for *_, raw in delivered(truth))
    print(
        "Scored by",
        " and ".join(f"model {model} ({n:,})" for model, n in sorted(models.items())),
        "with no restart.",
    )
    if models.total() != len(mail):
        sys.exit(f"Sent {len(mail):,} messages but found {models.total():,}.")

    step("Did the budget hold?")
    print(fill(explain(junked), 100))

    step(f"Done in {time.monotonic() - began:.0f} s. To open the console on this data, run")
    print(f"  HAMGUARD_HOME={os.path.relpath(HOME)} {os.path.relpath(HAMGUARD)} serve --http 127.0.0.1:8025")
    print(f"then visit http://127.0.0.1:8025 and log in with the token {token}")


def step(text: str) -> None:
    print(f"\n== {text}", flush=True)


def hamguard(*arguments: object, stdout: int | None = None) -> str:
    done = subprocess.run([HAMGUARD, *map(str, arguments)], env=ENVIRONMENT, stdout=stdout, text=True)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


@contextmanager
def relay() -> Iterator[tuple[int, int]]:
    """The real server, delivering to Maildirs. Gives its SMTP and HTTP ports."""
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        smtp, http = one.getsockname()[1], other.getsockname()[1]
    log = HOME / "serve.log"
    command = [HAMGUARD, "serve", "--smtp", f"127.0.0.1:{smtp}", "--http", f"127.0.0.1:{http}"]
    with log.open("wb") as errors, subprocess.Popen(command, env=ENVIRONMENT, stderr=errors) as server:
        try:
            while b"Listening" not in log.read_bytes():
                if server.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.1)
            yield smtp, http
        finally:
            server.terminate()


def send(port: int, mail: list[Entry]) -> None:
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(partial(send_in_turn, port), (mail[n::CONNECTIONS] for n in range(CONNECTIONS))))


def send_in_turn(port: int, mail: list[Entry]) -> None:
    with smtplib.SMTP("127.0.0.1", port, local_hostname="localhost") as client:
        for entry in mail:
            without_mbox_line = re.sub(rb"\AFrom .*\n", b"", entry.raw)
            client.sendmail("sender@example.org", [USER], re.sub(rb"\r?\n", b"\r\n", without_mbox_line))


def report(port: int, token: str, message: bytes, label: str) -> None:
    url = f"http://127.0.0.1:{port}/api/v1/feedback?label={label}"
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "message/rfc822"}
    build_opener(ProxyHandler({})).open(Request(url, message, headers), timeout=60).close()


def delivered(truth: dict[str, str]) -> Iterator[tuple[str, str, bytes]]:
    """The folder, the true label and the text of each message in the user's Maildir."""
    for folder, path in FOLDERS.items():
        for file in sorted(path.glob("*")):
            raw = file.read_bytes()
            yield folder, truth[read_mail(raw).digest], raw


def print_folders(truth: dict[str, str]) -> Rate:
    """Returns the rate at which ham was junked."""
    counts = Counter((label, folder) for folder, label, _ in delivered(truth))
    print(f"{'':12}{'Inbox':>7}{'Junk':>7}")
    junked = {}
    for label, outcome in ("ham", "lost to Junk"), ("spam", "caught"):
        inbox, junk = counts[label, "Inbox"], counts[label, "Junk"]
        junked[label] = rate(junk, inbox + junk)
        print(f"{'Truly ' + label:12}{inbox:7,}{junk:7,}   {junked[label].rate:.2%} {outcome}")
    return junked["ham"]


def explain(junked: Rate) -> str:
    most = next(count for count in range(junked.of) if rate(count + 1, junked.of).low > BUDGET)
    return (
        f"{conclusion(junked, BUDGET)} {junked.count} of {junked.of:,} good messages went to Junk, which is "
        f"{percent(junked.rate)}. The budget is a long-run rate. A filter that junks exactly "
        f"{percent(BUDGET)} would lose about {BUDGET * junked.of:.0f} of these, and luck alone can make "
        f"that as many as {most}; more would show that the budget is broken. On your own mail, "
        "`hamguard status` makes the same test."
    )


if __name__ == "__main__":
    main()
