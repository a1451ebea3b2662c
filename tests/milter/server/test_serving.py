"""The whole service, as real processes on loopback."""

import itertools
import re
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Report
from tests.mail import make_message
from tests.peers import NextHop, milter_send, smtp_send, spamd_send, wait_until


def header(message, name):
    found = re.search(rb"(?m)^%s: (.*(?:\r?\n[ \t].*)*)" % name.encode(), message)
    return found and " ".join(found[1].decode().split())


def processed(server, message):
    return spamd_send(server.spamd, "PROCESS", message).body


def test_without_the_starter_an_untrained_server_passes_mail_says_what_it_lacks_and_trains_itself(
    installation, site
):
    installation.configure(model={"starter": False})
    with installation.serving("smtp", "spamd") as server:
        site.recorder.record([Report(make_message("spam", n), "spam") for n in range(60)])
        wait_until(
            lambda: "10 more ham (" in header(processed(server, make_message("spam", 1)), "X-Hamguard")
        )
        assert smtp_send(server.smtp, make_message("spam", 1)).code == 250
        assert len(list(installation.path.glob("mail/*/new/*"))) == 1

        site.recorder.record([Report(make_message("ham", n), "ham") for n in range(60)])
        wait_until(lambda: header(processed(server, make_message("spam", 500)), "X-Spam-Flag"), 120)
        assert smtp_send(server.smtp, make_message("spam", 500)).code == 250
        assert len(list(installation.path.glob("mail/*/.Junk/new/*"))) == 1


def test_every_way_in_gives_the_same_verdict(trained, installation):
    with (
        NextHop() as hop,
        installation.serving("smtp", "milter", "spamd", options=["--relay", hop.url]) as server,
    ):
        for label in "ham", "spam":
            message = make_message(label, 700)
            smtp_send(server.smtp, message)
            copies = [
                hop.received[-1].message,
                milter_send(server.milter, message).message,
                processed(server, message),
                installation.run("filter", input=message).stdout.encode(),
            ]
            assert all(copy.endswith(message) for copy in copies)
            (status,) = {header(copy, "X-Spam-Status") for copy in copies}
            scored = installation.json("score", "-", input=message)
            assert scored["verdict"] == label
            assert abs(float(re.search(r"score=(\S+)", status)[1]) - scored["score"]) <= 0.1


def test_a_report_changes_the_verdict_in_every_worker_and_survives_a_restart(trained, installation, site):
    message = make_message("ham", 800)
    with installation.serving("spamd", options=["--workers", 2]) as server:
        assert not header(processed(server, message), "X-Spam-Flag")
        site.recorder.record([Report(message, "spam", "bob@example.com", Channel.MOVE)])
        wait_until(lambda: header(processed(server, message), "X-Spam-Flag"))
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(lambda _: header(processed(server, message), "X-Spam-Flag"), range(100)))
    for path in site.live.path.iterdir():
        path.unlink()
    with installation.serving("spamd") as server:
        assert header(processed(server, message), "X-Spam-Flag")


def test_model_swaps_under_load_lose_and_repeat_nothing(trained, installation):
    installation.learn(range(150, 200))
    numbers, stop, sent = itertools.count(1000), threading.Event(), []

    def send():
        while not stop.wait(0.02):
            n = next(numbers)
            message = make_message(("ham", "spam")[n % 2], n)
            sent.append((smtp_send(server.smtp, message).code, header(message, "Message-ID")))

    def wait_for(model):
        wait_until(
            lambda: hop.received and f"model={model};" in header(hop.received[-1].message, "X-Hamguard")
        )

    with (
        NextHop() as hop,
        installation.serving("smtp", options=["--relay", hop.url, "--workers", 2]) as server,
        ThreadPoolExecutor(4) as pool,
    ):
        senders = [pool.submit(send) for _ in range(4)]
        try:
            wait_for(1)
            assert installation.json("retrain")["promoted"]
            wait_for(2)
            installation.run("models", "rollback")
            wait_for(1)
        finally:
            stop.set()
        for sender in senders:
            sender.result()
    assert {code for code, _ in sent} == {250}
    assert Counter(header(mail.message, "Message-ID") for mail in hop.received) == Counter(
        id for _, id in sent
    )
    assert not any(b"reason=unscored" in mail.message for mail in hop.received)


def test_a_port_in_use_is_a_clear_error(installation):
    with NextHop() as other:
        done = installation.run("serve", "--smtp", other.url.removeprefix("smtp://"), check=False)
    assert done.returncode == 1
    assert "in use" in done.stderr
