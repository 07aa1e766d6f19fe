"""Self-signed certificates, as cameras make them."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


def create_certificate(path, *, has_address=True, is_expired=False):
    """Writes the certificate and its key to `path`."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=IPCamera")
    start = datetime.now(UTC) - timedelta(days=10)
    end = start + timedelta(days=1 if is_expired else 100)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end)
    if has_address:
        builder = builder.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
    certificate = builder.sign(key, hashes.SHA256())
    key_pem = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    path.write_bytes(certificate.public_bytes(Encoding.PEM) + key_pem)
    return SimpleNamespace(path=path, fingerprint=certificate.fingerprint(hashes.SHA256()).hex())
