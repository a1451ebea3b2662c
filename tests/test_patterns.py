"""Debian 12's Python 3.11.2 can lose its place when a pass of `(?:...)*+` fails halfway (CPython gh-106052).

`(?>...)*+` means the same, and is right on every version.
"""

import importlib
import pkgutil
import re
from re import _parser


def patterns():
    for package in map(importlib.import_module, ("hamguard_learner", "hamguard_store", "hamguard_milter")):
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not found.name.endswith(("__main__", "migrations.env")):
                values = vars(importlib.import_module(found.name)).values()
                yield from (each for each in values if isinstance(each, re.Pattern))


def is_unsafe(node):
    match node:
        case _parser.POSSESSIVE_REPEAT, (_, _, body) if body.getwidth() != (1, 1) and [
            kind for kind, _ in body
        ] != [_parser.ATOMIC_GROUP]:
            return True
    return isinstance(node, _parser.SubPattern | list | tuple) and any(map(is_unsafe, node))


def test_each_group_that_is_repeated_possessively_is_atomic():
    assert is_unsafe(_parser.parse(r"a|(b(?:c++d)*+)"))
    assert [each for each in patterns() if is_unsafe(_parser.parse(each.pattern, each.flags))] == []
