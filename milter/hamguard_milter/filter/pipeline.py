"""The one way from a message to its verdict: parse, check, score by domain, decide by recipient."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from hamguard_learner.features.attribution import Source
from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.origin import Origin
from hamguard_learner.features.signals import CONTENT_OFFENCES, Signal, fired
from hamguard_learner.features.vector import Features
from hamguard_learner.labels import label_for
from hamguard_learner.mail.contents import Contents
from hamguard_learner.mail.message import Mail
from hamguard_learner.model.history import sources_of
from hamguard_learner.model.judgement import Explanation, Judgement
from hamguard_learner.model.scorer import STARTER
from hamguard_milter.checks.authentication import Authentication
from hamguard_milter.checks.content import Content
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.checks.identity import with_resemblance
from hamguard_milter.checks.options import CheckOptions
from hamguard_milter.checks.runner import Checks
from hamguard_milter.checks.together import Aside, inline
from hamguard_milter.checks.transit import is_bulk, is_by_a_program, openings
from hamguard_milter.envelope import Envelope, domain_of
from hamguard_milter.filter.accounts import credited, has_own_from, is_hosted
from hamguard_milter.filter.excuses import excused, spares_everyone, spares_user
from hamguard_milter.filter.grounds import Grounds
from hamguard_milter.filter.lanes import Lanes
from hamguard_milter.filter.policy import RULE_SCORE, Names, Policy, names_of
from hamguard_milter.filter.routing import foremost, in_shadow, keep_from_forwards, route
from hamguard_milter.filter.verdict import BY_SCORE, Action, Reason, Verdict, new_id
from hamguard_milter.live.encoder import InstalledEncoder
from hamguard_milter.live.options import Options
from hamguard_milter.live.senders import Senders, released_key, written_key
from hamguard_milter.live.snapshot import Snapshot, feature_version
from hamguard_milter.rules.aliases import Aliases, Diversion

_NO_LOOKUPS = Checks([Content(), Authentication(CheckOptions())])
_INLINE = Lanes()


@dataclass(frozen=True, slots=True)
class Classified:
    verdict: Verdict
    """What the protocol is to do with the message."""
    mail: Mail | None = None
    features: Features | None = None
    """None if nobody got a verdict, as with mail that leaves. If classifying failed, `mail` is None too."""
    judgement: Judgement | None = None
    """This, `features` and `grounds` are as they were for the domain of the foremost copy."""
    by_recipient: Mapping[str, Verdict] = field(default_factory=dict)
    """What each recipient gets. Empty if the message was not judged."""
    grounds: Grounds = field(default_factory=Grounds)
    other_grounds: Mapping[str, Grounds] = field(default_factory=dict)
    """For the recipients in whose domain they were others."""
    findings: Findings = field(default_factory=Findings)
    diversions: Mapping[str, Diversion] = field(default_factory=dict)
    """For each recipient whose junk must not be forwarded."""
    account_score: float = 0.0
    opening: str = ""
    """Of outgoing mail: its first words, by which it is known if it comes back."""
    by_a_program: bool = False
    credited: str = ""
    """The user whose contacts it adds to."""
    link_hosts: Sequence[str] = ()
    file_names: Sequence[str] = ()
    client_address: str = ""
    """Behind the site's own relays."""
    aliases: Aliases = field(default_factory=Aliases)

    @property
    def authenticated(self) -> bool:
        return self.features is not None and bool(self.features.signals.get(Signal.AUTHENTICATED))

    @property
    def logged(self) -> Verdict:
        return foremost(self.by_recipient.values()) if self.by_recipient else self.verdict


@dataclass(frozen=True, slots=True)
class _View:
    """A message as it stands for one domain's recipients. No other domain's names or reports bear on it."""

    domain: str
    home: str
    """That of their mailboxes, which an alias may make another."""
    names: Names
    arrival: Arrival
    findings: Findings
    features: Features
    scored: Explanation | None = None


