"""Encrypts the secrets of a request for as long as its run is stored open."""

import base64
import hashlib
import json
import os
import secrets
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING

from planfold_graphs.errors import ConfigError

if TYPE_CHECKING:
    from cryptography.fernet import Fernet


class Vault:
    """Without a `key` it makes one, in `key_file` or else in memory."""

    def __init__(self, key: str | None = None, key_file: Path | None = None) -> None:
        self._key = key or (None if key_file else secrets.token_urlsafe())
        self._key_file = key_file

    def seal(self, values: dict[str, str]) -> str | None:
        return self._cipher.encrypt(json.dumps(values).encode()).decode() if values else None

    def open(self, sealed: str | None) -> dict[str, str]:
        if sealed is None:
            return {}
        from cryptography.fernet import InvalidToken

        try:
            return dict(json.loads(self._cipher.decrypt(sealed)))
        except InvalidToken:
            message = "The run's secrets were stored under another key."
            raise ConfigError(f"{message} Give every process the same `secret_key`.") from None

    @cached_property
    def _cipher(self) -> "Fernet":
        from cryptography.fernet import Fernet

        text = self._key or self._own_key()
        # Slow on purpose, since an operator's key may be a phrase that can be guessed.
        key = hashlib.scrypt(text.encode(), salt=b"planfold secrets", n=2**14, r=8, p=1, dklen=32)
        return Fernet(base64.urlsafe_b64encode(key))

    def _own_key(self) -> str:
        path = self._key_file
        assert path is not None
        try:
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                # Only its user can read a temporary file, and of two links the first stays.
                with NamedTemporaryFile("w", dir=path.parent) as new, suppress(FileExistsError):
                    new.write(secrets.token_urlsafe())
                    new.flush()
                    os.fsync(new.fileno())
                    os.link(new.name, path)
            return path.read_text()
        except OSError as error:
            message = f"There is no key for `secrets`, and none can be kept in {path}"
            raise ConfigError(f"{message}: {error.strerror}. Set `secret_key`.") from None
