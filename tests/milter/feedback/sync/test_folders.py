"""Which folders hold spam, by their names, by their mail or by asking."""

import os
import pty
import re
import subprocess
from pathlib import Path

import pytest

from hamguard_milter.config import Sync
from hamguard_milter.feedback.sync.folder_names import JUNK, TRASH, spelling
from hamguard_milter.feedback.sync.folders import Role, role_by_name, suggested_by
from hamguard_milter.feedback.sync.staleness import stale_sources
from tests.mail import make_message
from tests.mailboxes import COMPRESSORS, JUNKED_BY_ANOTHER, JUNKED_BY_US, Maildir, label_of
from tests.milter.acts import sync
from tests.server import COMMAND

HAM, SPAM = make_message("ham", 900), make_message("spam", 900)


@pytest.fixture
def box(tmp_path):
    return Maildir(tmp_path / "alice")


def never(doubt):
    raise AssertionError(doubt)


@pytest.mark.parametrize(
    ("role", "names"),
    [
        (Role.JUNK, "junk_e-mail|JunkEmail|Courrier indesirable|Inde\u0301sirables|Unerwuenscht|ISTENMEYEN"),
        (
            Role.JUNK,
            "Nevyžádaná pošta|Levélszemét|Søppelpost|ΑΝΕΠΙΘΥΜΗΤΑ|דואר זבל|Thu rac|정크 메일|[Gmail]/Спам",
        ),
        (
            Role.SKIPPED,
            "Deleted-Items|Geloeschte Elemente|Éléments supprimés|Çöp Kutusu|Roskakori|ごみ箱|Удалённые",
        ),
        (Role.JUNK, "Önemsiz|Gereksiz Posta|Небажані|Kéretlen|Indesejados|정크|जंक|البريد غير الهام"),
        (Role.SKIPPED, "Gelöschte E-Mails|Deleted Emails|Elementos borrados|Slettet|削除済み|已删除项目"),
        (Role.KEPT, "Binder|Bulk orders|Sentences|Kosher|2024|-"),
    ],
)
def test_names_are_known_in_many_languages_and_spellings(role, names):
    assert [name for name in names.split("|") if role_by_name(name.split("/"), Sync()) is not role] == []


def test_a_name_may_suggest_spam_without_being_a_junk_folders():
    suspects = ["Old spam", "spam2023", "LearnAsSpam", "Phishing/Banks", "Scams", "Спам-архив"]
    innocent = ["Not spam", "No-Junk", "Scampi", "Notes on sauce", "Receipts"]
    assert [name for name in suspects + innocent if suggested_by(name.split("/"))] == suspects


@pytest.mark.parametrize(
    ("suggested", "names"),
    [
        ("spam", "Mensagens indesejadas|Небажані листи|Önemsiz 2024|जंक ईमेल|정크 보관|Correo NoDeseado"),
        (
            "deleted mail",
            "Old deleted mail|Geloeschte Mails|Slettede meldinger|Itens apagados|已删除的旧邮件",
        ),
        ("spam", "Непожелна пошта|病毒邮件"),
        ("deleted mail", "Корпа|Канта|Coș|Szemét|Šiukšlės|Смітник|Atkritne|Spazzatura|Odpadkový koš"),
        ("deleted mail", "سطل زباله"),
        (None, "News Pamphlets|Kid's Pamphlets|NewsPamphlets|Camino deseado|Newsletters|Müller|संयोजक"),
    ],
)
def test_stems_find_unlisted_names_and_stay_within_words(suggested, names):
    assert [name for name in names.split("|") if suggested_by([name]) != suggested] == []


def test_a_folder_that_may_be_trash_is_not_learned_unasked(site, box):
    box.add(SPAM, "Deleted 2023", "S")
    (synced,) = sync(site, [box.path])
    assert (synced.ham, "suggests deleted mail" in synced.notices[0]) == (0, True)


