"""Private keys, each in a file DOMAIN/SELECTOR.pem of the state folder."""

import base64
import logging
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.asymmetric.utils import Prehashed

log = logging.getLogger(__name__)

Algorithm = Literal["rsa", "ed25519"]
Secret = RSAPrivateKey | Ed25519PrivateKey
BAD_KEY = ValueError, TypeError, UnsupportedAlgorithm


@dataclass(frozen=True)
class Key:
    domain: str
    selector: str
    secret: Secret

    @property
    def algorithm(self) -> Algorithm:
        return "rsa" if isinstance(self.secret, RSAPrivateKey) else "ed25519"

    @property
    def name(self) -> str:
        """Of its record in DNS."""
        return f"{self.selector}._domainkey.{self.domain}"

    @property
    def public(self) -> str:
        """RFC 6376, 3.6.1, and RFC 8463, 4."""
        if isinstance(self.secret, Ed25519PrivateKey):
            return base64.b64encode(self.secret.public_key().public_bytes_raw()).decode()
        form = serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
        return base64.b64encode(self.secret.public_key().public_bytes(*form)).decode()

    @property
    def record(self) -> str:
        return f"v=DKIM1; k={self.algorithm}; p={self.public}"

    def sign(self, sha256: bytes) -> bytes:
        if isinstance(self.secret, Ed25519PrivateKey):
            return self.secret.sign(sha256)
        return self.secret.sign(sha256, padding.PKCS1v15(), Prehashed(hashes.SHA256()))


def key_files(folder: Path, domain: str = "*") -> list[Path]:
    """The oldest first."""
    return sorted(folder.glob(f"{domain}/*.pem"), key=lambda path: (path.stat().st_mtime_ns, path))


def read_key(path: Path) -> Key:
    """Raises OSError, or one of BAD_KEY."""
    return _parsed(path, path.read_bytes())


def keys_for(folder: Path, domain: str) -> list[Key]:
    """Those of the domain, or else of the nearest above it that has any. It must be a well-formed domain."""
    labels, keys = domain.split("."), []
    found = (key_files(folder, ".".join(labels[start:])) for start in range(len(labels) - 1))
    for path in next(filter(None, found), ()):
        try:
            keys.append(read_key(path))
        except (OSError, *BAD_KEY) as error:
            log.error("Cannot sign with %s: %s. Run hamguard doctor.", path, type(error).__name__)
    return keys


@lru_cache(maxsize=4096)
def _parsed(path: Path, text: bytes) -> Key:
    """It was checked when it was stored. For RSA that is slow, and no mail should wait for it."""
    secret = serialization.load_pem_private_key(text, None, unsafe_skip_rsa_key_validation=True)
    if not isinstance(secret, Secret):
        raise ValueError("it is neither RSA nor Ed25519")
    return Key(path.parent.name, path.stem, secret)
