"""`doctor` on Postfix's real settings: it notices each way to disconnect hamguard, and cries no wolf."""

import os
import tomllib
from types import SimpleNamespace

import pytest

from hamguard_milter.admin.doctor.postfix import examine_postfix
from hamguard_milter.admin.setup import postfix as setup
from hamguard_milter.admin.setup.first_settings import with_additions
from hamguard_milter.config import Settings, load_settings
from hamguard_milter.home import Home
from tests.mail import make_message
from tests.peers import NextHop, smtp_send, wait_until
from tests.server import free_address
from tests.system.postfix import LISTENERS, SERVICES, Postfix, needs_postfix
from tests.system.private import DEPLOY

pytestmark = needs_postfix

OURS = "inet:127.0.0.1:10030"
OPEN = {"milter": "0.0.0.0:10030", "networks": ["127.0.0.0/8", "192.0.2.0/24"]}
POSTSCREEN = "smtp inet n - n - 1 postscreen\nsmtpd pass - - n - - smtpd"
SECOND_PORT = "\n2525 inet n - n - - smtpd -o smtpd_sasl_auth_enable=yes -o smtpd_milters="
NO_IPV6 = "smtpd_milter_maps = cidr:{ {::/0 DISABLE} }"
ACCESS = "smtpd_sender_restrictions = check_sender_access"
BYPASS = "FILTER hamguard:[127.0.0.1]:10026"


def case(name, mode="milter", main="", master=None, **listen):
    """A documented mode, with lines added to main.cf, texts replaced in master.cf, and other listeners."""
    return pytest.param(mode, main, master or {}, listen, id=name)


def on_smtp(options, chroot="n"):
    return {"smtp inet n - n - - smtpd": f"smtp inet n - {chroot} - - smtpd {options}"}


@pytest.fixture
def examine(tmp_path):
    def examine(mode, main, master, listen):
        def shipped(name):
            return path.read_text() if (path := DEPLOY / "postfix" / name).exists() else ""

        own = shipped(f"{mode}/master.cf")
        services = SERVICES + (own + shipped("proxy.master.cf") if own else LISTENERS)
        for old, new in master.items():
            assert old in services
            services = services.replace(old, new)
        extras = shipped("report-addresses.main.cf") + shipped("authentication-results.main.cf")
        site = f"compatibility_level = 3.6\nqueue_directory = {tmp_path}/queue\n"
        site += "virtual_transport = lmtp:unix:private/dovecot-lmtp\n"
        (tmp_path / "queue/hamguard").mkdir(parents=True)
        (tmp_path / "link").symlink_to("queue/hamguard")
        (tmp_path / "bypass").write_text(f"/^/ {BYPASS}\n")
        (tmp_path / "harmless").write_text(f"# /^/ {BYPASS}\n/^x/ REJECT Our filter says: no\n")
        main = site + extras + shipped(f"{mode}/main.cf") + main.replace("TMP", str(tmp_path)) + "\n"
        for name, text in ("main.cf", main), ("master.cf", services):
            (tmp_path / name).write_text(text)
            os.utime(tmp_path / name, (0, 0))  # Postfix waits for a fresh file to settle.
        settings = tomllib.loads(shipped(f"{mode}/hamguard.toml"))
        for name, value in listen.items():
            settings["listen"][name] = (
                value.replace("TMP", str(tmp_path)) if isinstance(value, str) else value
            )
        return list(examine_postfix(Home(tmp_path), Settings(**settings), tmp_path))

    return examine


