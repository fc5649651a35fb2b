"""`source.decrypt`: where a feed's OpenPGP keys are."""

from pathlib import Path

from pydantic import PrivateAttr, SecretStr

from lake_assets.config.base import Settings
from lake_assets.errors import ConfigError
from lake_assets.reading.settings import PgpKeys


class Decrypt(Settings):
    """The OpenPGP keys that open a feed's files, and that must have signed them."""

    key_path: str
    """A file with your private key, or several, as `gpg --export-secret-keys` writes it."""
    passphrase: SecretStr | None = None
    """The private key's passphrase. Write it as `${NAME}`, and set that in `.env`."""
    signed_by: str | None = None
    """A file with the sender's public key, or several. What none of them signed is held."""
    _keys: PgpKeys | None = PrivateAttr(default=None)

    @property
    def keys(self) -> PgpKeys:
        return self._keys or self.read_keys(Path())

    def read_keys(self, folder: Path) -> PgpKeys:
        """Reads and keeps the keys, whose paths start from `folder`."""
        self._keys = PgpKeys(
            private=_read(folder, self.key_path, "key_path"),
            passphrase=self.passphrase.get_secret_value() if self.passphrase else "",
            signers=_read(folder, self.signed_by, "signed_by") if self.signed_by else None,
        )
        return self._keys


def _read(folder: Path, path: str, setting: str) -> bytes:
    try:
        return (folder / Path(path).expanduser()).read_bytes()
    except OSError as error:
        # The value is not shown, since it may be the key itself in place of its path.
        raise ConfigError(f"the file in `{setting}` cannot be read: {error.strerror}") from None
