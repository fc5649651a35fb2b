"""`source.fetch`: the SFTP server that a feed's files are copied from."""

from typing import NamedTuple, Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from lake_assets.config.base import SettingError, Settings


class SftpAddress(NamedTuple):
    """The parts of an `sftp://` URL."""

    user: str
    host: str
    port: int
    folder: str
    """`.` is the folder that the user starts in."""


def _address(url: str) -> SftpAddress:
    wrong = ValueError("give a URL such as sftp://user@host:22/folder")
    try:
        parts = urlsplit(url)
        port = parts.port or 22
    except ValueError:  # its text may quote a password
        raise wrong from None
    if parts.password is not None:
        raise ValueError("a URL is shown in messages, so give the password as `password`")
    if parts.scheme != "sftp" or not (parts.username and parts.hostname) or {*"?#"} & {*url}:
        raise wrong
    path = unquote(parts.path)
    if not path or f"{path}/".startswith("/~/"):
        path = f".{path[2:]}"
    return SftpAddress(unquote(parts.username), parts.hostname, port, path.rstrip("/") or "/")


class Fetch(Settings):
    """An SFTP folder whose finished files are copied into the source, once each."""

    url: str
    """`sftp://user@host:22/folder`. A folder in the user's home is `/~/folder`."""
    private_key_path: str | None = None
    """The user's private key."""
    private_key_password: SecretStr | None = None
    """The key's passphrase."""
    password: SecretStr | None = None
    """In place of a key, or as well if the server wants both."""
    known_hosts: str = "~/.ssh/known_hosts"
    """A file in OpenSSH's format that has the server's key. No other key is accepted."""
    delete: bool = False
    """Delete each file from the server once its copy is durable."""
    settle_seconds: int = Field(default=60, ge=0)
    """A file is finished when it has not changed for so long. Deleting waits ten times as long."""
    poll_seconds: int = Field(default=60, ge=10)
    """How often Dagster's sensor logs in to look."""

    @property
    def address(self) -> SftpAddress:
        return _address(self.url)

    @field_validator("url")
    @classmethod
    def _is_sftp(cls, url: str) -> str:
        _address(url)
        return url

    @model_validator(mode="after")
    def _can_log_in(self) -> Self:
        if not (self.private_key_path or self.password):
            raise SettingError("this needs `private_key_path` or `password`")
        return self
