"""Finds the keys that repeat among many files, from eight bytes a key."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from lake_assets.engines import parquet
from lake_assets.engines.files import DataFile
from lake_assets.engines.sorting import in_batches
from lake_assets.services.storage import Store

KEYS_PER_BUCKET = 12_000_000


@dataclass(frozen=True)
class Bucket:
    """The share of all keys that one task deals with."""

    number: int
    count: int

    def own(self, keys: pl.DataFrame) -> pl.DataFrame:
        if self.count == 1:
            return keys
        return keys.filter(marks_of(keys).hash() % self.count == self.number)

    def repeated(self, frames: Iterable[pl.DataFrame]) -> pl.Series:
        """The sorted marks that occur twice among its keys. Sorting is leaner than a hash table."""
        pieces = (marks_of(self.own(keys)) for keys in frames)
        # All the rows of one key fall in one bucket, however many they are.
        marks = _sorted(pl.concat(map(_at_most_twice, pieces) if self.count > 1 else pieces))
        return marks.filter((marks == marks.shift()) & marks.ne_missing(marks.shift(2)))


def buckets_for(files: Sequence[DataFile]) -> list[Bucket]:
    count = math.ceil(sum(file.rows for file in files) / KEYS_PER_BUCKET)
    return [Bucket(number, count) for number in range(count)]


def marks_of(keys: pl.DataFrame) -> pl.Series:
    """A number for each key. Equal keys have equal marks, and very rarely so do others."""
    plain = keys.width == 1 and keys.dtypes[0].is_integer()
    return (keys.to_series().fill_null(0) if plain else keys.hash_rows()).alias("mark")


def has_mark(keys: pl.DataFrame, marks: pl.Series) -> pl.Series:
    """Which keys have one of the sorted marks, of which there is at least one."""
    own = marks_of(keys)
    if len(marks) <= len(own):
        return own.is_in(marks.implode())
    # Cheaper than a hash table of many marks, made anew for each small file.
    return marks.gather(marks.search_sorted(own, "left").clip(upper_bound=len(marks) - 1)) == own


def surplus_rows(store: Store, files: Sequence[DataFile], key: Mapping[str, str]) -> int:
    """How many rows have the key of an earlier row."""

    def keys() -> Iterator[pl.DataFrame]:
        return (parquet.read(store, file, key) for file in files)

    surplus = 0
    for bucket in buckets_for(files):
        if len(marks := bucket.repeated(keys())):
            seen: list[pl.DataFrame] = []
            for suspects in in_batches(some.filter(has_mark(some, marks)) for some in keys()):
                surplus += suspects.height
                seen = [pl.concat([*seen, suspects]).unique()]
            surplus -= seen[0].height
    return surplus


def _at_most_twice(marks: pl.Series) -> pl.Series:
    marks = _sorted(marks)
    return marks.filter(marks.ne_missing(marks.shift(2)))


def _sorted(marks: pl.Series) -> pl.Series:
    return marks if marks.is_sorted() else marks.sort()
