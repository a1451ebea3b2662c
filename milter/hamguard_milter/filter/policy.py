"""Deciding for each recipient: the fixed policy, rules, traps, contacts and choices overrule the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from hamguard_learner.features.signals import CONTENT_OFFENCES, SENDER_OFFENCES, Signal
from hamguard_learner.labels import LABELS, Label
from hamguard_learner.mail.domains import is_within
from hamguard_learner.mail.found import Mark
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.envelope import domain_of, is_among, spellings, without_extension
from hamguard_milter.filter.excuses import EXCUSABLE, spares_user
from hamguard_milter.filter.grounds import Grounds
from hamguard_milter.filter.verdict import Action, Reason, Verdict
from hamguard_milter.live.options import Options
from hamguard_milter.live.senders import Senders, bulk_key, choice_key, sent_key
from hamguard_milter.rules.aliases import Aliases
from hamguard_milter.rules.facts import Facts
from hamguard_milter.rules.terms import IDENTITIES, VERIFIED, Matcher, Term

Names = Mapping[str, Sequence[str]]
"""For each recipient, the addresses whose rules and contacts are theirs, the foremost first."""

RULE_SCORE = 100.0
"""The score, plus or minus, when a rule overturns the model."""


@dataclass(frozen=True, slots=True)
class Ruling:
    label: Label
    reason: Reason
    detail: str
    reject: bool = False


_EXEMPT = Ruling("ham", Reason.EXEMPT, "The recipient is exempt from filtering.")
_TRAPPED = Ruling("spam", Reason.TRAP, "It was sent to a spam trap.")
_REPLY = Ruling(
    "ham", Reason.REPLY, "It is a known, authenticated sender's reply to the recipient's own mail."
)
_CORRESPONDENT = Ruling(
    "ham", Reason.CORRESPONDENT, "The recipient wrote to or rescued this authenticated sender."
)
_CHOICES = {
    label: Ruling(label, Reason.CHOICE, f"The recipient last marked this sender's mail as {label}.")
    for label in LABELS
}


class Policy:
    """For one message. If no recipient is known, the one that is asked about is empty."""

    def __init__(
        self, arrival: Arrival, findings: Findings, senders: Senders, options: Options, names: Names
    ) -> None:
        self._mail, self._findings, self._senders, self._options = arrival.mail, findings, senders, options
        self._contents = arrival.contents
        self._may_reject = arrival.envelope.may_reject
        self._verified = bool(findings.signals.get(Signal.AUTHENTICATED))
        self._offences = {name: why for name, why in findings.offences.items() if name in options.sanctions}
        self._names = names
        self._has_contacts = len(senders.contacts) > 0
        self._replies_to = ""
        self._rules, self._facts = {}, Facts(arrival, findings, senders.rules.prefixes)
        if senders.rules.sizes:
            owners = {owner for names in self._names.values() for owner in _owners(names)}
            self._rules = senders.rules.matching(self._facts, owners)

    @property
    def grounds(self) -> Grounds:
        terms = {term for rules in self._rules.values() for rule in rules for term in rule.terms}
        terms.update(Term(VERIFIED, name) for name in (self._facts(VERIFIED) if terms else ()))
        offences = {str(name): why for name, why in self._offences.items()}
        findings = self._findings
        return Grounds(
            offences=offences,
            terms=sorted(terms),
            replies_to=self._replies_to,
            disowned=findings.disowned,
            forwarders=findings.forwarders if findings.signals.get(Signal.FORWARDED) else (),
            bounced=findings.bounced if offences else (),
            leads=self._leads({pattern for name, pattern in terms if name == "link"}),
            unread=self._contents.marks.get(Mark.UNREADABLE, ""),
        )

    def decide(self, recipient: str, by_model: Verdict) -> Verdict:
        verdict = self._ruled(recipient, by_model)
        # An allow rule is how a user keeps one newsletter in the inbox.
        if verdict.bulk and verdict.label == "ham" and verdict.reason not in (Reason.ALLOWED, Reason.REPLY):
            return replace(
                verdict, filed=any(self._senders.knows(bulk_key(name)) for name in self._names[recipient])
            )
        return verdict

    def sure_to_reject(self, recipient: str) -> Matcher | None:
        """The rule on the envelope alone that does, unless the message might yet meet one that allows it."""
        if self._is_exempt(recipient) or recipient.lower() in self._options.traps:
            return None
        for owner in _owners(self._names[recipient]):
            if self._senders.rules.allows_any(owner):
                return None
            for rule in self._rules.get(owner, ()):
                if {term.field for term in rule.terms} <= {"network", "envelope"}:
                    return rule if rule.kind == "reject" else None
        return None

    def _ruled(self, recipient: str, by_model: Verdict) -> Verdict:
        # A report of this very message says more than who its sender is.
        ruling = self._ruling(recipient, reported=by_model.reason is Reason.REPORTED)
        if ruling is None:
            return by_model
        tests = (*by_model.tests, f"HG_{ruling.reason.upper()}")
        verdict = replace(by_model, reason=ruling.reason, detail=ruling.detail, tests=tests)
        if ruling.label != verdict.label:
            spam = ruling.label == "spam"
            verdict = replace(
                verdict,
                action=Action.JUNK if spam else Action.DELIVER,
                score=RULE_SCORE if spam else -RULE_SCORE,
            )
        return replace(verdict, action=Action.REJECT) if ruling.reject and self._may_reject else verdict

    def _leads(self, ruled: set[str]) -> Sequence[str]:
        if not (attached := [link for link in self._contents.links if link.file]):
            return ()
        link = next(
            (each for each in attached if any(is_within(each.host, site) for site in ruled)), attached[0]
        )
        return link.host, "" if link.in_qr_code else link.file

    def _ruling(self, recipient: str, reported: bool) -> Ruling | None:
        names = self._names[recipient]
        if self._is_exempt(recipient):
            return _EXEMPT
        if recipient.lower() in self._options.traps:
            return _TRAPPED
        rules = (
            [rule for owner in _owners(names) for rule in self._rules.get(owner, ())] if self._rules else []
        )
        known = self._has_contacts and self._verified and self._knows_sender(names)
        if self._offences and (ruling := self._by_fixed_policy(names, rules, known)):
            return replace(ruling, reject=True) if rules and rules[0].kind == "reject" else ruling
        if rules:
            return _by_rule(rules[0], next(owner for owner in _owners(names) if owner in self._rules))
        if self._has_contacts and (choice := self._choice(names)):
            return choice
        if reported or not known:
            return None
        return _REPLY if self._answers(names) else _CORRESPONDENT

    def _is_exempt(self, recipient: str) -> bool:
        """By the address that was written to. Where postmaster@ is Ann's alias, her own mail is filtered."""
        forms = recipient.lower(), without_extension(recipient.lower(), self._options.recipient_delimiter)
        return bool(self._options.exempt) and any(is_among(each, self._options.exempt) for each in forms)

    def _knows_sender(self, names: Sequence[str]) -> bool:
        """A user who logs in with no domain rescues mail under that name."""
        forms = dict.fromkeys(form for name in names for form in (name, name.partition("@")[0]))
        return any(
            self._senders.trusts(form, other) for form in forms for other in spellings(self._mail.sender)
        )

    def _answers(self, names: Sequence[str]) -> bool:
        """Whether it refers to mail of the recipient's own. Anyone can quote an id, so that is no trust."""
        for each in self._mail.references:
            if any(self._senders.knows(sent_key(name, each)) for name in names):
                self._replies_to = each
                return True
        return False

    def _choice(self, names: Sequence[str]) -> Ruling | None:
        for name in names:
            for label in LABELS:
                if self._senders.knows(choice_key(name, self._mail.sender, self._verified, label)):
                    return _CHOICES[label]
        return None

    def _by_fixed_policy(self, names: Sequence[str], rules: Sequence[Matcher], known: bool) -> Ruling | None:
        allowing = [rule for rule in rules if rule.kind == rules[0].kind == "allow"]
        standing = [
            name
            for name in (*CONTENT_OFFENCES, *SENDER_OFFENCES)
            if name in self._offences
            and not (known and name is Signal.LOOKALIKE)
            and not (name in EXCUSABLE and spares_user(names, self._findings, self._senders))
            and not any(_lifts(rule, name) for rule in allowing)
        ]
        if not standing:
            return None
        # A domain that asks for quarantine has not asked that its mail be refused.
        held = Signal.DMARC_REJECT if self._findings.signals.get(Signal.DMARC_QUARANTINE) else None
        reject = any(self._options.sanctions[name] == "reject" for name in standing if name is not held)
        return Ruling("spam", Reason.POLICY, " ".join(self._offences[name] for name in standing), reject)


def names_of(recipients: Sequence[str], aliases: Aliases) -> Names:
    return {
        recipient: [form for name in aliases.names(recipient) for form in spellings(name)]
        for recipient in recipients or ("",)
    }


def _owners(names: Sequence[str]) -> list[str]:
    """Whose rules apply, the foremost first: the user's, their domain's, and the site's."""
    return list(dict.fromkeys([*names, *(f"@{domain_of(name)}" for name in names if "@" in name), ""]))


def _lifts(rule: Matcher, offence: Signal) -> bool:
    """Trust in a sender is no reason to run their programs: a trusted account is the one worth stealing."""
    names_the_sender = offence in SENDER_OFFENCES and rule.names(*IDENTITIES, "network")
    return names_the_sender or Term("signal", offence) in rule.terms


def _by_rule(rule: Matcher, owner: str) -> Ruling:
    whose = "the whole domain" if owner.startswith("@") else "this recipient" if owner else "everyone"
    if rule.kind == "allow":
        return Ruling("ham", Reason.ALLOWED, f"A rule allows {rule.words!r} for {whose}.")
    detail = f"A rule {rule.kind}s {rule.words!r} for {whose}."
    return Ruling("spam", Reason.BLOCKED, detail, reject=rule.kind == "reject")
