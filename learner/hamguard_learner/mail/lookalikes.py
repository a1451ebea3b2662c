"""Words that mix scripts so as to look like other words (Unicode TS 39, mixed-script confusables)."""

import re

_CYRILLIC = "АВЕКМНОРСТХУЅІЈԚԜаеорсхуѕіјԁԛԝһӏ", "ABEKMHOPCTXYSIJQWaeopcxysijdqwhl"
_OTHERS = "ΑΒΕΖΗΙΚΜΝΟΡΤΥΧαικνορυχϳօսոհզɑɡ", "ABEZHIKMNOPTYXaikvopuxjounhqag"
_SMALL_CAPITALS = "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘʀꜱᴛᴜᴠᴡʏᴢ", "abcdefghijklmnoprstuvwyz"
_FOREIGN = _CYRILLIC[0] + _OTHERS[0] + _SMALL_CAPITALS[0]
_TO_LATIN = str.maketrans(_FOREIGN, _CYRILLIC[1] + _OTHERS[1] + _SMALL_CAPITALS[1])
_TO_CYRILLIC = str.maketrans(_CYRILLIC[1][:12] + "aeopcxy", _CYRILLIC[0][:12] + "аеорсху")

_LOOKALIKE = re.compile(f"[{_FOREIGN}]")
_SYMBOLS = "αικνρυχ"
"""Science puts these next to capitals, as in TNFα and NF-κB."""
_MIXED = re.compile(
    f"[{_FOREIGN}](?:[a-z]|(?<=[a-z].)|(?<![{_SYMBOLS}])(?:[A-Z]|(?<=[A-Z].)))"
    f"|(?<=[а-я])[aeopcxy](?=[а-я])|[{_SMALL_CAPITALS[0]}]{{3}}"
)
_WORD = re.compile(r"[^\W\d_]+")
_SURELY_LATIN = re.compile(f"(?![{_CYRILLIC[1][:12]}aeopcxy])[a-zA-Z]")
_SURELY_FOREIGN = re.compile(f"(?![{_FOREIGN}])[\u0370-\u058f]")


def mixed_words(text: str) -> int:
    """How many words have a look-alike next to a letter of another script."""
    if not _has_mixed_word(text):
        return 0
    return sum(1 for word in _WORD.findall(text) if _MIXED.search(word))


def unmixed(text: str) -> str:
    """The text as it reads. Honest Russian or Greek, with or without English words in it, is unchanged."""
    if not _has_mixed_word(text):
        return text
    mostly_latin = len(_SURELY_LATIN.findall(text)) >= len(_SURELY_FOREIGN.findall(text))

    def in_one_script(match: re.Match[str]) -> str:
        word = match[0]
        if _SURELY_LATIN.search(word) or (mostly_latin and not _SURELY_FOREIGN.search(word)):
            return word.translate(_TO_LATIN)
        return word.translate(_TO_CYRILLIC) if re.search("[а-яА-Я]", word) else word

    return _WORD.sub(in_one_script, text)


def in_latin(text: str) -> str:
    """With each look-alike as the Latin letter that it resembles."""
    return text.translate(_TO_LATIN)


def _has_mixed_word(text: str) -> bool:
    # The two quick tests spare nearly all mail the slow one.
    return not text.isascii() and bool(_LOOKALIKE.search(text) and _MIXED.search(text))