@dataclass(frozen=True, slots=True)
class Pipeline:
    snapshot: Snapshot | None
    senders: Senders
    options: Options
    encoder: InstalledEncoder | None = None
    checks: Checks = _NO_LOOKUPS
    gives_grounds: bool = True
    """Off where no verdict is logged or explained."""
    lanes: Lanes = _INLINE

    @property
    def extractor(self) -> Extractor:
        return self.options.extractor(feature_version(self.snapshot))

    async def classify(self, message: bytes, envelope: Envelope, aside: Aside = inline) -> Classified:
        extractor = self.extractor
        parsed = await self.lanes.parse(message, extractor)
        features, source = extractor.with_source(parsed, Origin(envelope.client_address, envelope.helo))
        mail, contents, aliases = parsed.mail, Contents.of(parsed), self.options.alias_table
        if detail := self._why_ours(mail, envelope):
            return Classified(
                Verdict(new_id(), Action.DELIVER, Reason.OUTGOING, detail=detail), mail, aliases=aliases
            )

        options, inside = self.options, envelope.from_inside
        judged = tuple(each for each in envelope.recipients if self._is_judged(each, envelope))
        borrows_a_name = self.senders.borrows_a_name(mail, set(map(domain_of, judged or ("",))))
        own_from = has_own_from(mail, envelope, options)
        arrival = Arrival(message, envelope, mail, contents, options.checks, borrows_a_name, own_from)
        findings = await self.checks.message(arrival, aside)
        views = self._views(arrival, findings, features, aliases, judged) if judged or not inside else []
        if self.snapshot is None and views:
            verdict = unscored("No model could be loaded; run hamguard doctor.", options)
            return Classified(verdict, mail, views[0].features, aliases=aliases, findings=findings)
        if not inside:
            decided = await self._decide(await self._score(views), aliases, source)
            return replace(decided, findings=findings)

        # A stolen account is verified and has a good history, so it is judged by what it writes alone.
        account = _View("", domain_of(envelope.login), {}, arrival, Findings(), features)
        scores_account = options.score_outgoing and self.snapshot is not None
        *views, account = (
            await self._score([*views, account]) if scores_account else [*await self._score(views), account]
        )
        leaving = self._outgoing(account, findings)
        decided = await self._decide(views, aliases, source, leaving) if views else Classified(leaving, mail)
        allowed = {each.reason for each in decided.by_recipient.values()} == {Reason.ALLOWED}
        return replace(
            decided,
            findings=findings,
            account_score=0.0 if allowed else leaving.score,
            opening=openings(mail, contents)[-1],
            by_a_program=envelope.local or is_by_a_program(contents.fields),
            credited=credited(envelope, options),
            aliases=aliases,
        )

    async def decide_again(self, arrival: Arrival, findings: Findings, features: Features) -> Classified:
        """For a message that was read and checked earlier, with all that has been learned and ruled since."""
        assert self.snapshot
        aliases = self.options.alias_table
        views = self._views(
            arrival,
            replace(findings, signals=features.signals),
            replace(features, signals={}),
            aliases,
            arrival.envelope.recipients,
        )
        return await self._decide(list(map(self._scored, views)), aliases, None)

    def classify_now(self, message: bytes, envelope: Envelope) -> Classified:
        """For a caller that has no event loop."""
        # Not asyncio.run, which in Python 3.11 takes the repr of its result: most of the cost.
        with closing(asyncio.new_event_loop()) as loop:
            return loop.run_until_complete(self.classify(message, envelope))

    def _why_ours(self, mail: Mail, envelope: Envelope) -> str:
        if envelope.login or not len(self.senders.contacts):
            return ""
        if self.senders.knows(written_key(mail.digest)):
            return "hamguard wrote it itself."  # A digest quotes the subjects of spam.
        released = (
            self.senders.knows(released_key(mail.digest, each)) for each in envelope.recipients or ("",)
        )
        return "hamguard had withheld it, and it was released." * all(released)

    def _is_judged(self, recipient: str, envelope: Envelope) -> bool:
        options = self.options
        if not envelope.from_inside:
            return True
        is_report = recipient.lower() in options.report_addresses
        return options.filter_local and not is_report and is_hosted(recipient, envelope, options)

    def _outgoing(self, account: _View, findings: Findings) -> Verdict:
        """For those who get no verdict. Its score only tells whether the account has started to send spam."""
        offends = any(
            name in findings.offences and name in self.options.sanctions for name in CONTENT_OFFENCES
        )
        score = RULE_SCORE if offends else account.scored.judgement.score if account.scored else 0.0
        return Verdict(
            new_id(),
            Action.DELIVER,
            Reason.OUTGOING,
            score if self.options.score_outgoing else 0.0,
            self.snapshot.model_id if self.snapshot and account.scored else None,
            detail="A user's mail to other sites is not filtered.",
        )

    def _views(
        self,
        arrival: Arrival,
        findings: Findings,
        features: Features,
        aliases: Aliases,
        recipients: Sequence[str],
    ) -> list[_View]:
        groups: dict[tuple[str, str], dict[str, Sequence[str]]] = defaultdict(dict)
        for recipient, names in names_of(recipients, aliases).items():
            groups[domain_of(recipient), domain_of(names[-1])][recipient] = names
        views = []
        for domains, group in groups.items():
            related = [other for each in domains for other in self.options.related_domains.get(each, ())]
            borrows = self.senders.borrows_a_name(arrival.mail, {*domains, *related})
            own = arrival if borrows == arrival.borrows_a_name else replace(arrival, borrows_a_name=borrows)
            found = self._unless_excused(
                own, with_resemblance(own, findings, self.options.guarded(*domains)), group
            )
            known = self._with_signals(own, features, found)
            views.append(_View(*domains, group, own, replace(found, signals=known.signals), known))
        return views

    def _unless_excused(self, arrival: Arrival, findings: Findings, users: Names) -> Findings:
        """An excuse that only some of the users have is left to the policy."""
        if not (findings.disowned or findings.signals.get(Signal.DMARC_QUARANTINE)):
            return findings
        scorer = self.snapshot.scorer if self.snapshot else None
        if spares_everyone(arrival, findings, self.senders, scorer) or all(
            spares_user(names, findings, self.senders) for names in users.values()
        ):
            return excused(findings)
        return findings

    def _with_signals(self, arrival: Arrival, features: Features, findings: Findings) -> Features:
        """What the checks found, and what the site knows of the sender."""
        mail, signals = arrival.mail, {**features.signals, **findings.signals}
        verified = bool(signals.get(Signal.AUTHENTICATED))
        features = replace(features, sender=features.sender._replace(verified=verified))
        if len(self.senders.contacts):
            signals[Signal.COLLEAGUE_NAME] = float(arrival.borrows_a_name)
        if self.snapshot and self.snapshot.scorer:
            sources = sources_of(mail.sender, verified, arrival.envelope.client_address)
            signals |= self.snapshot.scorer.history(sources, features, mail.digest)
        return replace(features, signals=signals)

    async def _score(self, views: Sequence[_View]) -> list[_View]:
        """Only doubtful mail waits for the encoder. Its meaning is logged, as a label may come later."""
        views = list(map(self._scored, views))
        doubtful = any(view.scored and view.scored.judgement.doubtful for view in views)
        if (
            doubtful
            and self.encoder
            and (meaning := await self.encoder.read_aside(views[0].features.opening))
        ):
            return [
                self._scored(replace(view, features=replace(view.features, meaning=meaning)))
                for view in views
            ]
        return views

    def _scored(self, view: _View) -> _View:
        assert self.snapshot
        budget = self.options.domain_budgets.get(view.domain, 0)
        if (scorer := self.snapshot.scorer_at(budget)) is None:
            return view
        return replace(view, scored=scorer.explain(view.features, view.arrival.mail.digest, view.home))

    async def _decide(
        self, views: Sequence[_View], aliases: Aliases, source: Source | None, leaving: Verdict | None = None
    ) -> Classified:
        """`leaving` is for the recipients who are in no view."""
        assert self.snapshot
        options, arrival, key = self.options, views[0].arrival, leaving.id if leaving else new_id()
        bulk = options.bulk_folder if options.bulk_folder and is_bulk(arrival.contents.fields) else ""
        by_model = [replace(_by_model(key, view, self.snapshot), bulk=bulk) for view in views]
        policies = [Policy(view.arrival, view.findings, self.senders, options, view.names) for view in views]
        wanted = dict.fromkeys(arrival.envelope.recipients, leaving) if leaving else {}
        for view, policy, scored in zip(views, policies, by_model, strict=True):
            for recipient in view.names:
                verdict = policy.decide(recipient, scored)
                wanted[recipient] = in_shadow(verdict) if options.in_shadow(view.domain) else verdict
        diversions = self._diversions(wanted, arrival.envelope, aliases)
        verdict, given = await route(wanted, by_model[0], arrival.envelope, aliases, diversions)
        if verdict.action is Action.JUNK and not options.forward_spam:
            await keep_from_forwards(arrival.envelope, aliases, diversions)

        grounds = [self._grounds(*each, given, source) for each in zip(views, policies, strict=True)]
        logged = foremost(given.values())
        first = next(at for at, view in enumerate(views) if any(given[each] is logged for each in view.names))
        others = {
            each: own
            for view, own in zip(views, grounds, strict=True)
            if own != grounds[first]
            for each in view.names
        }
        explanation = views[first].scored
        return Classified(
            verdict,
            arrival.mail,
            views[first].features,
            explanation.judgement if explanation else None,
            given,
            grounds[first],
            others,
            link_hosts=arrival.contents.link_hosts,
            file_names=arrival.contents.file_names,
            client_address=str(arrival.client.address or "") if self.gives_grounds else "",
            aliases=aliases,
            diversions={each: way for each, way in diversions.items() if given[each].action is Action.JUNK},
        )

    def _diversions(
        self, wanted: Mapping[str, Verdict], envelope: Envelope, aliases: Aliases
    ) -> dict[str, Diversion]:
        if self.options.forward_spam or not envelope.divertible:
            return {}
        junked = (each for each, verdict in wanted.items() if verdict.action is not Action.DELIVER)
        return {each: way for each in junked if (way := aliases.diversion(each))}

    def _grounds(
        self, view: _View, policy: Policy, given: Mapping[str, Verdict], source: Source | None
    ) -> Grounds:
        if not (view.scored and source and self.gives_grounds):
            return policy.grounds
        junked = any(given[each].label == "spam" and given[each].reason in BY_SCORE for each in view.names)
        return policy.grounds.scored(
            view.scored, source if junked else None, quote_text=self.options.quote_text
        )


