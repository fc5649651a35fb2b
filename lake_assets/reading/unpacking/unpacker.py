"""Opens a file's containers, however they nest, within the limits on what they may unpack to."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple, Self, cast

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
from lake_assets.reading.detection import container_of, unwrapped_name
from lake_assets.reading.inputs import RawFile
from lake_assets.reading.settings import ReadSettings
from lake_assets.reading.unpacking.members import (
    data_matching,
    manifest_glob,
    manifests_for,
    matching,
    only_data_file,
)

_HEAD_BYTES = 4096


class Layer(NamedTuple):
    """One level of a file's containers, and the hashes of its bytes."""

    name: str
    hashers: Sequence[Any]


@dataclass(frozen=True)
class Content:
    """A file, or what a container holds."""

    name: str
    stream: BinaryIO
    head: bytes
    layers: tuple[Layer, ...] = ()
    """What was unpacked to reach it, itself included."""
    is_signed: bool = False
    """It is inside a container that checks the sender's signature."""
    is_chosen: bool = False
    """It is a member that was sought by name, or is inside one."""


Choice = tuple[Sequence[Member], bool]
"""The members to open, and whether they are what was sought."""
Chooser = Callable[[Sequence[Member], Content], Choice]


class Unpacker:
    """The files inside one delivered file.

    Use it as a context manager: a refusal of the content then gives way to any fault of its
    containers, which is the likelier cause, and which shows only at their end.
    """

    def __init__(
        self,
        raw: RawFile,
        stream: BinaryIO,
        settings: ReadSettings,
        algorithms: Collection[str] = (),
    ) -> None:
        """Each layer is hashed by the `algorithms`, as it is read."""
        stream.seek(0)
        self._file = Content(raw.name, stream, stream.read(_HEAD_BYTES))
        self._size, self._settings, self._algorithms = raw.size, settings, algorithms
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
        for content in self._files_in(self._file, self._choose_data):
            if decrypt and decrypt.signed_by and not content.is_signed:
                raise Unreadable(
                    "it is not a signed OpenPGP message, which source.decrypt.signed_by asks for"
                )
            yield content

    def manifests(self) -> list[bytes]:
        """Returns the manifests in the file's archive. Any other file is left unread."""
        found = []
        for content in self._files_in(self._file, self._choose_manifests):
            if not content.is_chosen:
                break
            found.append(_small(content))
        return found

    def as_manifest(self) -> list[bytes]:
        """Returns the content of a file that is itself a manifest."""
        contents = self._files_in(self._file, lambda members, _: (matching(members, "*"), True))
        return list(map(_small, contents))

    def _files_in(self, content: Content, choose: Chooser) -> Iterator[Content]:
        container = container_of(content.head)
        if isinstance(container, Wrapper):
            yield from self._files_in(self._unwrap(content, container), choose)
            self._finish_last()
            return
        if container and container.seeks and content.layers:
            content = replace(content, stream=in_memory(content.stream))
        if container is None or (members := self._list(content, container)) is None:
            yield content
            return
        chosen, is_chosen = choose(members, content)
        if content.layers and any(a.offset > b.offset for a, b in pairwise(chosen)):
            # Each step back would unpack the archive again from its start.
            chosen, _ = choose(container.members(in_memory(content.stream)) or [], content)
        for member in chosen:
            self._member = member.name
            inner = self._enter(content, member.name, member.open)
            yield from self._files_in(replace(inner, is_chosen=is_chosen), choose)
            self._finish_last()
        self._member = None

    def _choose_data(self, members: Sequence[Member], archive: Content) -> Choice:
        template, pattern = self._settings.manifest, self._settings.member
        manifests = set(matching(members, manifest_glob(template)) if template else ())
        members = [member for member in members if member not in manifests]
        if pattern and (found := data_matching(members, pattern)):
            return found, True
        return [only_data_file(members, None if archive.is_chosen else pattern)], archive.is_chosen

    def _choose_manifests(self, members: Sequence[Member], archive: Content) -> Choice:
        data = matching(members, self._settings.member or "*")
        if found := manifests_for(members, self._settings.manifest or "", archive.name, data):
            return found, True
        is_nested = len(members) == 1 and unwrapped_name(members[0].name) != members[0].name
        return members if is_nested else [], False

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
        layer = Layer(name, [hashlib.new(a, usedforsecurity=False) for a in self._algorithms])
        layers = (*outer.layers, layer)
        limits.check_container_depth(len(layers))
        self._open.append(stream := UnpackedStream(start, partial(self._note, layers)))
        return replace(
            outer, name=name, stream=cast(BinaryIO, stream), head=stream.head, layers=layers
        )

    def _note(self, layers: Sequence[Layer], data: bytes) -> None:
        """All the files at one depth count together, against the size that was delivered."""
        self._unpacked[len(layers)] += len(data)
        limits.check_unpacked(self._unpacked[len(layers)], self._size)
        for hasher in layers[-1].hashers:
            hasher.update(data)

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


def _small(manifest: Content) -> bytes:
    manifest.stream.seek(0)
    data = manifest.stream.read(limits.MAX_MANIFEST_BYTES + 1)
    limits.check_manifest(len(data))
    return data
