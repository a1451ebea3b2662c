import errno
import mailbox
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hamguard_milter.protocols.maildir import mailbox_name
from hamguard_milter.protocols.smtp_codec import MailPath
from tests.milter.protocols.rig import mail, stamped
from tests.peers import smtp_send


def test_each_recipient_gets_one_copy_with_spam_in_junk(start, tmp_path):
    rig = start(relay={"url": f"maildir:{tmp_path}/my mail#1"})
    for subject in ("spam", "ham"):
        assert smtp_send(rig.smtp, mail(subject), recipients=["Bob@X", "bob@x", "carol@x"]).code == 250
    for name in ("bob@x", "carol@x"):
        inbox = mailbox.Maildir(tmp_path / "my mail#1" / name, create=False)
        for folder, subject in ((inbox, "ham"), (inbox.get_folder("Junk"), "spam")):
            assert [folder.get_bytes(key) for key in folder.iterkeys()] == [stamped(subject)]


def test_no_recipient_name_escapes_the_folder(start, tmp_path):
    rig = start(relay={"url": f"maildir:{tmp_path}/deep/mail"})
    names = ["..", ".", "../up@x", f"{tmp_path}/abs@x", '"a/../../b"@x', "bob@x/.Junk", "é" * 900 + "@x"]
    assert smtp_send(rig.smtp, mail(), recipients=names).code == 250
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert [path.parents[2] for path in files] == [tmp_path / "deep/mail"] * len(names)
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}


@settings(derandomize=True, deadline=None)
@given(st.sets(st.text("a./%2e#é", min_size=1, max_size=4), min_size=2), st.sampled_from(["", "x" * 300]))
def test_different_addresses_never_share_a_maildir(addresses, prefix):
    names = {mailbox_name(MailPath(prefix + address)) for address in addresses}
    assert len({name.lower() for name in names}) == len(addresses)
    assert all(len(name) < 256 and "/" not in name and name[0] != "." for name in names)


@pytest.fixture
def synced(monkeypatch):
    """The inodes that were flushed. The disk is full for whatever is under a path put in `full`."""

    class Synced(list):
        full = None

    synced, fsync = Synced(), os.fsync

    def watched(descriptor):
        inode = os.fstat(descriptor).st_ino
        if synced.full and inode in [path.stat().st_ino for path in synced.full.glob("*")]:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        synced.append(inode)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", watched)
    return synced


def test_the_file_and_its_folders_are_on_disk_before_250(start, synced):
    rig = start()
    assert smtp_send(rig.smtp, mail()).code == 250
    (file,) = rig.home.mail.glob("*/new/*")
    assert {path.stat().st_ino for path in (file, *file.parents[:4])} <= set(synced)


def test_a_full_disk_defers_the_message_and_leaves_no_part_of_it(start, synced):
    rig = start()
    synced.full = rig.home.mail / "b@x/tmp"
    assert smtp_send(rig.smtp, mail(), recipients=["a@x", "b@x"]).code == 451
    assert not list(rig.home.mail.glob("*/*/*"))
    synced.full = None
    assert smtp_send(rig.smtp, mail(), recipients=["a@x", "b@x"]).code == 250
    assert len(list(rig.home.mail.glob("*/new/*"))) == 2
