"""Turns a file's bytes into UTF-8, and counts their lines."""

import codecs
from collections.abc import Iterable, Iterator

from lake_assets.errors import Unreadable, as_setting


def is_utf8(encoding: str) -> bool:
    return encoding in ("utf-8", "utf-8-sig")


def as_utf8(pieces: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    """Yields the pieces as UTF-8, with no byte-order mark. UTF-8 itself is checked when parsed."""
    recoded = pieces if is_utf8(encoding) else map(str.encode, as_text(pieces, encoding))
    for index, piece in enumerate(recoded):
        yield piece if index else piece.removeprefix(codecs.BOM_UTF8)


def as_text(pieces: Iterable[bytes], encoding: str = "UTF-8") -> Iterator[str]:
    """Yields the pieces decoded. Raises Unreadable, naming the line, for a wrong encoding."""
    line = 1
    try:
        for text in codecs.iterdecode(pieces, encoding):
            line += text.count("\n")
            yield text
    except UnicodeDecodeError as error:
        raise _wrong_encoding(line + error.object.count(b"\n", 0, error.start), encoding) from None
    except UnicodeError:
        raise _wrong_encoding(line, encoding) from None


def decoded(data: bytes, first_line: int) -> str:
    """Returns UTF-8 decoded. Raises Unreadable, naming the line, if it is not."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise _wrong_encoding(first_line + count_lines(data[: error.start]), "UTF-8") from None


def count_lines(data: bytes) -> int:
    """The line ends in `data`, of any of the three kinds."""
    lone_returns = data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else 0
    return data.count(b"\n") + lone_returns


def _wrong_encoding(line: int, encoding: str) -> Unreadable:
    return Unreadable(
        f"line {line} has bytes that are not {encoding}; "
        f"set the sender's encoding, such as {as_setting('source.encoding', 'cp1252')} or "
        + as_setting("source.encoding", "utf-16")
    )
