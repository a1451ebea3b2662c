"""Turn a git repository of public mail into messages and an index of `ham|spam path` lines.

python -m starter.collect list GIT_DIR OUT/NAME [--labels FILE] [--most N]
python -m starter.collect bounces|phishing|templates GIT_DIR OUT/NAME
"""

import argparse
import re
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from email.parser import BytesHeaderParser
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path

from starter import lists
from starter.templates import PATHS, render

Labelled = tuple[str, bytes]


def git(repository: Path, *arguments: str) -> list[str]:
    command = ["git", f"--git-dir={repository}", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout.splitlines()


def read(repository: Path, names: Iterable[str]) -> Iterator[bytes]:
    """Yield each `REVISION:PATH`, or no bytes if the repository lacks it."""
    command = ["git", f"--git-dir={repository}", "cat-file", "--batch"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as batch:
        assert batch.stdin and batch.stdout
        for name in names:
            batch.stdin.write(f"{name}\n".encode())
            batch.stdin.flush()
            size = batch.stdout.readline().split()[-1]
            yield batch.stdout.read(int(size) + 1)[:-1] if size.isdigit() else b""


def files(repository: Path, pattern: str) -> dict[str, bytes]:
    """Read the files of the newest commit whose paths match, and no others."""
    tree = git(repository, "ls-tree", "-r", "--name-only", "HEAD")
    paths = [path for path in tree if re.fullmatch(pattern, path)]
    return dict(zip(paths, read(repository, (f"HEAD:{path}" for path in paths)), strict=True))


def arrival(message: bytes) -> int:
    """The time of the last hop, or else of the Date header, which is often forged."""
    headers = BytesHeaderParser().parsebytes(message)
    for stamp in [*headers.get_all("Received", []), headers.get("Date", "")]:
        if date := parsedate_tz(str(stamp).rpartition(";")[2]):
            return mktime_tz(date)
    return 0


def bounces(repository: Path) -> Iterable[Labelled]:
    messages = files(repository, r"maildir/bsd/.*\.eml").values()
    return (("ham", message) for message in sorted(messages, key=arrival))


def phishing(repository: Path) -> Iterable[Labelled]:
    # The odd-numbered samples are kept for independent checks.
    messages = files(repository, r"email/sample-\d*[02468]\.eml").values()
    return (("spam", message) for message in sorted(messages, key=arrival))


def templates(repository: Path) -> Iterable[Labelled]:
    found = {path: data.decode() for path, data in files(repository, PATHS).items()}
    messages = [
        render(path, html, found.get(path.removesuffix("html") + "txt", ""))
        for path, html in found.items()
        if path.endswith(".html")
    ]
    return (("ham", message) for message in sorted(messages, key=arrival))


def label_archive(repository: Path, most: int) -> list[tuple[str, str]]:
    log = git(repository, "log", "--reverse", "--since=2018-01-01", "--format=%H %cd", "--date=format:%Y-%m")
    commits, months = [line.split()[0] for line in log], [line.split()[1] for line in log]
    posts = [lists.parse(message) for message in read(repository, (f"{commit}:m" for commit in commits))]
    labels = lists.label(posts)
    return [(str(labels[i]), commits[i]) for i in lists.choose(posts, labels, months, most)]


def archive(repository: Path, labels: Path | None, most: int) -> Iterable[Labelled]:
    """A list's archive holds one message in each commit, as the file `m`."""
    rows = map(str.split, labels.read_text().splitlines()) if labels else label_archive(repository, most)
    by_commit = {commit: label for label, commit in rows}
    return zip(by_commit.values(), read(repository, (f"{commit}:m" for commit in by_commit)), strict=True)


def write(messages: Iterable[Labelled], out: Path) -> Counter[str]:
    out.mkdir(parents=True, exist_ok=True)
    counts: Counter[str] = Counter()
    lines: list[str] = []
    for label, message in messages:
        counts[label if message else "missing"] += 1
        if message:
            name = f"{len(lines):05}.eml"
            (out / name).write_bytes(message)
            lines.append(f"{label} {out.name}/{name}\n")
    out.with_name(f"{out.name}.index").write_text("".join(lines))
    return counts


def main() -> None:
    sources = {"bounces": bounces, "phishing": phishing, "templates": templates}
    parser = argparse.ArgumentParser(description="Write public mail as OUT/*.eml and OUT.index.")
    parser.add_argument("kind", choices=["list", *sources])
    parser.add_argument("git_dir", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--labels", type=Path, help="a list's `ham|spam COMMIT` lines, in place of the rules")
    parser.add_argument("--most", type=int, default=2500, help="the most ham that the rules keep of a list")
    options = parser.parse_args()
    try:
        git(options.git_dir, "rev-parse", "--verify", "HEAD")
    except subprocess.CalledProcessError:
        parser.error(f"{options.git_dir} is not a git directory with commits")
    if options.kind == "list":
        messages = archive(options.git_dir, options.labels, options.most)
    else:
        messages = sources[options.kind](options.git_dir)
    counts = write(messages, options.out)
    print(f"{options.out}.index: {counts['ham']} ham, {counts['spam']} spam, {counts['missing']} missing")


if __name__ == "__main__":
    main()
