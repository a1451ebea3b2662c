"""How long the Dovecot hook keeps a user waiting, beside a bare write and flush: python -m benchmarks.hook"""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.mail import make_message

HOOK = Path(__file__).parents[1] / "deploy/dovecot/hamguard-report"
RUNS = 200


def milliseconds(command: list[str], message: bytes) -> float:
    began = time.perf_counter()
    subprocess.run(command, input=message, env={}, check=True)
    return (time.perf_counter() - began) * 1000


def main() -> None:
    message = make_message("spam", 1) * 12
    with tempfile.TemporaryDirectory() as spool:
        hook = Path(spool, "hook")
        hook.write_text(HOOK.read_text().replace("/var/spool/hamguard", spool))
        commands = {
            "hook": ["/bin/sh", str(hook), "spam", "bob"],
            "dd with fsync": ["/bin/dd", f"of={spool}/bare", "conv=fsync", "status=none"],
        }
        for name, command in commands.items():
            cuts = statistics.quantiles([milliseconds(command, message) for _ in range(RUNS)], n=100)
            print(f"{name}: median {cuts[49]:.1f} ms, p99 {cuts[98]:.1f} ms, for {len(message):,} bytes")


if __name__ == "__main__":
    main()
