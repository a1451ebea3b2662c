"""A check of each part, which goes on after a failure."""

import asyncio
import os
import shutil
import stat
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

from hamguard_learner.errors import HamguardError
from hamguard_milter.admin.doctor.checks import examine_checks
from hamguard_milter.admin.doctor.finding import Finding
from hamguard_milter.admin.doctor.postfix import examine_postfix
from hamguard_milter.admin.doctor.probes import is_answering
from hamguard_milter.admin.doctor.readers import examine_readers
from hamguard_milter.admin.doctor.signing import examine_signing
from hamguard_milter.admin.doctor.users import examine_mailer, examine_release
from hamguard_milter.admin.sender_rules import dead_rules
from hamguard_milter.admin.setup.service import SYSTEM_SPOOL
from hamguard_milter.admin.status.summary import read_status, spool_concerns
from hamguard_milter.admin.status.troubles import trouble_concerns
from hamguard_milter.config import MB, Address, ImapAccount, Settings, load_settings, with_overrides
from hamguard_milter.config.running import all_running
from hamguard_milter.feedback.spool import Spool
from hamguard_milter.feedback.sync.login import log_in
from hamguard_milter.feedback.sync.maildir import find_maildirs
from hamguard_milter.feedback.sync.staleness import location
from hamguard_milter.figures.rates import some
from hamguard_milter.filter.counters import Trouble
from hamguard_milter.filter.verdict_log import rehearse
from hamguard_milter.home import Home
from hamguard_milter.live.publisher import load_model
from hamguard_milter.protocols.listening import check_next_hop, check_tls, listeners
from hamguard_milter.retrain.versions import is_from_later_release
from hamguard_milter.site import Site, options_of
from hamguard_store import StoreError, database
from hamguard_store.database import Store
from hamguard_store.queries.learning import model_versions
from hamguard_store.queries.site import state

FULL_BYTES = 100 * MB
LOW_BYTES = 1024 * MB
NEXT_HOP_SECONDS = 10

_CHECK_OF_CONCERN = {
    "stale_sync": "sync",
    "settings_changed": "settings",
    "outgoing_spam": "outgoing",
    "not_expiring": "store",
    Trouble.NOT_STORING: "store",
    Trouble.BACKLOG_FULL: "store",
    Trouble.VERDICT_REFUSED: "store",
    Trouble.STALLED_CLIENTS: "listener",
    Trouble.NO_ROOM: "listener",
}
_FAULTS = HamguardError, StoreError, OSError


def examine(postfix_folder: Path | None = None) -> Iterator[Finding]:
    try:
        home = Home.from_environment()
    except OSError as error:
        fix = "Set HAMGUARD_HOME to a folder that this user can write to."
        yield Finding("folder", "failed", f"Cannot make {error.filename}: {error.strerror}.", fix)
        return
    yield from _attempt("folder", _folder(home), f"Run as the user who owns {home.path}, on a writable disk.")
    yield from _attempt("disk", _disk(home), f"Check the disk that holds {home.path}.")
    try:
        settings = load_settings(home)
    except _FAULTS as error:
        yield Finding("settings", "failed", str(error), "Correct that. The other checks need the settings.")
        return
    written = home.settings.exists()
    yield Finding("settings", "ok", f"{home.settings} is valid." if written else "The defaults apply.")
    yield from _site(home, settings)
    yield from _attempt("checks", examine_checks(options_of(settings)), "Check the settings under [checks].")
    yield from _attempt("dkim", examine_signing(home, options_of(settings)), f"Check {home.keys}.")
    yield from examine_readers()
    yield from _attempt("tls", _tls(settings), "Check listen.tls_certificate, tls_key and relay.tls_ca.")
    # A server's options, or an edit that it has not taken up, make the file a wrong guide to where mail goes.
    served = [each.settings for each in all_running(home)] or [settings]
    for each in served:
        yield from _attempt("next hop", _next_hop(home, each), "Start the next hop, or correct relay.url.")
        for name, address in listeners(each).items():
            yield _listener(name, address)
    yield from _postfix(home, served[-1], postfix_folder)
    for source in settings.sync.sources:
        fix = f"Correct the entry for {location(source)} under [sync], or what it names."
        yield from _attempt("sync", _source(source, settings), fix)


