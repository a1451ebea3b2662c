"""The languages of users' pages and mail. The catalogues in `locale/` are model-translated."""

from datetime import datetime
from functools import cache
from gettext import GNUTranslations, NullTranslations
from io import BytesIO
from pathlib import Path

from babel import Locale, negotiate_locale
from babel.dates import format_date, format_skeleton, format_time
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po

CATALOGUES = Path(__file__).with_name("locale")
LANGUAGES = "en", *sorted(each.stem for each in CATALOGUES.glob("*.po"))


class Words:
    def __init__(self, language: str) -> None:
        self.language = language
        self._catalogue = _catalogue(language)

    def gettext(self, text: str, **values: object) -> str:
        return self._catalogue.gettext(text).format(**values)

    def ngettext(self, one: str, several: str, count: int) -> str:
        return self._catalogue.ngettext(one, several, count).format(count=count)

    def day(self, moment: datetime) -> str:
        return format_date(moment.astimezone().date(), "long", self.language)

    def when(self, moment: datetime) -> str:
        local = moment.astimezone().replace(tzinfo=None)
        day = format_skeleton("MMMEd", local, locale=self.language)
        return f"{day}, {format_time(local.time(), 'HH:mm', locale=self.language)}"


def name_of(language: str) -> str:
    return str(Locale(language).display_name).capitalize()


def negotiated(accept_language: str) -> str:
    """The first of a browser's languages that we have. Empty if there is none."""
    asked = [each.partition(";")[0].strip() for each in accept_language.lower().split(",")]
    return negotiate_locale(asked, LANGUAGES, sep="-", aliases={}) or ""


@cache
def _catalogue(language: str) -> NullTranslations:
    if language == "en":
        return NullTranslations()
    with (CATALOGUES / f"{language}.po").open("rb") as source:
        write_mo(compiled := BytesIO(), read_po(source))
    return GNUTranslations(BytesIO(compiled.getvalue()))
