"""The manual against the code: its tables list all that exists and nothing else, and its examples parse."""

import ast
import inspect
import re
import shlex
import tomllib
from pathlib import Path
from typing import get_args

import pytest
from pydantic import BaseModel
from typer.main import get_command

from hamguard_learner import estimators
from hamguard_learner.features.signals import Signal
from hamguard_learner.model.evidence import EVIDENCE
from hamguard_milter.cli.commands import app
from hamguard_milter.config import MB, Settings
from hamguard_milter.filter.counters import Counters, Trouble
from hamguard_milter.filter.verdict import Reason
from hamguard_milter.web.application import create_app

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]}
SOURCES = [path.read_text() for path in ROOT.glob("*/hamguard_*/**/*.py")]


def reference(page):
    return PAGES[ROOT / f"docs/reference/{page}.md"]


def quoted(text):
    return re.findall(r"`([^`]+)`", text)


def rows(page, *headings):
    """Of the tables whose first column has one of the headings: each name in it, with the other cells."""
    tables = [each.splitlines() for each in re.findall(r"(?m)(?:^\|.*\n)+", reference(page))]
    found = [
        (name, [cell.strip() for cell in line.split("|")[2:-1]])
        for table in tables
        if table[0].split("|")[1].strip() in headings
        for line in table[2:]
        for name in quoted(line.split("|")[1])
    ]
    assert len(found) == len(dict(found)), "something is listed twice"
    return dict(found)


def blocks(language):
    return [block for text in PAGES.values() for block in re.findall(rf"(?s)```{language}\n(.*?)```", text)]


def settings(model=Settings, prefix=""):
    for name, field in model.model_fields.items():
        kinds = field.annotation, *get_args(field.annotation)
        if section := next((k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)), None):
            key = {"domains": "DOMAIN.", "accounts": "NAME."}.get(name, "")
            yield from settings(section, f"{prefix}{name}.{key}")
        else:
            yield prefix + name, None if field.is_required() else field.default


def as_shown(name, default):
    if name == "listen.networks":
        return "loopback" if all(each.is_loopback for each in default) else default
    if isinstance(default, bool):
        return str(default).lower()
    if isinstance(default, str):
        return f"`{default}`"
    return f"{default / MB:g} MB" if name.endswith("_bytes") else f"{default:,g}"


def test_every_setting_is_listed_with_its_default():
    listed, defaults = rows("settings", "Setting"), dict(settings())
    assert listed.keys() == defaults.keys()
    for name, (shown, _) in listed.items():
        if defaults[name] is None or defaults[name] in ("", ()):
            assert not re.match(r"[\d`]|true|false", shown), name
        else:
            assert shown == as_shown(name, defaults[name]), name


def test_every_setting_that_a_page_names_exists():
    pattern = rf"(?:{'|'.join(Settings.model_fields)})\.[\w.]+"
    named = {each.split()[0] for text in PAGES.values() for each in re.findall(r"`([^`\n]+)`", text)}
    named = {each for each in named if re.fullmatch(pattern, each) and not each.endswith((".py", ".onnx"))}
    assert named == dict(settings()).keys()


@pytest.mark.parametrize("block", blocks("toml"), ids=lambda block: block.split()[0])
def test_an_example_of_settings_is_valid(block):
    assert Settings(**tomllib.loads(block)) != Settings()


def commands(command, name=""):
    for word, below in getattr(command, "commands", {}).items():
        yield from commands(below, f"{name} {word}".strip())
    if not hasattr(command, "commands"):
        yield name, {o for p in command.params for o in (*p.opts, *p.secondary_opts) if o.startswith("--")}


def test_every_command_is_listed_with_its_options():
    listed = {
        " ".join(filter(str.islower, usage.split())): set(quoted(cells[0]))
        for usage, cells in rows("commands", "Command").items()
    }
    assert listed == dict(commands(get_command(app)))


def test_every_command_in_an_example_is_accepted():
    hamguard = get_command(app)
    lines = [line for block in blocks("sh") for line in block.splitlines()]
    examples = [found[1] for line in lines if (found := re.match(r"(?:/opt/\S+/)?hamguard ([^&]*)", line))]
    assert len(examples) > 50
    for example in examples:
        command, words = hamguard, shlex.split(example, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context(example, words)


def test_every_signal_is_listed_with_its_weight():
    listed = rows("signals", "Signal", "Evidence")
    combined = {name for name, each in EVIDENCE.items() if each.when}
    assert {name: cells[0] for name, cells in listed.items()} == {
        name: f"{EVIDENCE[name].weight:g}" if name in EVIDENCE else "" for name in {*Signal, *combined}
    }


def test_every_reason_is_listed():
    assert rows("rules", "Reason", "Other reason").keys() == set(Reason)


def test_every_warning_is_listed():
    calls = (node for text in SOURCES if "Concern(" in text for node in ast.walk(ast.parse(text)))
    codes = {
        each.value
        for call in calls
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") == "Concern"
        for each in ast.walk(call.args[0])
        if isinstance(each, ast.Constant)
    }
    assert rows("monitoring", "Code").keys() == codes | set(Trouble)


def test_every_route_is_listed():
    paths = create_app(lambda: None, Counters(1))._app.openapi()["paths"]
    served = {f"{verb.upper()} {re.sub('{.*?}', '*', path)}" for path in paths for verb in paths[path]}
    listed = rows("api", "Route, under `/api/v1`")
    assert {re.sub("/[A-Z]+", "/*", each).replace(" ", " /api/v1") for each in listed} == served


def test_the_estimators_have_the_defaults_that_are_shown():
    for usage in rows("estimators", "Class"):
        call = ast.parse(usage if "(" in usage else f"{usage}()", mode="eval").body
        parameters = inspect.signature(getattr(estimators, call.func.id)).parameters
        for each in call.keywords:
            assert parameters[each.arg].default == ast.literal_eval(each.value), usage


def test_the_readme_repeats_the_figures_exactly():
    (table,) = re.findall(r"(?m)^\| Filter .*\n(?:\|.*\n)+", PAGES[ROOT / "README.md"])
    assert table in reference("figures")


def anchors(text):
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?s)```.*?```", "", text))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_leads_somewhere_and_every_page_is_in_the_readme():
    broken, reached = [], {ROOT / "README.md"}
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(PAGES[target])):
                broken.append(f"{page.name}: {path}#{anchor}")
            if page.name == "README.md":
                reached.add(target)
    assert broken == []
    assert PAGES.keys() <= reached


def test_the_pages_that_messages_name_exist():
    named = {ROOT / each for text in SOURCES for each in re.findall(r"docs/[\w/-]+\.md", text)}
    assert named and named <= PAGES.keys()
