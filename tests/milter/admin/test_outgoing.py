import pytest

from hamguard_milter.admin.status.summary import read_status
from tests.mail import make_message
from tests.milter.acts import deliver, later


def send(site, login, labels):
    for n, label in enumerate(labels, 900):
        verdict = deliver(site, make_message(label, n), login=login, recipients=("far@example.net",))
        assert (verdict.action, verdict.reason) == ("deliver", "outgoing")


def alerts(site):
    return [each.message for each in read_status(site).warnings if each.code == "outgoing_spam"]


@pytest.mark.parametrize("score", [True, False])
def test_an_account_that_starts_to_send_spam_is_named_for_a_day(trained, open_site, score):
    site = open_site(outgoing={"score": score})
    send(site, "stolen", ["ham"] * 3 + ["spam"] * 5)
    send(site, "busy", (["spam"] + ["ham"] * 5) * 5)
    assert [each.split()[0] for each in alerts(site)] == ["'stolen'"] * score
    assert alerts(later(site, hours=25)) == []
