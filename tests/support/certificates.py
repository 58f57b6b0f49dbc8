import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def issue(directory, name, key=None):
    """A self-signed certificate for 127.0.0.1, which is thus its own authority."""
    key, now = key or ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(hours=1))
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    files = {part: directory / f"{name}.{part}" for part in ("cert", "key")}
    encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    files["cert"].write_bytes(certificate.public_bytes(encoding))
    files["key"].write_bytes(key.private_bytes(encoding, form, serialization.NoEncryption()))
    return files
