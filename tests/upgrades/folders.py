"""State folders that releases wrote, as `make_fixture.py` describes. None is ever written again."""

import json
import re
import tarfile

import numpy as np

from tests.peers import milter_send
from tests.server import Installation
from tests.upgrades.make_fixture import FIXTURES, SETTINGS

SCHEMAS = sorted(path.name.partition(".")[0] for path in FIXTURES.glob("*.tar.xz"))
"""0001 was written by 7dd469e, the first release."""
LABELS = {"ham": 61, "spam": 61}


class OldFolder(Installation):
    """Unpacked as `home` in a folder, which is where the `site` fixture looks for it."""

    def __init__(self, schema, folder):
        with tarfile.open(FIXTURES / f"{schema}.tar.xz") as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(archive.extractfile(member).read())
        super().__init__(folder / "home", **SETTINGS)
        self.known = json.loads((folder / "known.json").read_text())
        self.probes = folder / "probes"

    def scores(self):
        lines = self.run("score", "--json", self.probes).stdout.splitlines()
        return [json.loads(line)["score"] for line in lines]

    def unchanged_verdicts(self):
        """The share of the probes that get the verdict that the release gave them."""
        return np.mean((np.array(self.scores()) >= 5) == (np.array(self.known["scores"]) >= 5))

    def warnings(self):
        return {warning["code"] for warning in self.json("status")["warnings"]}


def served(server, message, **envelope):
    """Whether the milter flags a message, and the model and the reason that it names."""
    result = milter_send(server.milter, message, **envelope)
    assert result.outcome == "accept"
    model, reason = re.search(rb"model=(\w+); reason=(\w+)", result.message).groups()
    return b"X-Spam-Flag" in result.message, model.decode(), reason.decode()
