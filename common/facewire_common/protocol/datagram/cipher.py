"""Encrypts and authenticates datagrams with AES-SIV (RFC 5297), under keys derived from the two CURVE key pairs.

SIV needs no nonce, so a power cut or a cloned card cannot make a key unsafe: equal inputs reveal only their equality.
"""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

TAG_BYTES = 16
HEADER_BYTES = 2
_COMPACT_FLAG = 0x8000
_KEY_CONTEXT = b"facewire datagram 1"


def read_header(datagram: bytes) -> tuple[int, bool]:
    """An uplink's sender id, and whether it is compact. Neither is authenticated yet."""
    header = int.from_bytes(datagram[:HEADER_BYTES], "big")
    return header & ~_COMPACT_FLAG, bool(header & _COMPACT_FLAG)


def get_tag(uplink: bytes) -> bytes:
    return uplink[HEADER_BYTES : HEADER_BYTES + TAG_BYTES]


def _decrypt(cipher: AESSIV, data: bytes, associated_data: list[bytes]) -> bytes | None:
    try:
        return cipher.decrypt(data, associated_data) if len(data) > TAG_BYTES else None
    except InvalidTag:
        return None


class DatagramCipher:
    """The same at both ends of one node's link."""

    def __init__(self, secret_key: bytes, peer_public_key: bytes) -> None:
        """Raises ValueError if `peer_public_key` is a point of low order."""
        peer = X25519PublicKey.from_public_bytes(peer_public_key)
        shared_secret = X25519PrivateKey.from_private_bytes(secret_key).exchange(peer)
        keys = HKDF(SHA256(), 64 + HEADER_BYTES, None, _KEY_CONTEXT).derive(shared_secret)
        self._uplink, self._downlink = AESSIV(keys[:32]), AESSIV(keys[32:64])
        self.sender_id = read_header(keys[64:])[0]
        """15 bits that tell the sink which keys to try. Several nodes may share them."""

    def encrypt_uplink(self, plaintext: bytes, stream: bytes | None = None) -> bytes:
        """With `stream`, the datagram is compact, and authenticates only against the same `stream` bytes."""
        header = (self.sender_id | (_COMPACT_FLAG if stream else 0)).to_bytes(HEADER_BYTES, "big")
        return header + self._uplink.encrypt(plaintext, [header + (stream or b"")])

    def decrypt_uplink(self, datagram: bytes, stream: bytes | None = None) -> bytes | None:
        return _decrypt(self._uplink, datagram[HEADER_BYTES:], [datagram[:HEADER_BYTES] + (stream or b"")])

    def encrypt_reply(self, plaintext: bytes, request: bytes) -> bytes:
        """It is valid only as the reply to the datagram `request`."""
        return self._downlink.encrypt(plaintext, [get_tag(request)])

    def decrypt_reply(self, datagram: bytes, request: bytes) -> bytes | None:
        return _decrypt(self._downlink, datagram, [get_tag(request)])
