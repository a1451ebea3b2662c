"""Write a state folder as a release leaves it: `python -m tests.upgrades.make_fixture HAMGUARD SCHEMA`.

HAMGUARD is the `hamguard` program of that release, which is driven only through its commands and sockets.
The archive holds the folder as `home`, made-up mail that it never saw as `probes`, and `known.json`.
"""

import json
import random
import re
import shutil
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from tests import server
from tests.mail import make_message
from tests.peers import milter_send, spamd_send, wait_until

FIXTURES = Path(__file__).with_name("fixtures")
ANN, BOB, FAR = "ann@example.com", "bob@example.com", "far@example.net"
EXPIRED, IMPORTED = range(30), range(30, 60)
"""The numbers of the imported ham and spam whose text is gone, and of those whose text is kept."""
PROBES = 300

SETTINGS = {
    "policy": {"authserv_id": "mx.example.com", "on_error": "defer"},
    "feedback": {"audit_rate": 1, "audit_per_day": 1},
    "retrain": {"automatic": False},
    # The folder is opened for years to come, and nothing in it may expire meanwhile.
    "store": dict.fromkeys(("verdict_days", "message_days", "label_days"), 36_500),
}


def probe(n):
    """Lines of ham and of spam in any proportion, so that many probes score near the threshold."""
    rng = random.Random(n)
    share = rng.random()
    heads, bodies = zip(
        *(make_message(label, 1000 + n).split(b"\r\n\r\n", 1) for label in ("ham", "spam")), strict=True
    )
    pairs = zip(*(body.splitlines() for body in bodies), strict=False)
    head, lines = heads[rng.random() < share], [pair[rng.random() < share] for pair in pairs]
    if n % 3 == 0:
        head, lines = head.replace(b"text/plain", b"text/html"), [b"<p>%b</p>" % line for line in lines]
    return b"\r\n".join([head, b"", *lines, b""])


def import_mail(installation):
    installation.configure(**SETTINGS | {"store": {"message_days": 1e-9}})
    installation.learn(EXPIRED)
    with installation.serving("milter"):
        wait_until(lambda: installation.run("review", "--show", 1, check=False).returncode)
    installation.configure(**SETTINGS)
    installation.learn(IMPORTED)
    installation.run("retrain", "--max-fpr", "0.05")


def deliver_mail(installation):
    """Returns the id of the verdict on a message for two."""
    with installation.serving("milter", "spamd") as running:
        milter_send(running.milter, make_message("ham", 100))
        milter_send(running.milter, make_message("ham", 101), recipients=("Bob+x@example.com", ANN))
        milter_send(running.milter, make_message("spam", 102), macros={"i": "Q102"})
        milter_send(running.milter, make_message("ham", 103), BOB, (FAR,), {"{auth_authen}": "bob"})
        fields = {"Message-class": "ham", "Set": "local", "User": ANN}
        spamd_send(running.spamd, "TELL", make_message("spam", 104), fields)
    return re.findall(r'"id": "(\w+)"', running.log)[1]


def main(program, schema):
    server.COMMAND[:] = [program]
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        installation = server.Installation(folder / "home")
        import_mail(installation)
        known = {"verdict": deliver_mail(installation)}
        installation.run("review", "--spam", known["verdict"])
        installation.run("rules", "block", "blocked.example")
        installation.run("rules", "allow", "shop.example", "--user", ANN)
        known["token"] = installation.run("token", "create", "root").stdout.strip()
        (folder / "probes").mkdir()
        for n in range(PROBES):
            (folder / "probes" / f"{n:03}.eml").write_bytes(probe(n))
        lines = installation.run("score", "--json", folder / "probes").stdout.splitlines()
        known["scores"] = [json.loads(line)["score"] for line in lines]
        (folder / "known.json").write_text(json.dumps(known))
        shutil.rmtree(installation.path / "imported")
        (installation.path / "serve.log").unlink()
        # The widest window, so that the model in the live folder is stored as a repeat of the store's.
        with tarfile.open(FIXTURES / f"{schema}.tar.xz", "x:xz", preset=9) as archive:
            for child in sorted(folder.iterdir()):
                archive.add(child, child.name)


if __name__ == "__main__":
    main(*sys.argv[1:])
