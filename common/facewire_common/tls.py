"""Creates the SSL context of every TLS client: the commands, webhooks and MQTT."""

import ssl


def create_client_context(*, ca_file: str | None = None, ca_pem: str | None = None) -> ssl.SSLContext:
    """Verify the server's chain and name against the given certificates, or else the system's. Raises OSError."""
    context = ssl.create_default_context(cafile=ca_file, cadata=ca_pem)
    # Since Python 3.13 the default refuses an authority without a keyUsage extension, which is what `openssl req -x509`
    # makes, as in Mosquitto's instructions. curl and browsers accept it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # Any given certificate is a trust anchor, not only a root. This is the default only since Python 3.13.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