@pytest.mark.parametrize(
    ("mode", "main", "master", "listen"),
    [
        case("milter"),
        case("before the queue", "before-queue"),
        case("after the queue", "after-queue"),
        case("among others", main=f"smtpd_milters = unix:dkim, {{ {OURS}, default_action=tempfail }}"),
        case("by name", main="ours = inet:localhost:10030\nsmtpd_milters = $ours"),
        case("on every address", milter="0.0.0.0:10030"),
        case("on the service", main="smtpd_milters =", master=on_smtp(f"-o {{ smtpd_milters = {OURS} }}")),
        case("not for users", master={"sasl_auth_enable=yes": "sasl_auth_enable=yes -o smtpd_milters="}),
        case("not for some clients", main="smtpd_milter_maps = inline:{ 127.0.0.1=DISABLE }"),
        case("by map", main=f"smtpd_milters =\nsmtpd_milter_maps = static:{OURS}"),
        case("behind postscreen", master={"smtp inet n - n - - smtpd": POSTSCREEN}),
        case("not for local mail", master=on_smtp("\n127.0.0.1:2525 inet n - n - - smtpd -o smtpd_milters=")),
        case(
            "after another filter",
            master=on_smtp("-o smtpd_proxy_filter=127.0.0.1:10024\n127.0.0.1:10025 inet n - n - - smtpd"),
        ),
        *(
            case(
                f"a port with {rules}",
                master=on_smtp(f"{SECOND_PORT} -o smtpd_recipient_restrictions={rules}"),
            )
            for rules in (
                "permit_sasl_authenticated,reject",
                "reject_sender_login_mismatch,permit_sasl_authenticated,reject_unauth_destination,reject",
            )
        ),
        case("no IPv6 at all", main=f"{NO_IPV6}\ninet_protocols = ipv4"),
        case("other services disabled", main="master_service_disable = !smtp/inet, inet"),
        case("no FILTER", "after-queue", f"{ACCESS} regexp:TMP/harmless"),
        case("FILTER to us", "after-queue", f"{ACCESS} static:{{FILTER hamguard:[127.0.0.1]:10025}}"),
        case("a socket", main="smtpd_milters = unix:TMP/m", milter="unix:TMP/m"),
        *(
            case(
                f"chrooted {path}", "milter", f"smtpd_milters = {path}", on_smtp("", "y"), milter=f"unix:{at}"
            )
            for path, at in (("unix:/hamguard/m", "TMP/queue/hamguard/m"), ("local:hamguard/m", "TMP/link/m"))
        ),
    ],
)
def test_a_connected_postfix_is_ok(examine, mode, main, master, listen):
    assert [each.state for each in examine(mode, main, master, listen)] == ["ok"]


@pytest.mark.parametrize(
    ("mode", "main", "master", "listen"),
    [
        case("removed", main="smtpd_milters ="),
        case("only for sendmail", main=f"smtpd_milters =\nnon_smtpd_milters = {OURS}"),
        case("another port", main="smtpd_milters = inet:127.0.0.1:1003"),
        case("another address", main="smtpd_milters = inet:127.0.0.2:10030"),
        case("another socket", main="smtpd_milters = unix:TMP/other", milter="unix:TMP/m"),
        case(
            "outside the chroot",
            "milter",
            "smtpd_milters = unix:TMP/m",
            on_smtp("", "y"),
            milter="unix:TMP/m",
        ),
        case("overridden", master=on_smtp("-o smtpd_milters=")),
        case("overridden, with other machines", master=on_smtp("-o smtpd_milters="), **OPEN),
        case("overridden by name", main=f"a = {OURS}\nsmtpd_milters = $a", master=on_smtp("-o a=")),
        case("no_milters", master=on_smtp("-o receive_override_options=no_address_mappings,no_milters")),
        case("no_milters for all", main="receive_override_options = no_milters"),
        case("disabled by a map", main="smtpd_milter_maps = cidr:{ {0.0.0.0/0 DISABLE} }"),
        case("behind postscreen", master={"smtp inet n - n - - smtpd": f"{POSTSCREEN} -o smtpd_milters="}),
        case("hidden by a proxy", master=on_smtp("-o smtpd_proxy_filter=127.0.0.1:10024")),
        case("on one of two ports", master=on_smtp("\n2525 inet n - n - - smtpd -o smtpd_milters=")),
        case("no service", master={"smtp inet n - n - - smtpd": ""}),
        case("no proxy", "before-queue", master={"-o smtpd_proxy_filter=127.0.0.1:10025": ""}),
        case("proxy elsewhere", "before-queue", smtp="127.0.0.1:10099"),
        case("no filter", "after-queue", master={"-o content_filter=hamguard:[127.0.0.1]:10025": ""}),
        case("filter for outgoing mail", "after-queue", master={"]:10025": "]:10027"}),
        case("no transport", "after-queue", master={"hamguard unix": "other unix"}),
        case("no inet:", main="smtpd_milters = 127.0.0.1:10030"),
        case("login is optional", master=on_smtp(SECOND_PORT)),
        case(
            "strangers may write to users",
            main="smtpd_relay_restrictions = permit_sasl_authenticated, reject_unauth_destination",
            master=on_smtp(SECOND_PORT),
        ),
        case("postscreen alone", master={"smtp inet n - n - - smtpd": POSTSCREEN.splitlines()[0]}),
        case("all ports disabled", main="master_service_disable = inet"),
        case("transport disabled", "after-queue", "master_service_disable = hamguard.unix"),
        case("a missing map", main="smtpd_milter_maps = cidr:TMP/absent"),
        case("disabled for IPv6", main=f"{NO_IPV6}\ninet_protocols = all"),
        case("a pipe", "after-queue", master={"n - 10 smtp": "n - 10 pipe"}),
        case(
            "a loop",
            "after-queue",
            "content_filter = hamguard:[127.0.0.1]:10025",
            {"-o content_filter=\n": "\n"},
        ),
        case(
            "a loop of proxies", "before-queue", master={"proxy_filter=\n": "proxy_filter=127.0.0.1:10025\n"}
        ),
        case("FILTER in a file", "after-queue", f"{ACCESS} regexp:TMP/bypass"),
        case("FILTER in main.cf", "after-queue", f"{ACCESS} inline:{{ {{example.org={BYPASS}}} }}"),
        case("FILTER by header", "after-queue", "header_checks = regexp:TMP/bypass"),
        case(
            "FILTER in a class",
            "after-queue",
            "smtpd_restriction_classes = a\na = check_helo_access regexp:TMP/bypass",
        ),
    ],
)
def test_a_disconnected_postfix_fails(examine, mode, main, master, listen):
    assert "failed" in [each.state for each in examine(mode, main, master, listen)]


