"""A wave through real Postfix and Dovecot, recalled by one domain's administrator in a real browser."""

from selenium.webdriver.common.by import By

from hamguard_milter.admin.messages.search import find_verdicts
from hamguard_milter.admin.status.domain import read_domain_status
from hamguard_milter.admin.tokens import create_token
from tests.mail import make_message
from tests.milter.web.visitor import with_subject
from tests.peers import smtp_send, wait_until
from tests.server import free_address
from tests.system.dovecot import needs_dovecot
from tests.system.mail_system import running
from tests.system.postfix import needs_postfix
from tests.system.verifiers import needs_verifiers

pytestmark = [needs_postfix, needs_dovecot, needs_verifiers]

NORTH, SOUTH = ([f"user{n}@{name}.example" for n in range(20)] for name in ("north", "south"))


def phishing(n):
    """It passes for good mail."""
    link = f"https://login.lure.example/{n}\r\n".encode()
    return with_subject(make_message("ham", 900), "Your mailbox is full") + link


def test_a_wave_to_forty_users_is_recalled_and_restored_in_one_domain_alone(trained_home, tmp_path, browser):
    http = "{}:{}".format(*free_address())
    with running("milter", trained_home, tmp_path, listen={"http": http}) as system:
        dovecot, store = system.dovecot, system.site.store
        hosted = (
            "virtual_mailbox_domains = north.example south.example",
            "virtual_mailbox_maps = static:exists",
        )
        system.postfix.run("postconf", "-e", *hosted)
        system.postfix.run("postfix", "reload")
        envelopes = [NORTH[:10] + SOUTH[:10], *([each] for each in NORTH[10:] + SOUTH[10:])]
        for n, recipients in enumerate(envelopes):
            assert smtp_send(system.postfix.smtp, phishing(n), recipients=recipients).code == 250
        system.settle()
        wait_until(lambda: len(find_verdicts(store, "link:lure.example").verdicts) == len(envelopes))
        with dovecot.login(NORTH[3]) as client:
            client.select_folder("INBOX")
            client.add_flags(client.search(), [r"\Seen"])
        dovecot.move(NORTH[3], "INBOX", "Bills")

        def mailboxes(users):
            return [[dovecot.messages(user, each) for each in ("INBOX", "Junk")] for user in users]

        def of_south():
            status = read_domain_status(system.site, "south.example")
            figures = status.messages, status.junked, status.caught, status.false_positives, status.warnings
            files = sorted(dovecot.folder.glob("mail/*@south.example/Maildir/**/*,S=*"))
            return files, find_verdicts(store, "", scope="@south.example"), figures

        north, south = mailboxes(NORTH), of_south()
        assert len(south[0]) == 20

        browser.get(f"http://{http}/messages?q={NORTH[0]}")
        browser.type("[name=token]", create_token(store, "nora", "domain", "north.example") + "\n")
        browser.expect("Your mailbox is full")
        browser.press("Your mailbox is full")
        browser.expect("Mark as spam")
        browser.press("Mark as spam")
        browser.expect("not in Junk: 20.")
        browser.press("Recall them")
        assert "south" not in browser.expect("20 copies would move to Junk. 1 of them has been read.")
        assert browser.find_element(By.XPATH, "//tr[.//*[.='read']]").text.startswith(f"{NORTH[3]} Bills")
        assert mailboxes(NORTH) == north

        browser.press("Move to Junk")
        browser.expect("Moved 20 copies to Junk.")
        assert [list(map(len, each)) for each in mailboxes(NORTH)] == [[0, 1]] * 20
        assert of_south() == south

        browser.press("Undo the recall")
        browser.expect("Moved 20 copies back.")
        assert (mailboxes(NORTH), len(dovecot.messages(NORTH[3], "Bills"))) == (north, 1)
        assert of_south() == south
        assert not any(map(system.labels, NORTH))
        assert (browser.errors(), "Traceback" in system.hamguard.log) == ([], False)