def _attempt(check: str, findings: Iterator[Finding], fix: str) -> Generator[Finding, None, bool]:
    """Make a finding of a fault. Returns whether there was none."""
    try:
        yield from findings
    except Exception as error:
        yield Finding(check, "failed", str(error) if isinstance(error, _FAULTS) else repr(error), fix)
        return False
    return True


def _folder(home: Home) -> Iterator[Finding]:
    with tempfile.TemporaryFile(dir=home.path, buffering=0) as probe:
        probe.write(b"\n")
    folder = home.path.stat()
    written = [*home.path.glob(f"{home.database.name}*"), home.live.parent, home.live]
    strays = [path for path in written if path.exists() and path.stat().st_uid != folder.st_uid]
    if strays and folder.st_uid != 0:
        fix = f"chown -R {folder.st_uid} {home.path}, and run hamguard's commands as that user."
        yield Finding("folder", "failed", f"{strays[0]} does not belong to the folder's owner.", fix)
    elif folder.st_mode & (stat.S_IROTH | stat.S_IWOTH):
        message = f"{home.path} holds mail, and every user can read it."
        yield Finding("folder", "warning", message, f"chmod o-rw {home.path}")
    else:
        yield Finding("folder", "ok", f"{home.path} is writable and private.")


def _disk(home: Home) -> Iterator[Finding]:
    free = shutil.disk_usage(home.path).free
    message = f"{free // MB:,} MB are free."
    if free >= LOW_BYTES:
        yield Finding("disk", "ok", message)
    else:
        fix = "Free some space, or lower store.verdict_days and store.message_days."
        yield Finding("disk", "failed" if free < FULL_BYTES else "warning", message, fix)


def _site(home: Home, settings: Settings) -> Iterator[Finding]:
    if settings.store.url:
        fix = (
            "Start the database, give it space and hamguard the right to write, or correct store.url. "
            "Servers go on scoring meanwhile."
        )
    else:
        fix = (
            f"If {home.database} is damaged, stop the server, move {home.database.name}* aside, and run "
            "hamguard restore FILE. If it is locked, end the program that holds it."
        )
    try:
        site = Site.open(home, settings)
    except _FAULTS as error:
        yield Finding("store", "failed", str(error), "Correct store.url.")
        return
    with closing(site.store):
        if (yield from _attempt("store", _store(home, site.store), fix)):
            yield from _attempt("model", _model(site), "Run hamguard retrain, or hamguard models rollback.")
            yield from _attempt("rules", _rules(site), "Check the store.")
        else:
            yield Finding("model", "skipped", "It is in the store.")
    yield from _spool(site.spool)
    yield from examine_release(settings)
    yield from _attempt("mailer", examine_mailer(site), "Check the settings under [mailer].")


def _store(home: Home, store: Store) -> Iterator[Finding]:
    with store.writing() as db:
        state.lock(db)
    rehearse(store)
    with store.reading() as db:
        if damage := database.damage(db):
            raise StoreError(f"{store} is damaged: {damage}")
        if missing := database.missing_rights(db):
            raise StoreError(f"{store} denies hamguard {some(missing)}.")
    # The server may fail where this command does not. Its warning then comes with the status.
    if all(concern.code != Trouble.NOT_STORING for concern in trouble_concerns(home)):
        yield Finding("store", "ok", f"{store} can be written, at schema {database.SCHEMA_VERSION}.")


def _model(site: Site) -> Iterator[Finding]:
    with site.store.reading() as db:
        # From the store, since this machine may still be serving a sound copy of a damaged model.
        version = model_versions.by_id(db, state.read(db).live_model)
        if version and not is_from_later_release(version):  # The status below warns of that.
            load_model(db, version)
    status = read_status(site)
    if status.model is not None:
        yield Finding("model", "ok", f"Model {status.model} ({status.winner}) loads and is live.")
    for concern in status.warnings:
        if not concern.code.startswith("spool"):
            yield Finding(_CHECK_OF_CONCERN.get(concern.code, "model"), "warning", concern.message)