@pytest.mark.parametrize("listen", [OPEN, {"milter": None, "spamd": "7830"}], ids=["elsewhere", "spamd"])
def test_a_local_postfix_that_hamguard_is_not_there_for_is_no_fault(examine, listen):
    assert [each.state for each in examine("milter", "smtpd_milters =", {}, listen)] == ["skipped"]


def test_a_machine_without_postfix_is_no_fault(tmp_path, monkeypatch):
    monkeypatch.delenv("MAIL_CONFIG", raising=False)
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    (finding,) = examine_postfix(Home(tmp_path), Settings(listen={"milter": "10030"}), None)
    assert finding.state == "skipped"


def test_doctor_agrees_with_what_a_running_postfix_does(installation):
    def is_filtered():
        count = len(hop.received)
        assert smtp_send(postfix.smtp, make_message("ham", 1), recipients=["user@example.com"]).code == 250
        wait_until(lambda: hop.received[count:])
        return b"X-Hamguard" in hop.received[-1].message

    def doctor():
        done = installation.run("doctor", "--postfix-config", postfix.settings, check=False)
        return done.returncode, next(line for line in done.stdout.splitlines() if " postfix " in line)

    milter, hop = free_address(), NextHop(lmtp=True)
    dovecot = SimpleNamespace(lmtp=hop.address, auth="private/auth")
    with (
        hop,
        installation.serving(milter=milter),
        Postfix(dovecot, ["milter/main.cf"], {"10030": milter[1]}) as postfix,
    ):
        assert is_filtered()
        assert doctor()[0] == 0
        postfix.run("postconf", "-P", f"{postfix.smtp[1]}/inet/receive_override_options=no_milters")
        postfix.run("postfix", "reload")
        wait_until(lambda: not is_filtered())
        status, line = doctor()
        assert (status, "-o receive_override_options=no_milters in master.cf" in line) == (1, True)


def test_a_postfix_that_goes_round_dovecot_is_warned_of(examine):
    found = examine("milter", "virtual_transport = virtual", {}, {})
    assert [(each.state, "does not file" in each.message) for each in found] == [
        ("ok", False),
        ("warning", True),
    ]


def test_aliases_and_local_domains_that_the_settings_lack_are_named_and_added(examine, tmp_path):
    (aliases := tmp_path / "aliases").write_text("sales: ann\n")
    main = f"myorigin = a.example\nmydestination = a.example, b.example\nalias_maps = hash:{aliases}"
    examine("milter", main, {}, {})
    home = Home(tmp_path)
    policy = "own_domains = ['a.example', 'b.example']\nlocal_domains = ['a.example']"
    home.settings.write_text(f"[listen]\nmilter = '10030'\n[policy]\n{policy}\n")

    def warnings():
        found = examine_postfix(home, load_settings(home), tmp_path)
        return [each.message.partition(",")[0] for each in found if each.state != "ok"]

    assert warnings() == [
        "policy.local_domains lacks Postfix's b.example",
        f"policy.aliases lacks Postfix's {aliases}",
    ]
    home.settings.write_text(
        with_additions(home, setup.Postfix(tmp_path).beyond(load_settings(home).policy), {})
    )
    assert (warnings(), load_settings(home).policy.local_domains) == ([], ("a.example", "b.example"))
