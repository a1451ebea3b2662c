"""The one way from a message to its verdict: parse, check, score by domain, decide by recipient."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

from hamguard_learner.features.attribution import Source
from hamguard_learner.features.extractor import Extractor
from hamguard_learner.features.origin import Origin
from hamguard_learner.features.signals import Signal, fired
from hamguard_learner.features.vector import Features
from hamguard_learner.labels import label_for
from hamguard_learner.mail.contents import Contents
from hamguard_learner.mail.found import Mark
from hamguard_learner.mail.message import Mail
from hamguard_learner.model.history import sources_of
from hamguard_learner.model.judgement import Explanation, Judgement
from hamguard_learner.model.scorer import STARTER
from hamguard_milter.checks.findings import Arrival, Findings
from hamguard_milter.checks.identity import with_resemblance
from hamguard_milter.checks.options import CheckOptions
from hamguard_milter.checks.runner import Checks
from hamguard_milter.checks.together import Aside, inline
from hamguard_milter.checks.transit import is_bulk, is_by_a_program, openings
from hamguard_milter.envelope import Envelope, domain_of
from hamguard_milter.filter.excuses import excused, spares_everyone, spares_user
from hamguard_milter.filter.grounds import Grounds
from hamguard_milter.filter.lanes import Lanes
from hamguard_milter.filter.policy import RULE_SCORE, Names, Policy, names_of
from hamguard_milter.filter.routing import foremost, in_shadow, route
from hamguard_milter.filter.verdict import BY_SCORE, Action, Reason, Verdict, new_id
from hamguard_milter.live.encoder import InstalledEncoder
from hamguard_milter.live.options import Options
from hamguard_milter.live.senders import Senders, written_key
from hamguard_milter.live.snapshot import Snapshot, feature_version
from hamguard_milter.rules.aliases import Aliases

_NO_LOOKUPS = Checks(CheckOptions())
_INLINE = Lanes()


@dataclass(frozen=True, slots=True)
class Classified:
    verdict: Verdict
    """What the protocol is to do with the message."""
    mail: Mail | None = None
    features: Features | None = None
    """None for outgoing mail. If classifying failed, this and `mail` are both None."""
    judgement: Judgement | None = None
    """This, `features` and `grounds` are as they were for the domain of the foremost copy."""
    by_recipient: Mapping[str, Verdict] = field(default_factory=dict)
    """What each recipient gets. Empty if the message was not judged."""
    grounds: Grounds = field(default_factory=Grounds)
    other_grounds: Mapping[str, Grounds] = field(default_factory=dict)
    """For the recipients in whose domain they were others."""
    opening: str = ""
    """Of outgoing mail: its first words, by which it is known if it comes back."""
    by_a_program: bool = False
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
        if envelope.login:
            return replace(
                await self._outgoing(mail, features, contents, envelope),
                opening=openings(mail, contents)[-1],
                by_a_program=is_by_a_program(contents.fields),
                aliases=aliases,
            )
        if len(self.senders.contacts) and self.senders.knows(written_key(mail.digest)):
            detail = "hamguard wrote it itself."  # A digest quotes the subjects of spam.
            return Classified(
                Verdict(new_id(), Action.DELIVER, Reason.OUTGOING, detail=detail), mail, aliases=aliases
            )

        borrows_a_name = self.senders.borrows_a_name(mail, set(map(domain_of, envelope.recipients or ("",))))
        arrival = Arrival(message, envelope, mail, contents, self.options.checks, borrows_a_name)
        views = self._views(arrival, await self.checks.run(arrival, aside), features, aliases)
        if self.snapshot is None:
            verdict = unscored("No model could be loaded; run hamguard doctor.", self.options)
            return Classified(verdict, mail, views[0].features, aliases=aliases)
        return await self._decide(self.snapshot, await self._score(views), aliases, source)

    async def decide_again(self, arrival: Arrival, findings: Findings, features: Features) -> Classified:
        """For a message that was read and checked earlier, with all that has been learned and ruled since."""
        assert self.snapshot
        aliases = self.options.alias_table
        views = self._views(
            arrival, replace(findings, signals=features.signals), replace(features, signals={}), aliases
        )
        return await self._decide(self.snapshot, list(map(self._scored, views)), aliases, None)

    def classify_now(self, message: bytes, envelope: Envelope) -> Classified:
        """For a caller that has no event loop."""
        # Not asyncio.run, which in Python 3.11 takes the repr of its result: most of the cost.
        with closing(asyncio.new_event_loop()) as loop:
            return loop.run_until_complete(self.classify(message, envelope))

    async def _outgoing(
        self, mail: Mail, features: Features, contents: Contents, envelope: Envelope
    ) -> Classified:
        """It always goes out as it came. A score only tells whether an account has started to send spam."""
        verdict = Verdict(
            new_id(), Action.DELIVER, Reason.OUTGOING, detail="Mail from a user is not filtered."
        )
        is_report = any(each.lower() in self.options.report_addresses for each in envelope.recipients)
        if is_report or not (self.options.score_outgoing and self.snapshot):
            return Classified(verdict, mail)
        arrival = Arrival(b"", envelope, mail, contents, self.options.checks)
        (view,) = await self._score([_View("", "", {}, arrival, Findings(), features)])
        judgement = view.scored.judgement if view.scored else None
        score = RULE_SCORE if Mark.GTUBE in contents.marks else judgement.score if judgement else 0.0
        return Classified(replace(verdict, score=score, model=self.snapshot.model_id), mail, None, judgement)

    def _views(
        self, arrival: Arrival, findings: Findings, features: Features, aliases: Aliases
    ) -> list[_View]:
        groups: dict[tuple[str, str], dict[str, Sequence[str]]] = defaultdict(dict)
        for recipient, names in names_of(arrival.envelope.recipients, aliases).items():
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
        self, snapshot: Snapshot, views: Sequence[_View], aliases: Aliases, source: Source | None
    ) -> Classified:
        options, arrival, key = self.options, views[0].arrival, new_id()
        bulk = options.bulk_folder if options.bulk_folder and is_bulk(arrival.contents.fields) else ""
        by_model = [replace(_by_model(key, view, snapshot), bulk=bulk) for view in views]
        policies = [Policy(view.arrival, view.findings, self.senders, options, view.names) for view in views]
        wanted = {}
        for view, policy, scored in zip(views, policies, by_model, strict=True):
            for recipient in view.names:
                verdict = policy.decide(recipient, scored)
                wanted[recipient] = in_shadow(verdict) if options.in_shadow(view.domain) else verdict
        verdict, given = await route(wanted, by_model[0], arrival.envelope, aliases.by_extension)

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
        )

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
