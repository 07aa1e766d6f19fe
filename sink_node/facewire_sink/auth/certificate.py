"""The API's TLS certificate: the operator's own, or a self-signed one kept in the data directory."""

import ipaddress
import logging
import ssl
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from facewire_common.errors import ConfigError
from facewire_common.runtime.files import write_private

# Fixed dates, because a Pi may first start with its clock wrong. RFC 5280 reserves the second for "no expiry".
_NOT_BEFORE = datetime(2020, 1, 1, tzinfo=UTC)
_NOT_AFTER = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)

log = logging.getLogger(__name__)


class CertificateFiles(NamedTuple):
    certificate: Path
    key: Path | None

    def check(self, advice: str) -> None:
        """Raise ConfigError, ending in `advice`, unless a server can load the pair."""
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(self.certificate, self.key, password="")
        except OSError as error:
            raise ConfigError(
                f"cannot use the TLS certificate {self.certificate} ({error.strerror}); {advice}"
            ) from None


def ensure_self_signed(
    directory: Path, default_hosts: Iterable[str], required_hosts: Iterable[str]
) -> CertificateFiles:
    """Create a certificate for all the hosts, unless `directory` has one.

    Clients pin the certificate, so it is replaced only if it lacks one of `required_hosts`.
    """
    certificate_path, key_path = directory / "certificate.pem", directory / "key.pem"
    files = CertificateFiles(certificate_path, key_path)
    required_names = set(map(_parse_host, required_hosts))
    names = set(map(_parse_host, default_hosts)) | required_names
    if certificate_path.exists():
        files.check(f"delete {directory}, and the sink creates a new one")
        certificate = x509.load_pem_x509_certificate(certificate_path.read_bytes())
        current_names = set(certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value)
        if required_names <= current_names:
            _log_fingerprint(certificate, certificate_path)
            return files
        log.warning("replacing the TLS certificate to add a name; clients need the new %s", certificate_path)
        names |= current_names
        certificate_path.unlink()  # A crash must not leave the old certificate beside the new key.
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = _build_certificate(key, names)
    directory.mkdir(mode=0o700, exist_ok=True)
    pem = serialization.Encoding.PEM
    write_private(key_path, key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    write_private(certificate_path, certificate.public_bytes(pem))
    _log_fingerprint(certificate, certificate_path)
    return files


def _parse_host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        try:
            return x509.DNSName(host.encode("idna").decode().lower())
        except UnicodeError:
            raise ConfigError(f"{host!r} is not a host name that a certificate can hold") from None


def _build_certificate(key: ec.EllipticCurvePrivateKey, names: Collection[x509.GeneralName]) -> x509.Certificate:
    serial_number = x509.random_serial_number()
    # Trust stores look an issuer up by name, so each sink's must differ.
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"Facewire sink {serial_number % 2**32:08x}")])
    return (
        x509.CertificateBuilder(subject, subject, key.public_key(), serial_number, _NOT_BEFORE, _NOT_AFTER)
        .add_extension(x509.SubjectAlternativeName(sorted(names, key=repr)), critical=False)
        # Not an authority: a machine that trusts it must not thereby trust this key for other sites.
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )


def _log_fingerprint(certificate: x509.Certificate, path: Path) -> None:
    fingerprint = certificate.fingerprint(hashes.SHA256()).hex(":").upper()
    log.info("clients can trust the API with a copy of %s; its SHA-256 fingerprint is %s", path, fingerprint)
