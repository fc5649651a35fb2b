"""Opens a file's containers, however they nest, within the limits on what they may unpack to."""

import glob
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import BinaryIO, Self, cast

from lake_assets.errors import Unreadable
from lake_assets.escaping import one_line
from lake_assets.reading import limits
from lake_assets.reading.containers import (
    Archive,
    Member,
    Opened,
    UnpackedStream,
    Wrapper,
    in_memory,
)
from lake_assets.reading.detection import container_of
from lake_assets.reading.inputs import RawFile
from lake_assets.reading.members import manifest_name, matching, only_data_file
from lake_assets.reading.settings import ReadSettings

_HEAD_BYTES = 4096


@dataclass(frozen=True)
class Content:
    """A file, or what a container holds."""

    name: str
    stream: BinaryIO
    head: bytes
    depth: int = 0
    is_signed: bool = False
    """It is inside a container that checks the sender's signature."""
    is_chosen: bool = False
    """It matched `source.member`, or is inside a member that did."""


class Unpacker:
    """The files inside one delivered file.

    Use it as a context manager: a refusal of the content then gives way to any fault of its
    containers, which is the likelier cause, and which shows only at their end.
    """

    def __init__(self, raw: RawFile, stream: BinaryIO, settings: ReadSettings) -> None:
        stream.seek(0)
        self._file = Content(raw.name, stream, stream.read(_HEAD_BYTES))
        self._size, self._settings = raw.size, settings
        self._open: list[UnpackedStream] = []
        self._unpacked: Counter[int] = Counter()
        self._members = 0
        self._member: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if isinstance(error, Unreadable):
                self._raise_cause(error)
        finally:
            while self._open:
                self._open.pop().close()

    def data_files(self) -> Iterator[Content]:
        """Yields each data file, which must be read before the next is asked for."""
        decrypt = self._settings.decrypt
        for content in self._files_in(self._file):
            if decrypt and decrypt.signed_by and not content.is_signed:
                raise Unreadable(
                    "it is not a signed OpenPGP message, which source.decrypt.signed_by asks for"
                )
            yield content

    def _files_in(self, content: Content) -> Iterator[Content]:
        container = container_of(content.head)
        if isinstance(container, Wrapper):
            yield from self._files_in(self._unwrap(content, container))
            self._finish_last()
            return
        if container and container.seeks and content.depth:
            content = replace(content, stream=in_memory(content.stream))
        if container is None or (members := self._list(content, container)) is None:
            yield content
            return
        chosen, is_chosen = self._choose(members, content)
        if content.depth and any(a.offset > b.offset for a, b in pairwise(chosen)):
            # Each step back would unpack the archive again from its start.
            whole = in_memory(content.stream)
            whole.seek(0)
            chosen, _ = self._choose(container.members(whole) or [], content)
        for member in chosen:
            self._member = member.name
            inner = self._enter(content, member.name, member.open)
            yield from self._files_in(replace(inner, is_chosen=is_chosen))
            self._finish_last()
        self._member = None

    def _choose(self, members: Sequence[Member], archive: Content) -> tuple[list[Member], bool]:
        """Returns the members to read, and whether `source.member` has now had its match."""
        manifests = self._manifests(members, archive)
        members = [member for member in members if member not in manifests]
        pattern = self._settings.member
        if pattern and (found := matching(members, pattern)):
            return found, True
        return [only_data_file(members, None if archive.is_chosen else pattern)], archive.is_chosen

    def _manifests(self, members: Sequence[Member], archive: Content) -> list[Member]:
        if not (template := self._settings.manifest):
            return []
        return matching(members, glob.escape(manifest_name(template, archive.name)))

    def _list(self, content: Content, archive: Archive) -> list[Member] | None:
        content.stream.seek(0)
        members = archive.members(content.stream)
        self._members += len(members or ())
        limits.check_members(self._members)
        return members

    def _unwrap(self, packed: Content, wrapper: Wrapper) -> Content:
        def start() -> Opened:
            packed.stream.seek(0)
            return wrapper.open(packed.stream, self._settings)

        inner = self._enter(packed, packed.name, start)
        return replace(inner, is_signed=packed.is_signed or wrapper.verifies_sender)

    def _enter(self, outer: Content, name: str, start: Callable[[], Opened]) -> Content:
        depth = outer.depth + 1
        limits.check_container_depth(depth)
        self._open.append(stream := UnpackedStream(start, partial(self._count, depth)))
        return replace(
            outer, name=name, stream=cast(BinaryIO, stream), head=stream.head, depth=depth
        )

    def _count(self, depth: int, size: int) -> None:
        """All the files at one depth count together, against the size that was delivered."""
        self._unpacked[depth] += size
        limits.check_unpacked(self._unpacked[depth], self._size)

    def _finish_last(self) -> None:
        self._open[-1].verify()
        self._open.pop().close()

    def _raise_cause(self, error: Unreadable) -> None:
        while self._open:
            try:
                self._finish_last()
            except Unreadable as outer:
                error = outer
                self._open.pop().close()
        if self._member:
            error.args = (f"{one_line(self._member)}: {error}",)
        raise error from None
