"""What docs/how-to/dovecot.md installs, under a real Dovecot of each version and with no hamguard running."""

import stat
import subprocess

import pytest

from hamguard_milter.filter.verdict import new_id
from hamguard_milter.protocols.delivery import DeliveryError
from hamguard_milter.protocols.dovecot import NOBODY, DovecotMailboxes
from hamguard_milter.protocols.mailboxes import INBOX, Filed, NoSuchUser
from tests.peers import wait_until
from tests.system.dovecot import HAMGUARD_GROUP, MAIL_USER, Dovecot, needs_dovecot, on
from tests.system.mail_system import new_message, new_user

pytestmark = needs_dovecot

FLAG = b"X-Spam-Flag: YES\r\n"
BIN = """
namespace inbox {
  mailbox Shredder {
    special_use = \\Trash
  }
}
"""


def answers(dovecot):
    try:
        DovecotMailboxes(dovecot.release).find(NOBODY, "0")
    except DeliveryError as error:
        return isinstance(error, NoSuchUser)


@pytest.fixture(scope="module", params=[on(v, prefix) for v in ("2.3", "2.4") for prefix in ("", "INBOX.")])
def running(request):
    version, prefix = request.param
    with Dovecot(BIN, connected=False, version=version, prefix=prefix) as dovecot:
        dovecot.follow_the_how_to()
        # It ends with a reload, which would cut off a delivery. This answers only once that is over.
        wait_until(lambda: answers(dovecot))
        yield dovecot
        assert "Error" not in dovecot.log


@pytest.fixture
def dovecot(running):
    for path in running.spool.iterdir():
        path.unlink()
    return running


def reports(dovecot):
    """(first line, message) of all that is in the spool, oldest first."""
    paths = sorted(dovecot.spool.iterdir(), key=lambda path: path.stat().st_mtime)
    assert all(path.suffix == ".report" for path in paths)
    return [(line.decode(), rest) for line, rest in (path.read_bytes().split(b"\n", 1) for path in paths)]


def run_as(user, groups, *command, input=b""):
    return subprocess.run(
        command, input=input, capture_output=True, env={}, user=user, group=user, extra_groups=groups, cwd="/"
    )


def hook(dovecot, *arguments, groups=(HAMGUARD_GROUP,)):
    return run_as(MAIL_USER, groups, dovecot.scripts / "hamguard-report", *arguments, input=b"A: b\r\n\r\n")


@pytest.mark.parametrize(
    ("fields", "folder"),
    [
        (FLAG, "Junk"),
        (b"X-Spam-Status: No, score=-1.9 required=5.0 tests=BAYES_00\r\n", "INBOX"),
        (b"X-Spam-Flag: NO, said BAYES\r\n", "INBOX"),
        (b"Comments: X-Spam-Flag: YES\r\n", "INBOX"),
    ],
)
def test_only_the_flag_itself_files_into_junk_and_delivery_is_no_report(dovecot, fields, folder):
    user = new_user()
    dovecot.deliver(user, fields + new_message("ham"))
    assert len(dovecot.messages(user, folder)) == 1
    assert reports(dovecot) == []


def test_each_message_moved_into_junk_is_a_spam_report(dovecot):
    user = new_user()
    for _ in range(3):
        dovecot.deliver(user, new_message("spam"))
    dovecot.move(user, "INBOX", "Junk")
    assert sorted(reports(dovecot)) == sorted((f"spam {user}", m) for m in dovecot.messages(user, "Junk"))
    assert len(reports(dovecot)) == 3


@pytest.mark.parametrize("target", ["INBOX", "Archive", "Lists.Trash talk", "Binders", "Büro"])
def test_moving_junk_to_any_other_folder_is_a_ham_report(dovecot, target):
    user = new_user()
    dovecot.deliver(user, FLAG + new_message("ham"))
    dovecot.move(user, "Junk", target)
    assert reports(dovecot) == [(f"ham {user}", *dovecot.messages(user, target))]


def test_moving_junk_to_trash_is_not_a_ham_report(dovecot):
    user = new_user()
    dovecot.deliver(user, FLAG + new_message("spam"))
    targets = (
        "Trash.2024",
        "deleted items",
        "Shredder",
        "Junk.Old",
        "SPAM",
        "Papierkorb.Alt",
        "Корзина",
        "ゴミ箱",
    )
    with dovecot.login(user) as client:
        client.select_folder(dovecot.named("Junk"))
        for target in map(dovecot.named, (*targets, "Éléments supprimés", "Courrier indésirable")):
            client.create_folder(target)
            client.copy(client.search(), target)
    dovecot.move(user, "Junk", "Trash")
    assert len(dovecot.messages(user, "Trash")) == 1
    assert reports(dovecot) == []


