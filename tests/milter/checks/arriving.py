from hamguard_learner.features.extractor import Extractor
from hamguard_learner.mail.contents import Contents
from hamguard_milter.checks.authentication import Authentication
from hamguard_milter.checks.content import Content
from hamguard_milter.checks.findings import Arrival
from hamguard_milter.checks.options import CheckOptions
from hamguard_milter.checks.runner import Checks
from hamguard_milter.checks.scanner import Scanner
from hamguard_milter.checks.together import inline
from hamguard_milter.envelope import Envelope


def arrival(message, envelope=None, **options):
    parsed = Extractor(authserv_id="mx").parse(message)
    contents = Contents.of(parsed)
    return Arrival(message, envelope or Envelope(), parsed.mail, contents, CheckOptions(**options))


def by_milter(client, sender="dana@partner.example"):
    return Envelope("milter", sender, ("bob@example.com",), client, "mail.partner.example")


async def signals(message, envelope=None, aside=inline, **options):
    arrived = arrival(message, envelope, **options)
    checks = Checks([Content(), Scanner(arrived.options), Authentication(arrived.options)])
    return (await checks.message(arrived, aside)).signals


async def fired(*given, **options):
    return {name for name, value in (await signals(*given, **options)).items() if value}