def test_with_nobody_to_ask_a_doubtful_folder_is_skipped_until_the_settings_say(open_site, box):
    box.add(SPAM, "Old spam", "S")
    box.add(HAM, "SpamAssassin", "S")
    site = open_site(sync={"maildirs": [box.path]})
    (synced,) = sync(site, [box.path])
    assert (synced.ham, synced.spam, synced.problems, len(synced.notices)) == (0, 0, [], 2)
    assert "sync.ham_folders" in next(stale_sources(site.store, site.settings.sync))
    site = open_site(sync={"junk_folders": ["old spam"], "ham_folders": ["SpamAssassin"]})
    assert sync(site, [box.path], ask=never)[0].notices == []
    assert (label_of(site, SPAM), label_of(site, HAM)) == ("spam", "ham")


@pytest.mark.parametrize(("answer", "label"), [("spam", "spam"), ("ham", "ham"), ("skip", None)])
@pytest.mark.parametrize("folder", ["Old spam", "Stuff"])
def test_an_answer_is_followed_and_remembered(site, box, folder, answer, label):
    messages, asked = [make_message("spam", n) for n in range(6)], []
    for message in messages[:5]:
        box.add(JUNKED_BY_ANOTHER + message, folder, "S")
    sync(site, [box.path], ask=lambda doubt: asked.append(doubt.folder) or answer)
    box.add(messages[5], folder, "S")
    (synced,) = sync(site, [box.path], ask=never)
    assert (asked, synced.problems, synced.notices) == ([folder], [], [])
    assert [label_of(site, message) for message in messages] == [label] * 6


def test_the_model_finds_a_folder_of_spam_whatever_it_is_called(trained, site, box):
    for n in range(900, 906):
        box.add(make_message("spam", n), "Stuff", "S")
        box.add(make_message("ham", n), "Work", "S")
    for _ in range(2):
        (synced,) = sync(site, [box.path])
        assert '"Stuff": a filter calls 6 of 6' in synced.notices[0]
    assert (label_of(site, SPAM), label_of(site, HAM)) == (None, "ham")


def test_rescued_mail_raises_no_doubt_about_its_folder(site, box):
    files = [box.add(JUNKED_BY_US + make_message("ham", n), "Junk") for n in range(6)]
    sync(site, [box.path])
    for file in files:
        box.move(file, "Receipts")
    assert sync(site, [box.path], ask=never)[0].ham == 6


def test_the_command_asks_only_at_a_terminal(installation, site, box):
    box.add(SPAM, "Old spam", "S")
    assert "sync.junk_folders" in installation.run("sync", "--maildir", box.path).stderr
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"what?\nSpam\n")
    command = [*COMMAND, "sync", "--maildir", box.path]
    done = subprocess.run(command, env=installation.environment, stdin=terminal, capture_output=True)
    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, done.stderr.count(b"spam or ham"), label_of(site, SPAM)) == (0, 2, "spam")


def test_compressed_mail_is_learned_and_a_bomb_is_not(open_site, box):
    site = open_site(limits={"message_bytes": 100_000})
    for n, compress in enumerate(COMPRESSORS.values()):
        box.add(compress(make_message("spam", n)), "Junk")
    box.add(COMPRESSORS["gz"](JUNKED_BY_US + SPAM), "Junk")
    box.add(COMPRESSORS["gz"](SPAM + bytes(1 << 20)), "Junk")
    (synced,) = sync(site, [box.path])
    assert (synced.spam, synced.unreadable, synced.problems) == (len(COMPRESSORS), 1, [])
    assert (label_of(site, make_message("spam", 0)), label_of(site, SPAM)) == ("spam", None)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"CRYPTED\x03\x07\x02", "only over IMAP"), (b"\0\1", "not mail")]
)
def test_a_sync_that_can_read_nothing_says_why(site, box, content, cause):
    box.add(content, "Junk")
    assert cause in sync(site, [box.path])[0].problems[0]


def test_dovecots_hook_and_sync_know_the_same_names_for_junk_and_trash():
    script = (Path(__file__).parents[4] / "deploy/dovecot/report-ham.sieve").read_text()
    lists = re.findall(r'"\$\{top\}" \[(.*?)\]', script, re.DOTALL)
    in_sieve = {spelling(name) for names in lists for name in re.findall(r'"(.*?)"', names)}

    def without_typed_umlauts(names):
        return {re.sub("(?<=[aou])e", "", name) for name in names}

    assert without_typed_umlauts(in_sieve - {"inbox", "quarantine"}) == without_typed_umlauts(JUNK | TRASH)