def _rules(site: Site) -> Iterator[Finding]:
    for number, why in list(dead_rules(site.store, logins=site.takes_logins).items())[:20]:
        yield Finding(
            "rules", "warning", f"Rule {number} never matches. {why}", f"hamguard rules remove {number}"
        )


def _spool(spool: Spool) -> Iterator[Finding]:
    folder, concerns = spool.folder, list(spool_concerns(spool))
    for concern in concerns:
        yield Finding("spool", "failed" if concern.code == "spool_unreadable" else "warning", concern.message)
    if concerns:
        return
    if not spool.required and SYSTEM_SPOOL.is_dir():
        message = f"What Dovecot's hook leaves in {SYSTEM_SPOOL} is not learned by this installation."
        yield Finding("spool", "warning", message, f'Set feedback.spool = "{SYSTEM_SPOOL}".')
    elif not folder.exists():
        yield Finding("spool", "skipped", "feedback.spool is not set, so moves in Dovecot are not learned.")
    elif os.access(folder, os.W_OK | os.X_OK):
        yield Finding("spool", "ok", f"No report is overdue in {folder}.")
    else:
        fix = "Give hamguard's user that folder."
        yield Finding("spool", "failed", f"Reports cannot be removed from {folder}.", fix)


def _tls(settings: Settings) -> Iterator[Finding]:
    check_tls(settings)
    if settings.listen.tls_certificate or settings.relay.tls_ca:
        yield Finding("tls", "ok", "The certificates can be used.")


def _next_hop(home: Home, settings: Settings) -> Iterator[Finding]:
    proxies = [address for name, address in listeners(settings).items() if name in ("smtp", "submission")]
    if not proxies and "url" not in settings.relay.model_fields_set:
        yield Finding("next hop", "skipped", "Only the SMTP proxy has one.")
        return
    url = settings.relay.url
    if url.rstrip("/") in [f"smtp://{host}:{port}" for host, port in map(Address.parse, proxies)]:
        raise HamguardError(f"{url} is hamguard's own listener, so mail would loop.")
    asyncio.run(check_next_hop(with_overrides(settings, limits={"next_hop_seconds": NEXT_HOP_SECONDS}), home))
    yield Finding("next hop", "ok", f"{url + str(home.mail) if url == 'maildir:' else url} can take mail.")


def _listener(name: str, address: str) -> Finding:
    try:
        answering = is_answering(name, Address.parse(address))
    except HamguardError as error:
        fix = f"Stop what else uses it, or change listen.{name}. If it is hamguard, check listen.networks."
        return Finding("listener", "failed", f"{name} on {address}: {error}", fix)
    if answering:
        return Finding("listener", "ok", f"{name} on {address} answers.")
    return Finding(
        "listener", "warning", f"{name} on {address} is free but not served.", "Run hamguard serve."
    )


def _postfix(home: Home, settings: Settings, folder: Path | None) -> Iterator[Finding]:
    try:
        yield from examine_postfix(home, settings, folder)
    except _FAULTS as error:
        fix = "Let this user read Postfix's settings and tables, or name their folder with --postfix-config."
        yield Finding("postfix", "warning", f"Cannot tell whether Postfix uses hamguard. {error}", fix)


def _source(source: Path | ImapAccount, settings: Settings) -> Iterator[Finding]:
    if isinstance(source, ImapAccount):
        with log_in(source):
            yield Finding("sync", "ok", f"{location(source)} accepts the login.")
        return
    problems: list[str] = []
    found = find_maildirs(source.expanduser(), problems)
    if problems:
        raise HamguardError(f"{problems[0]} hamguard's user needs to read the Maildirs.")
    yield Finding("sync", "ok", f"Maildirs in {source}: {len(found):,}.")