def unscored(detail: str, options: Options) -> Verdict:
    shadow = options.in_shadow()
    action = Action.DEFER if options.defer_on_error and not shadow else Action.DELIVER
    return Verdict(new_id(), action, Reason.UNSCORED, tests=("HG_UNSCORED",), detail=detail, shadow=shadow)


def _by_model(key: str, view: _View, snapshot: Snapshot) -> Verdict:
    symbols = tuple(f"HG_{name.upper()}" for name in fired(view.features.signals))
    if view.scored is None:
        return Verdict(
            key, Action.DELIVER, Reason.UNTRAINED, tests=("HG_UNTRAINED", *symbols), detail=snapshot.lacking
        )
    judgement, action, may_reject = view.scored.judgement, Action.DELIVER, view.arrival.envelope.may_reject
    if judgement.spam:
        action = Action.REJECT if judgement.reject and may_reject else Action.JUNK
    side = "at or above" if judgement.spam else "below"
    if judgement.reported:
        reason, tests = Reason.REPORTED, ["HG_REPORTED"]
        detail = f"This message or a near copy was reported as {label_for(judgement.spam)}."
    elif judgement.stage == STARTER:
        reason, tests = Reason.STARTER, ["HG_STARTER"]
        detail = f"The starter judged it {label_for(judgement.spam)}. {snapshot.lacking}"
    else:
        reason, tests = Reason.MODEL, ["HG_" + judgement.stage.upper().replace(" ", "_")]
        detail = f"The model ({judgement.stage}) scored it {side} the junk threshold."
    return Verdict(key, action, reason, judgement.score, snapshot.model_id, (*tests, *symbols), detail)
