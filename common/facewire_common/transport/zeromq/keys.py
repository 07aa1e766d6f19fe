"""CURVE keys, written as 40 characters of Z85."""

import struct

import zmq
from zmq.utils import z85


def generate_secret_key() -> str:
    return zmq.curve_keypair()[1].decode()


def derive_public_key(secret_key: str) -> str:
    return zmq.curve_public(secret_key.encode()).decode()


def decode_key(key: str) -> bytes:
    """The 32 bytes of an X25519 key."""
    return bytes(z85.decode(key.encode()))


def check_key(key: str) -> str:
    """Return the key, or raise ValueError without repeating it."""
    try:
        if len(decode_key(key)) == 32:
            return key
    except (ValueError, KeyError, struct.error):
        pass
    raise ValueError("a key is 40 characters of Z85; copy it whole, and in quotes")
