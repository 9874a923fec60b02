"""Self-signed certificates of identity keys, and TLS that accepts no others.

A party's certificate holds its roster key, so the TLS handshake itself proves that key, for that
connection alone. The two uses of the key cannot be confused: `Identity.sign` signs only digests of
32 bytes, and whatever TLS or X.509 signs is longer.
"""

from __future__ import annotations

import ssl
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding

from fedsec.errors import FormatError
from fedsec.runtime.keys import create_identity

# A pinned key ends when it leaves the roster. RFC 5280 gives this date to mean "never expires".
_ALWAYS = datetime(2000, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


def create_certified_identity(path: Path) -> str:
    """Write a new key and its certificate to one private file, and return the certificate."""
    identity = create_identity(path)
    key, name = Ed25519PrivateKey.from_private_bytes(identity.secret), _name(identity.public)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *_ALWAYS)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .sign(key, None)
        .public_bytes(Encoding.PEM)
    )
    with path.open("ab") as file:
        file.write(certificate)
    return certificate.decode()


def stored_certificate(path: Path) -> str:
    """The certificate in a file from `create_certified_identity`."""
    try:
        return x509.load_pem_x509_certificate(path.read_bytes()).public_bytes(Encoding.PEM).decode()
    except OSError as error:
        raise FormatError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except ValueError:
        raise FormatError(f"{path} holds no certificate. Restore it from a copy.") from None


def certified_key(certificate: str, owner: str) -> bytes:
    """The key in the certificate of `owner`, which must be of the kind that fedsec makes."""
    try:
        (parsed,) = x509.load_pem_x509_certificates(certificate.encode("ascii"))
        parsed.verify_directly_issued_by(parsed)
        key = parsed.public_key()
        # TLS finds a trusted certificate by its name, so none may take the name of another.
        if isinstance(key, Ed25519PublicKey) and parsed.subject == _name(key.public_bytes_raw()):
            return key.public_bytes_raw()
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm, x509.InvalidVersion):
        pass
    raise FormatError(f"The certificate of {owner} is damaged. Get a fresh copy from its owner.")


def as_presented(certificate: str) -> bytes:
    """The bytes in which a peer shows `certificate`."""
    return x509.load_pem_x509_certificate(certificate.encode()).public_bytes(Encoding.DER)


def tls_context(identity: Path, trusted: Iterable[str], *, server: bool) -> ssl.SSLContext:
    """TLS 1.3 that proves `identity`, and trusts only `trusted`: no authority, and no host name."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    if server:
        context.num_tickets = 0  # every connection proves its key anew
    context.load_verify_locations(cadata=b"".join(map(as_presented, trusted)))
    try:
        context.load_cert_chain(identity, password="")
    except OSError:
        raise FormatError(
            f"{identity} holds no key with its certificate. Restore it from a copy."
        ) from None
    return context


def _name(key: bytes) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, key.hex())])