def test_a_release_moves_one_message_and_is_no_report(dovecot):
    user = new_user()
    for verdict_id in b"ab", b"abc":
        dovecot.deliver(user, FLAG + b"X-Hamguard: id=%b; x\r\n" % verdict_id + new_message("ham"))
    wanted, other = dovecot.messages(user, "Junk")
    assert [DovecotMailboxes(dovecot.release).restore(user, "ab", INBOX) for _ in range(2)] == [True, False]
    assert (dovecot.messages(user), dovecot.messages(user, "Junk")) == ([wanted], [other])
    assert reports(dovecot) == []


@pytest.mark.parametrize("folder", ["INBOX", "Réunions à 10h", "-r $(x) `y`"])
def test_a_recall_and_its_undoing_keep_the_folder_and_the_flags_and_are_no_reports(dovecot, folder):
    user, service, (wanted, other) = new_user(), DovecotMailboxes(dovecot.release), (new_id(), new_id())
    for each in wanted, other:
        dovecot.deliver(user, f"X-Hamguard: id={each}; x\r\n".encode() + new_message("ham"))
    before, named = dovecot.messages(user), dovecot.named(folder)
    if folder != "INBOX":
        dovecot.move(user, "INBOX", folder)
    with dovecot.login(user) as client:
        client.select_folder(named)
        client.add_flags(client.search()[:1], [r"\Seen"])
    assert [service.find(user, each).read for each in (wanted, other)] == [True, False]
    assert [service.recall(user, wanted) for _ in range(2)] == [Filed(named, junk=False, read=True), None]
    assert (dovecot.messages(user, "Junk"), dovecot.messages(user, folder)) == (before[:1], before[1:])
    assert service.find(user, wanted) == Filed(dovecot.named("Junk"), junk=True, read=True)
    assert service.restore(user, wanted, named)
    assert service.find(user, wanted) == Filed(named, junk=False, read=True)
    assert reports(dovecot) == []


def test_a_copy_whose_folder_has_gone_is_restored_to_the_inbox(dovecot):
    user, verdict_id = new_user(), new_id()
    dovecot.deliver(user, FLAG + f"X-Hamguard: id={verdict_id}; x\r\n".encode() + new_message("ham"))
    assert DovecotMailboxes(dovecot.release).restore(user, verdict_id, dovecot.named("Gone"))
    assert len(dovecot.messages(user)) == 1


@pytest.mark.parametrize(
    ("filed", "extension", "folder"), [("yes", "", "News"), ("no", "+Bulk", "News"), ("no", "", "INBOX")]
)
def test_bulk_mail_is_filed_for_those_who_chose_that(dovecot, filed, extension, folder):
    user, fields = new_user(), f"X-Hamguard: id=ab; model=1; bulk=News; filed={filed}\r\n".encode()
    dovecot.deliver(user.replace("@", f"{extension}@"), fields + new_message("ham"))
    assert len(dovecot.messages(user, folder)) == 1


def test_filing_flagging_and_uploading_are_no_reports(dovecot):
    user = new_user()
    dovecot.deliver(user, new_message("ham"))
    dovecot.move(user, "INBOX", "Archive")
    with dovecot.login(user) as client:
        client.append(dovecot.named("Junk"), new_message("spam"))
        client.select_folder(dovecot.named("Junk"))
        client.add_flags(client.search(), [r"\Seen"])
    assert reports(dovecot) == []


def test_a_change_of_mind_is_spooled_in_order(dovecot):
    user = new_user()
    dovecot.deliver(user, new_message("ham"))
    for source, target in [("INBOX", "Junk"), ("Junk", "INBOX")] * 2:
        dovecot.move(user, source, target)
    assert [line.split()[0] for line, _ in reports(dovecot)] == ["spam", "ham"] * 2


@pytest.mark.parametrize("name", ["../../bob", "$(echo x); `echo y` *", "-n", r"%s\n", "zoë o'neil"])
def test_a_user_name_stays_text(dovecot, name):
    assert hook(dovecot, "spam", name).returncode == 0
    assert reports(dovecot) == [(f"spam {name}", b"A: b\r\n\r\n")]


def test_a_report_is_readable_by_hamguards_group_alone(dovecot):
    hook(dovecot, "ham", "bob")
    (report,) = dovecot.spool.iterdir()
    assert stat.S_IMODE(report.stat().st_mode) == 0o640
    other = MAIL_USER + 10
    assert run_as(other, [HAMGUARD_GROUP], "/bin/cat", report).returncode == 0
    assert run_as(other, [], "/bin/cat", report).returncode != 0
    assert run_as(other, [HAMGUARD_GROUP], "/bin/ls", dovecot.spool).returncode != 0


def test_a_hook_that_cannot_report_says_so_and_leaves_nothing(dovecot):
    assert b"usage" in hook(dovecot, "junk", "bob").stderr
    assert hook(dovecot, "spam").returncode == 64
    refused = hook(dovecot, "spam", "bob", groups=())
    assert refused.returncode != 0
    assert b"Permission denied" in refused.stderr
    assert reports(dovecot) == []
