"""Undoing a setup. Postfix lets go first, so that no mail waits for a server that has gone."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.setup.dovecot import Dovecot
from hamguard_milter.admin.setup.host import as_typed, removing, run
from hamguard_milter.admin.setup.postfix import Postfix
from hamguard_milter.admin.setup.service import NAME, Service
from hamguard_milter.config import Address, Settings, load_settings
from hamguard_milter.figures.rates import some
from hamguard_milter.signing.keys import key_files
from hamguard_milter.site import Site
from hamguard_store import StoreError
from hamguard_store.queries.log import withheld
from hamguard_store.queries.people import accounts


def remove(
    postfix: Postfix,
    dovecot: Dovecot,
    milter: str,
    say: Callable[[str], None],
    apply: Callable[[Sequence[str]], bool],
) -> None:
    """`apply` is shown the commands, and decides. `milter` is its address, if the settings do not say."""
    if os.geteuid() != 0:
        raise HamguardError("Only root can change the mail server.")
    service = Service.find()
    home, settings = service.home, load_settings(service.home)
    address, noted = Address.parse(settings.listen.milter or milter), home.delimiter_was_set
    commands = [
        *(
            postfix.removal(address, set_the_delimiter=noted.exists())
            if (postfix.folder / "main.cf").exists()
            else ()
        ),
        *(dovecot.removal() if dovecot.file.exists() else ()),
        *service.removal(),
        *removing(noted, home.postfix),
    ]
    for warning in _warnings(service, settings) if commands else ["There is nothing to undo."]:
        say(warning)
    if commands and not apply(list(map(as_typed, commands))):
        say("Nothing was changed.")
        return
    for command in commands:
        run(*command)
    if commands:
        service.wait_until_stopped()
        say("hamguard is out of Postfix and Dovecot, and its server is stopped.")
    for line in _what_is_left(service, settings):
        say(line)


def _warnings(service: Service, settings: Settings) -> Iterator[str]:
    if key_files(service.home.keys):
        yield "Users' mail will no longer be signed. If DMARC relies on that, give another signer the keys."
    if service.home.delimiter_was_set.exists():
        yield "Addresses such as ann+shop@ will no longer work, as before the setup."
    if settings.store.url or service.home.database.exists():
        with (
            suppress(StoreError),
            closing(Site.open(service.home, settings).store) as store,
            store.reading() as db,
        ):
            if count := withheld.waiting(db):
                yield f"{count:,} junked messages that were not forwarded are only in hamguard's store."
            if paused := [each.name for each in accounts.flagged(db, store.now()) if each.paused]:
                yield f"Paused accounts can send again, and their mail in the queue leaves: {some(paused)}."


def _what_is_left(service: Service, settings: Settings) -> Iterator[str]:
    folders = [each for each in (service.home.path, settings.feedback.spool) if each and each.exists()]
    if folders:
        yield "Its settings, keys and stored mail are left, and so is the program. To delete the data:"
        yield f"  {as_typed(('rm', '-r', *folders))}"
        yield from [f"  userdel {NAME}"] * service.system_wide
        yield "Any backups that you made hold mail too."
    if settings.store.url:
        yield "The database that store.url names has stored mail too. Drop it when no other node needs it."
