"""A real clamd, which knows a few signatures of our own."""

import subprocess
from pathlib import Path

import pytest

from hamguard_milter.admin.doctor.checks import examine_checks
from hamguard_milter.checks.scanner import is_spam_signature
from tests.letters import TEXT, letter, zipped
from tests.milter.acts import judge
from tests.server import free_address
from tests.system.private import LIFETIME_SECONDS, wait_until_listening

CLAMD = Path("/usr/sbin/clamd")
MARK = b"a harmless stand-in for a virus"
JUNK = "the second floor is being sold"
INFECTED = letter(files={"notes.zip": zipped({"notes.doc": MARK * 3})})


@pytest.fixture(scope="module")
def clamd(tmp_path_factory):
    if not CLAMD.exists():
        pytest.skip("clamd is not installed")
    folder, (host, port) = tmp_path_factory.mktemp("clamd"), free_address()
    (folder / "own.ndb").write_text(
        f"Hamguard.Trial:0:*:{MARK.hex()}\nSanesecurity.Junk.1:4:*:{JUNK.encode().hex()}\n"
    )
    lines = f"DatabaseDirectory {folder}", f"TCPAddr {host}", f"TCPSocket {port}", f"LocalSocket {folder}/s"
    (folder / "clamd.conf").write_text("\n".join([*lines, "StreamMaxLength 1M", "Foreground yes", ""]))
    with subprocess.Popen(["timeout", str(LIFETIME_SECONDS), CLAMD, "-c", folder / "clamd.conf"]) as process:
        try:
            wait_until_listening((host, port), process)
            yield {"tcp": f"{host}:{port}", "unix": f"unix:{folder}/s"}
        finally:
            process.terminate()


@pytest.mark.parametrize("way", ["tcp", "unix"])
def test_a_virus_is_junked_and_named(open_site, clamd, way):
    site = open_site(checks={"clamd": clamd[way], "seconds": 30})
    verdict = judge(site, INFECTED)
    assert (verdict.action, verdict.reason) == ("junk", "policy")
    assert "Hamguard.Trial" in verdict.detail
    assert judge(site, letter(files={"notes.doc": b"Sound."})).action == "deliver"
    assert list(examine_checks(site.options))[-1].state == "ok"


def test_a_signature_of_spam_is_only_a_signal_and_hides_no_virus(open_site, clamd):
    site = open_site(checks={"clamd": clamd["tcp"], "seconds": 30}, policy={"virus": "reject"})
    text = f"{TEXT}{JUNK}\n"
    verdict = judge(site, letter(text=text, files={"notes.doc": b"Sound."}), may_reject=True)
    assert (verdict.action, verdict.tests) == ("deliver", ("HG_STARTER", "HG_SPAM_SIGNATURE"))
    verdict = judge(site, letter(text=text, files={"a.zip": zipped({"a.doc": MARK * 3})}), may_reject=True)
    assert (verdict.action, "Hamguard.Trial" in verdict.detail) == ("reject", True)


@pytest.mark.parametrize(
    ("name", "spam"),
    [
        ("Sanesecurity.Jurlbl.Auto.1a2b.UNOFFICIAL", True),
        ("Sanesecurity.Scam4.1234.UNOFFICIAL", True),
        ("SecuriteInfo.com.Spam-661.UNOFFICIAL", True),
        ("Email.Phishing.Bank-42", True),
        ("Sanesecurity.Malware.26201.JsHeur.UNOFFICIAL", False),
        ("Sanesecurity.Foxhole.Zip_fs2087.UNOFFICIAL", False),
        ("Win.Trojan.Spambot-12", False),
        ("Osx.Backdoor.Spearphish-1", False),
        ("Andr.Spyware.Fraud-1", False),
        ("Eicar-Signature", False),
    ],
)
def test_a_signature_of_spam_is_known_by_its_name(name, spam):
    assert is_spam_signature(name) == spam


def test_mail_that_is_too_large_for_clamd_passes_with_a_warning(open_site, clamd, caplog):
    site = open_site(checks={"clamd": clamd["tcp"], "seconds": 30})
    assert judge(site, letter(files={"plan.pdf": bytes(1 << 20)})).action == "deliver"
    assert "without a virus scan" in caplog.text


def test_while_clamd_is_down_mail_passes_and_one_warning_is_logged(open_site, tmp_path, caplog):
    site = open_site(checks={"clamd": f"unix:{tmp_path}/none"})
    assert [judge(site, INFECTED).action for _ in range(2)] == ["deliver"] * 2
    assert caplog.text.count("without a virus scan") == 1
    assert list(examine_checks(site.options))[-1].state == "failed"
