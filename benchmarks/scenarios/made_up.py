"""Endless seeded mail whose difficulty is known, so that a true false-positive rate can be measured."""

import random
from collections.abc import Callable
from math import exp

Hardness = Callable[[random.Random], float]
"""Draws the log odds that a word of a good message is one of spam's."""
Mail = list[tuple[str, bytes]]

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_WORDS = ["".join(random.Random(n).choices(_SYLLABLES, k=3)) for n in range(1200)]
_TYPICAL = 1.8


def normal(chance: random.Random) -> float:
    return chance.gauss(-_TYPICAL, 0.7)


def heavy_tailed(chance: random.Random) -> float:
    """Student's t with 3 degrees of freedom."""
    return -_TYPICAL + 0.45 * chance.gauss() / (chance.gammavariate(1.5, 2) / 3) ** 0.5


def with_hard_ham(chance: random.Random) -> float:
    """One good message in a hundred is just like spam."""
    return normal(chance) * (-1 if chance.random() < 0.01 else 1)


def made_up(name: str, count: int, hardness: Hardness = normal, spam_share: float = 0.3) -> Mail:
    """The same name gives the same mail. Nothing but the words tells the classes apart."""
    chance, mail = random.Random(name), []
    for number in range(count):
        spam = chance.random() < spam_share
        odds = -normal(chance) if spam else hardness(chance)
        share = 1 / (1 + exp(-max(odds, -30)))
        words = [
            _WORDS[2 * chance.randrange(len(_WORDS) // 2) + (chance.random() < share)] for _ in range(40)
        ]
        header = f"From: {chance.choice(_SYLLABLES)}@example.org\nMessage-ID: <{name}.{number}@example.org>"
        mail.append(("spam" if spam else "ham", f"{header}\nSubject: Note\n\n{' '.join(words)}\n".encode()))
    return mail


def of_label(mail: Mail, label: str) -> list[bytes]:
    return [message for own, message in mail if own == label]
