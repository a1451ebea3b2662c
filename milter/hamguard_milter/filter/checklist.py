"""Every check, in the order in which they run. A new one is a file, and a line here."""

from hamguard_milter.checks.authentication import Authentication
from hamguard_milter.checks.content import Content
from hamguard_milter.checks.runner import Checks
from hamguard_milter.checks.scanner import Scanner
from hamguard_milter.filter.site_checks.bounces import StrayBounces
from hamguard_milter.filter.site_checks.facilities import Facilities
from hamguard_milter.filter.site_checks.pausing import Pausing
from hamguard_milter.filter.site_checks.refusals import EarlyRefusals
from hamguard_milter.filter.site_checks.results import Results
from hamguard_milter.filter.site_checks.signing import Signing


def all_checks(site: Facilities) -> Checks:
    return Checks(
        [
            Pausing(site),
            EarlyRefusals(site),
            Content(),
            Scanner(site.options.checks),
            Authentication(site.options.checks),
            StrayBounces(site),
            Signing(site),
            Results(site),
        ]
    )
