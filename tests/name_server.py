"""Debian's nsd on loopback. It serves the root zone, so no question leaves the machine."""

import base64
import hashlib
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import dkim
import dns.exception
import dns.message
import dns.query
import pytest
from dkim.canonicalization import CanonicalizationPolicy

from tests.peers import wait_until
from tests.server import free_address
from tests.system.private import LIFETIME_SECONDS, require

NSD = Path("/usr/sbin/nsd")
needs_nsd = pytest.mark.skipif(not NSD.exists(), reason="nsd is not installed")
needs_openssl = pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")

BROKEN = "broken.example"
"""Every question about it gets SERVFAIL, as do lame.partner.example and the name of 203.0.113.67."""
OURS, PARTNER, FORWARDER, STRANGER = "192.0.2.1", "192.0.2.10", "198.51.100.7", "203.0.113.66"

_SETTINGS = """
server:
  ip-address: {host}@{port}
  username: ""
  zonesdir: "{folder}"
  database: ""
  pidfile: ""
  zonelistfile: "zones"
  xfrdfile: ""
  xfrdir: "{folder}"
  logfile: "{folder}/log"
  rrl-ratelimit: 0
remote-control:
  control-enable: no
zone:
  name: "."
  zonefile: "root"
zone:
  name: "{broken}"
  zonefile: "missing"
zone:
  name: "lame.partner.example"
  zonefile: "missing"
zone:
  name: "67.113.0.203.in-addr.arpa"
  zonefile: "missing"
"""
_WORLD = f"""
$TTL 300
. SOA ns.example. admin.example. 1 300 300 300 300
. NS ns.example.
example.com. TXT "v=spf1 ip4:{OURS} -all"
_dmarc.example.com. TXT "v=DMARC1; p=reject"
partner.example. TXT "v=spf1 include:_spf.partner.example -all"
_spf.partner.example. TXT "v=spf1 a:mail.partner.example -all"
_dmarc.partner.example. TXT "v=DMARC1; p=reject"
mail.partner.example. A {PARTNER}
10.2.0.192.in-addr.arpa. PTR mail.partner.example.
alumni.example. TXT "v=spf1 mx -all"
alumni.example. MX 10 mail.alumni.example.
mail.alumni.example. A {FORWARDER}
7.100.51.198.in-addr.arpa. PTR mail.alumni.example.
"""
_SIGNERS = "example.com", "partner.example", "alumni.example", "plain.example"


@cache
def _key():
    require(needs_openssl)
    private = subprocess.run(["openssl", "genrsa", "1024"], capture_output=True, check=True).stdout
    command = ["openssl", "rsa", "-pubout", "-outform", "DER"]
    return private, subprocess.run(command, input=private, capture_output=True, check=True).stdout


def key_record():
    return f"v=DKIM1; p={base64.b64encode(_key()[1]).decode()}"


def signed(message, domain, selector="s", **options):
    return dkim.sign(message, selector.encode(), domain.encode(), _key()[0], **options) + message


def signed_without_from(message, domain):
    """dkimpy's own `sign` refuses to."""
    signer, simple = dkim.DKIM(message), CanonicalizationPolicy.from_c_value(None)
    signer.hasher = hashlib.sha256
    body_hash = base64.b64encode(hashlib.sha256(simple.canonicalize_body(signer.body)).digest())
    tags = {b"v": b"1", b"a": b"rsa-sha256", b"d": domain.encode(), b"s": b"s", b"h": b"subject"}
    fields = [*tags.items(), (b"bh", body_hash), (b"b", b"0" * 60)]
    key = dkim.parse_pem_private_key(_key()[0])
    return (
        b"DKIM-Signature: "
        + signer.gen_header(fields, [b"subject"], simple, b"DKIM-Signature", key)
        + message
    )


def sealed(message, domain):
    chain = "arc=pass; " if b"ARC-Seal" in message else ""
    message = f"Authentication-Results: {domain}; {chain}dkim=pass\r\n".encode() + message
    return b"".join(dkim.arc_sign(message, b"s", domain.encode(), _key()[0], domain.encode())) + message


@contextmanager
def name_server(records="", address=None):
    """Gives HOST:PORT. `records` are lines of a zone file, besides those of the domains above."""
    require(needs_nsd)
    host, port = address or free_address()
    folder = Path(tempfile.mkdtemp(prefix="hamguard-nsd-"))
    keys = "".join(f's._domainkey.{domain}. TXT "{key_record()}"\n' for domain in _SIGNERS)
    (folder / "root").write_text(f"{_WORLD}{keys}{records}\n")
    (folder / "nsd.conf").write_text(_SETTINGS.format(host=host, port=port, folder=folder, broken=BROKEN))
    process = subprocess.Popen(["timeout", str(LIFETIME_SECONDS), NSD, "-d", "-c", folder / "nsd.conf"])

    def answers():
        assert process.poll() is None, (folder / "log").read_text()
        with suppress(dns.exception.Timeout, OSError):
            return dns.query.udp(dns.message.make_query(".", "SOA"), host, 0.2, port).answer

    try:
        wait_until(answers)
        yield f"{host}:{port}"
    finally:
        process.terminate()
        process.wait()
        shutil.rmtree(folder, ignore_errors=True)
