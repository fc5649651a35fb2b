"""Compares a delivery with the checksums that its manifest states."""

import fnmatch
import hashlib
import re
from collections.abc import Collection, Iterator, Sequence
from posixpath import basename, splitext
from typing import NamedTuple

import polars as pl

from lake_assets.errors import Unreadable, as_setting
from lake_assets.escaping import one_line
from lake_assets.reading import limits
from lake_assets.reading.detection import unwrapped_name
from lake_assets.reading.inputs import Input, RawFile
from lake_assets.reading.settings import ReadSettings
from lake_assets.reading.unpacking.members import is_readme
from lake_assets.reading.unpacking.unpacker import Layer, Unpacker

_ALGORITHMS = {32: "md5", 40: "sha1", 64: "sha256", 128: "sha512"}
"""By the length of a checksum in hexadecimal."""
_CHECKSUM = re.compile(r"(?:(?:md5|sha-?\d+)[:=])?([0-9a-f]+)")
_ALGORITHM_FIELD = re.compile(r"(?:.*_)?(?:md_?5|sha_?(?:1|256|512))(?:_?(?:sum|checksum|hash))?")
_VAGUE_FIELD = re.compile(r"(?:.*_)?(?:check_?sum|hash|digest)(?:_value)?")
_CHECKSUM_FILE = re.compile(r"\.(?:md5|sha(?:1|256|512))(?:sum)?$", re.IGNORECASE)
_NUMBER = re.compile(r"\d+")


class _Statement(NamedTuple):
    """A row of a manifest."""

    words: set[str]
    """Its values, one of which may name a file."""
    checksums: list[str]


def verify_checksums(
    source: Input, manifest: pl.DataFrame, field: str | None, is_own: bool, is_folder: bool
) -> None:
    """Raises Unreadable unless each data file, or a container around it, has its stated checksum.

    `field` is `source.checksum`. The files are read only if the manifest states a checksum.
    If it `is_own`, and so describes no other delivery, each part that it lists must be there.
    """
    statements = [] if field == "none" else list(_statements(manifest, field))
    stated = {checksum for statement in statements for checksum in statement.checksums}
    if not stated:
        if field not in (None, "none"):
            raise Unreadable(f"its manifest states no checksum in `{field}`")
        if not field and _CHECKSUM_FILE.search(source.settings.manifest or ""):
            raise Unreadable(
                "its checksum file states no checksum; ask for it again, or to check none, set "
                + as_setting("source.checksum", "none")
            )
        return
    algorithms = {_ALGORITHMS[len(checksum)] for checksum in stated}
    files = [each for raw in source.files for each in _layers_of(raw, source.settings, algorithms)]
    for layers in files:
        found = _checksums(layers)
        if own := [each for each in _statements_of(layers, statements) if each.checksums]:
            matches = all(found.intersection(each.checksums) for each in own)
        else:
            matches = not found.isdisjoint(stated)
        if not matches:
            raise Unreadable(
                f"the checksum of {one_line(layers[-1].name)} is not one that its manifest "
                "states for it; ask for it again"
            )
    if is_own and (missing := _missing_parts(files, statements, source.settings.member, is_folder)):
        raise Unreadable(
            f"it lacks {missing:,} of the parts that its manifest lists; ask for it again"
        )


def _statements_of(layers: Sequence[Layer], statements: Sequence[_Statement]) -> list[_Statement]:
    """Returns the rows that name a file best: `east/a.csv` is not also `west/a.csv`."""
    names = _names(layers)
    named = [(each, frozenset(used)) for each in statements if (used := each.words & names)]
    with_checksums = {used for each, used in named if each.checksums}
    return [each for each, used in named if not any(used < other for other in with_checksums)]


def _missing_parts(
    files: Sequence[Sequence[Layer]],
    statements: Sequence[_Statement],
    member: str | None,
    is_folder: bool,
) -> int:
    """Counts the rows whose file would have been read with the others, had it come."""
    found = {checksum for layers in files for checksum in _checksums(layers)}
    names = {basename(layer.name).lower() for layers in files for layer in layers}
    endings = {splitext(layers[-1].name)[1].lower() for layers in files}
    numbered = {_NUMBER.sub("0", name) for name in names}

    def is_part(word: str) -> bool:
        if is_folder and _NUMBER.sub("0", word) in numbered:
            return True
        is_chosen = member is not None and fnmatch.fnmatchcase(word, member.lower())
        return is_chosen and splitext(word)[1] in endings and not is_readme(word)

    return sum(
        any(map(is_part, each.words))
        for each in statements
        if each.checksums and found.isdisjoint(each.checksums)
    )


def _checksums(layers: Sequence[Layer]) -> set[str]:
    return {hasher.hexdigest() for layer in layers for hasher in layer.hashers}


def _statements(manifest: pl.DataFrame, field: str | None) -> Iterator[_Statement]:
    names = manifest.columns
    sure = [n for n in names if (n == field if field else _ALGORITHM_FIELD.fullmatch(n))]
    # These may hold a total of some column instead, which is for a rule to check.
    vague = [] if field else [n for n in names if n not in sure and _VAGUE_FIELD.fullmatch(n)]
    for row in manifest.iter_rows(named=True):
        values = {name: value.strip().lower() for name, value in row.items() if value}
        checksums = []
        for name in filter(values.get, (*sure, *vague)):
            if (found := _CHECKSUM.fullmatch(values[name])) and len(found[1]) in _ALGORITHMS:
                checksums.append(found[1])
            elif name in sure:
                raise Unreadable(
                    f"`{name}` in its manifest is not MD5, SHA-1, SHA-256 or SHA-512 in "
                    f"hexadecimal; to check none, set {as_setting('source.checksum', 'none')}"
                )
        paths = set(map(_as_path, values.values()))
        yield _Statement(paths | set(map(basename, paths)), checksums)


def _layers_of(
    raw: RawFile, settings: ReadSettings, algorithms: Collection[str]
) -> list[Sequence[Layer]]:
    """Returns for each data file its hashed layers, from the delivered file inwards."""
    with raw.open() as stream:
        hashers = []
        for algorithm in algorithms:
            stream.seek(0)
            hasher = hashlib.new(algorithm, usedforsecurity=False)
            while piece := stream.read(limits.MEGABYTE):
                hasher.update(piece)
            hashers.append(hasher)
        with Unpacker(raw, stream, settings, algorithms) as unpacker:
            return [(Layer(raw.name, hashers), *each.layers) for each in unpacker.data_files()]


def _names(layers: Sequence[Layer]) -> set[str]:
    """Returns what a manifest may call the innermost layer, or one around it."""
    names = [basename(layer.name).lower() for layer in layers]
    plain = unwrapped_name(names[-1])
    return {*names, plain, splitext(plain)[0], *(_as_path(layer.name) for layer in layers)}


def _as_path(text: str) -> str:
    return text.lower().replace("\\", "/").removeprefix("./")
