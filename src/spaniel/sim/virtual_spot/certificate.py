"""A fresh self-signed certificate, for the names that Spot's client checks."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

COMMON_NAME = "Spaniel virtual Spot"


def new_certificate() -> tuple[bytes, bytes]:
    """The private key and the certificate, in PEM form."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, COMMON_NAME)])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("*.spot.robot")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret, certificate.public_bytes(pem)


def is_ours(content: bytes) -> bool:
    """Whether a file holds a certificate from `new_certificate`, and so may be replaced."""
    try:
        return COMMON_NAME in x509.load_pem_x509_certificate(content).subject.rfc4514_string()
    except ValueError:
        return False
