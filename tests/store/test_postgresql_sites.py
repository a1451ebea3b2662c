"""PostgreSQL as sites really run it."""

from contextlib import nullcontext

import pytest

from hamguard_milter.admin.messages.explain import explain_verdict
from hamguard_milter.admin.messages.search import find_verdicts
from hamguard_milter.admin.status.summary import read_status
from tests.letters import letter
from tests.milter.acts import deliver, report


@pytest.mark.parametrize("kind", ["SQL_ASCII", "PgBouncer"])
def test_mail_is_logged_found_and_labelled(postgresql, open_site, kind):
    with (
        postgresql.database("SQL_ASCII" if kind == "SQL_ASCII" else "UTF8") as direct,
        postgresql.pooled(direct) if kind == "PgBouncer" else nullcontext(direct) as url,
    ):
        nodes = [open_site(store={"url": url}) for _ in range(2)]
        for n in range(12):
            site = nodes[n % 2]
            verdict = deliver(site, letter(Subject=f"Grüße 会議 {n}", text="Gewinnen Sie größere Preise"))
            report(site, verdict.id, "spam")
            assert find_verdicts(site.store, f"会議 {n}").verdicts[0].subject == f"Grüße 会議 {n}"
        assert explain_verdict(site.store, site.pipeline(), verdict.id).summary
        assert read_status(site).labels["spam"] == 12
