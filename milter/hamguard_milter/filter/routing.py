"""From the verdict that each recipient should get to the one that they can get by this way in.

The proxy makes a copy for each verdict. The milter has one copy, but can send a recipient's to +Junk or
+Bulk. Any other way has one copy and one folder. Where recipients must share a copy, good mail
wins, except that an exempt recipient takes nobody past the fixed policy in the milter.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from hamguard_learner.labels import JUNK_SCORE
from hamguard_milter.envelope import Envelope
from hamguard_milter.filter.verdict import Action, Reason, Verdict
from hamguard_milter.rules.aliases import Aliases, Diversion

Verdicts = Mapping[str, Verdict]


def in_shadow(verdict: Verdict) -> Verdict:
    return replace(verdict, action=Action.DELIVER, shadow=True, filed=False)


def foremost(verdicts: Iterable[Verdict]) -> Verdict:
    """The one that stands for the message in the log and the figures. The model's mistakes must show."""
    return min(verdicts, key=lambda each: (each.reason is Reason.OUTGOING, each.ruled, each.label == "ham"))


async def route(
    wanted: Verdicts,
    by_model: Verdict,
    envelope: Envelope,
    aliases: Aliases,
    diversions: Mapping[str, Diversion],
) -> tuple[Verdict, Verdicts]:
    """The verdict for the protocol, and what each recipient gets."""
    if len(distinct := set(wanted.values())) == 1:
        return distinct.pop(), wanted
    if any(verdict.action is not Action.REJECT for verdict in distinct):
        # SMTP has one answer for all recipients.
        wanted = {
            each: replace(verdict, action=Action.JUNK) if verdict.action is Action.REJECT else verdict
            for each, verdict in wanted.items()
        }
    if envelope.may_split:
        return _with_others(foremost(wanted.values()), wanted), wanted

    delivered = [verdict for verdict in wanted.values() if verdict.action is Action.DELIVER]
    junked = (
        {each for each, verdict in wanted.items() if verdict.action is Action.JUNK} if delivered else set()
    )
    junked -= {each for each, diversion in diversions.items() if not diversion.members}
    all_filed = all(verdict.filed for verdict in delivered)
    filed = set() if all_filed else {each for each, verdict in wanted.items() if verdict.filed}
    if (junked or filed) and envelope.movable:
        moved = set(await envelope.movable(_mailboxes(junked | filed, aliases, diversions)))
        junked, filed = junked - moved, filed - moved
        offence = next((wanted[each] for each in junked if wanted[each].reason is Reason.POLICY), None)
        if offence and all(each.reason is Reason.EXEMPT and not each.shadow for each in delivered):
            # Otherwise a copy to postmaster@ would take any program past the policy.
            return offence, dict.fromkeys(wanted, offence)
    given = dict(wanted) | {each: replace(wanted[each], filed=False) for each in filed}
    given |= {each: _spared(wanted[each]) for each in junked}
    all_filed = bool(delivered) and all_filed and not junked
    sharing = delivered or list(wanted.values())
    if envelope.from_mail_server:
        return _with_others(replace(_for_anyone(sharing, by_model), filed=all_filed), given), given
    return replace(next((each for each in sharing if each != by_model), by_model), filed=all_filed), given


async def keep_from_forwards(
    envelope: Envelope, aliases: Aliases, diversions: Mapping[str, Diversion]
) -> None:
    """For junk. Its header would file it, but only the +Junk address takes it past a user's .forward."""
    if envelope.movable and envelope.system_users:
        await envelope.movable(_mailboxes(envelope.system_users, aliases, diversions))


def _mailboxes(
    recipients: Iterable[str], aliases: Aliases, diversions: Mapping[str, Diversion]
) -> dict[str, Sequence[str]]:
    found = {
        each: diversions[each].members if each in diversions else aliases.by_extension(each)
        for each in recipients
    }
    return {each: mailboxes for each, mailboxes in found.items() if mailboxes}


def _with_others(verdict: Verdict, given: Verdicts) -> Verdict:
    return replace(verdict, apart={each: own for each, own in given.items() if own != verdict})


def _spared(verdict: Verdict) -> Verdict:
    detail = f"{verdict.detail} It was delivered all the same, as a recipient who shares the copy wants it."
    return replace(verdict, action=Action.DELIVER, reason=Reason.RECIPIENT, score=0.0, detail=detail)


def _for_anyone(sharing: Collection[Verdict], by_model: Verdict) -> Verdict:
    """A header that all recipients will read tells nothing of anyone's rules or contacts."""
    if leaving := [each for each in sharing if each.reason is Reason.OUTGOING]:
        return replace(leaving[0], traced=True)
    if any(verdict.shadow for verdict in sharing):
        return in_shadow(next((each for each in sharing if each.reason is Reason.POLICY), by_model))
    action = next(iter(sharing)).action
    if action is by_model.action:
        return by_model
    score = 0.0 if action is Action.DELIVER else JUNK_SCORE
    detail = "It was decided for each recipient."
    return replace(by_model, action=action, reason=Reason.RECIPIENT, score=score, detail=detail)
