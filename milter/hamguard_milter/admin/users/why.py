"""Why a message went to Junk, in a sentence that needs no knowledge of filters."""

from hamguard_learner.features.attribution import Aspect
from hamguard_learner.features.signals import HISTORIES, Signal
from hamguard_milter.admin.users.words import Words
from hamguard_milter.filter.grounds import Grounds
from hamguard_milter.filter.verdict import Reason
from hamguard_store.records import LoggedVerdict


def why_junked(row: LoggedVerdict, grounds: Grounds, words: Words) -> str:
    _ = words.gettext
    match row.reason:
        case Reason.BLOCKED:
            return _("A rule of yours, or of your administrator’s, blocked it.")
        case Reason.CHOICE:
            return _("You had marked mail from this sender as spam.")
        case Reason.REPORTED:
            return _("This message, or one very like it, had been marked as spam.")
        case Reason.POLICY:
            return _by_policy(grounds, words)
    strongest = max(grounds.points, key=grounds.points.__getitem__, default="")
    sentences: dict[str, str] = {
        Aspect.WORDING: _("Its wording is like that of spam."),
        Aspect.SENDER: _("The sender’s name and address are like those of spam."),
        Aspect.LINKS: _("Its links are like those in spam."),
        Aspect.HIDING: _("It hides text from the reader."),
        **dict.fromkeys(HISTORIES, _("Earlier mail from the same source counted against it.")),
    }
    return sentences.get(strongest) or _("Taken as a whole, it looked like spam.")


def _by_policy(grounds: Grounds, words: Words) -> str:
    _ = words.gettext
    sentences = {
        Signal.VIRUS: _("It has a virus in it."),
        Signal.EXECUTABLE: _("It has a program attached."),
        Signal.FORGERY: _("It could not show that it comes from the address that it gives."),
        Signal.DMARC_REJECT: _("It could not show that it comes from the address that it gives."),
        Signal.LOOKALIKE: _("The sender’s address imitates one of ours."),
    }
    found = (sentence for name, sentence in sentences.items() if name in grounds.offences)
    return next(found, None) or _("It broke one of this mail server’s safety rules.")
