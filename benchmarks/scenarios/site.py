"""A site that a scenario acts on, through the service's own code."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from benchmarks.scenarios.made_up import Mail
from hamguard_learner.mail.mailboxes import Entry
from hamguard_milter.admin.status.summary import Status, read_status
from hamguard_milter.config import Feedback, Model, Policy, Settings
from hamguard_milter.evaluation.sandbox import Sandbox, open_sandbox
from hamguard_milter.feedback.consensus import Channel
from hamguard_milter.feedback.record import Report
from hamguard_milter.filter.verdict import Verdict

SERVER = "mx.example.com"


class Stage:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self._chance = random.Random(0)
        self._reports = 0

    def learn(self, mail: Mail) -> None:
        self.sandbox.learn((Entry("", label, message) for label, message in mail), lambda entry: None)
        self.sandbox.publish()

    def train(self, mail: Mail = ()) -> None:
        self.learn(mail)
        self.sandbox.retrain("command")

    def deliver(self, message: bytes) -> tuple[Verdict, bool]:
        """Also says whether it was drawn for audit."""
        self.sandbox.elapsed += 1
        classified = self.sandbox.classify(message)
        return classified.verdict, self.sandbox.log(message, classified, self._chance)

    def report(self, about: Sequence[bytes | str], label: str, channel: Channel = Channel.MOVE) -> None:
        """Each by another user, so that none reaches the cap."""
        first, self._reports = self._reports, self._reports + len(about)
        self.sandbox.report(
            [Report(each, label, f"user-{n}", channel) for n, each in enumerate(about, first)]
        )

    def junked(self, messages: Sequence[bytes]) -> float:
        return fmean(self.sandbox.classify(message).verdict.label == "spam" for message in messages)

    def status(self) -> Status:
        return read_status(self.sandbox.site)


@contextmanager
def staged(
    max_fpr: float, *, starter: bool = False, encoder: Path | None = None, **feedback: float
) -> Iterator[Stage]:
    settings = Settings.model_construct(
        model=Model(starter=starter), policy=Policy(authserv_id=SERVER), feedback=Feedback(**feedback)
    )
    with open_sandbox(settings, max_fpr, encoder) as sandbox:
        yield Stage(sandbox)
