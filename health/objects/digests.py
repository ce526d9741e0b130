"""Env values and commands are never kept. A keyed hash of each is, which tells only whether two of them differ."""

import os
from functools import cache
from hashlib import blake2b

import msgspec

# A process that stores nothing needs no lasting key.
_key = os.urandom(32)
_KEY_MARK_LENGTH = 4
_DIGEST_BYTES = 6


def use_key(secret: str) -> None:
    """For processes that store digests. The secret is not in the database, so no value can be guessed from there."""
    global _key
    _key = blake2b(secret.encode(errors="replace"), person=b"object digests", digest_size=32).digest()


def digest_of(value: object) -> str:
    """It starts with a mark of the key that made it."""
    mark, blank = _mark_and_blank_hash(_key)
    hashed = blank.copy()
    hashed.update(msgspec.json.encode(value))
    return mark + hashed.hexdigest()


def fingerprint_of(value: object) -> bytes:
    """Long enough to stand for the value in a cache, which then need not hold it."""
    return blake2b(msgspec.json.encode(value), key=_key, digest_size=16).digest()


def key_mark() -> str:
    return _mark_and_blank_hash(_key)[0]


def differ(one: str, other: str) -> bool:
    """Whether the values are known to differ. Digests that were made with different keys can't tell."""
    if one and other and one[:_KEY_MARK_LENGTH] != other[:_KEY_MARK_LENGTH]:
        return False
    return one != other


@cache
def _mark_and_blank_hash(key: bytes) -> tuple[str, blake2b]:
    """Copying a keyed hash is cheaper than making one."""
    blank = blake2b(key=key, digest_size=_DIGEST_BYTES)
    return blank.hexdigest()[:_KEY_MARK_LENGTH], blank
