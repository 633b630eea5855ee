"""API keys. The database stores only their SHA-256 digests, and requests are checked against an in-memory cache."""

import asyncio
import contextlib
import hashlib
import re
import secrets
import time
from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

from foretrace.core.errors import InputError, NotFoundError
from foretrace.database.connection import DATABASE_UNAVAILABLE_ERRORS
from foretrace.database.tables import api_keys

SCOPES = ("predict", "audit", "admin")
KEY_PATTERN = re.compile(rb"ft_[0-9a-f]{8}_[0-9a-f]{64}")
MIN_REFRESH_INTERVAL_SECONDS = 0.25


def _hash_key(key: bytes) -> str:
    """Return the SHA-256 digest. A key has 256 random bits, so a slow password hash would add no security."""
    return hashlib.sha256(key).hexdigest()


def create_key(engine: sa.Engine, name: str, scopes: Collection[str]) -> str:
    """Store the digest of a new key and return the key, which cannot be retrieved later."""
    if unknown_scopes := set(scopes) - set(SCOPES):
        raise InputError(f"'{min(unknown_scopes)}' is not a scope. Valid scopes: {', '.join(SCOPES)}.")
    key_id = secrets.token_hex(4)
    key = f"ft_{key_id}_{secrets.token_hex(32)}"
    row = {"id": key_id, "name": name, "digest": _hash_key(key.encode()), "scopes": sorted(set(scopes))}
    with engine.begin() as connection:
        connection.execute(api_keys.insert().values(**row, created_at=datetime.now(UTC), revoked=False))
    return key


def list_keys(engine: sa.Engine) -> Sequence[Any]:
    with engine.connect() as connection:
        return connection.execute(api_keys.select().order_by(api_keys.c.created_at)).all()


def revoke_keys(engine: sa.Engine, id_or_name: str) -> int:
    """Revoke the key whose id is `id_or_name`, or all keys with that name. Return the number of matching keys."""
    with engine.begin() as connection:
        revoked_count = connection.execute(
            api_keys.update()
            .where((api_keys.c.id == id_or_name) | (api_keys.c.name == id_or_name))
            .values(revoked=True)
        ).rowcount
    if not revoked_count:
        raise NotFoundError("no key has that id or name. See `foretrace keys list`.")
    return revoked_count


class ApiKeyCache:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._scopes_by_digest: dict[str, Collection[str]] = {}
        self._revoked_digests: set[str] = set()
        self._last_refresh_at = 0.0

    def __len__(self) -> int:
        return len(self._scopes_by_digest)

    def refresh_keys(self) -> None:
        keys = list_keys(self._engine)
        self._scopes_by_digest = {
            key.digest: SCOPES if "admin" in key.scopes else key.scopes for key in keys if not key.revoked
        }
        self._revoked_digests = {key.digest for key in keys if key.revoked}

    def describe_invalid_key(self, key: bytes) -> str:
        """Return why `key` is rejected. Only a client that sends the complete key learns of its revocation."""
        if not key:
            return "Send an API key as 'Authorization: Bearer KEY'."
        if not KEY_PATTERN.fullmatch(key):
            return "The API key is malformed: expected 'ft_' followed by exactly 73 characters."
        return "The API key has been revoked." if _hash_key(key) in self._revoked_digests else "The API key is unknown."

    async def get_scopes(self, key: bytes) -> Collection[str] | None:
        """Return the scopes of `key`, or None if it is invalid.

        A cached key needs no database query. An unknown key may have just been created, so it triggers a refresh, at
        most once per `MIN_REFRESH_INTERVAL_SECONDS`.
        """
        digest = _hash_key(key)
        if (
            digest not in self._scopes_by_digest
            and key.startswith(b"ft_")
            and time.monotonic() > self._last_refresh_at + MIN_REFRESH_INTERVAL_SECONDS
        ):
            self._last_refresh_at = float("inf")  # prevents concurrent refreshes
            with contextlib.suppress(*DATABASE_UNAVAILABLE_ERRORS):
                try:
                    await asyncio.to_thread(self.refresh_keys)
                finally:
                    self._last_refresh_at = time.monotonic()
        return self._scopes_by_digest.get(digest)
