"""Works out a table's new files from the curated log, touching as few as it can."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from urllib.parse import quote

import polars as pl

from lake_assets.engines import parquet
from lake_assets.engines.engine import Engine
from lake_assets.engines.files import Bounds, DataFile
from lake_assets.engines.ranking import Ranking
from lake_assets.schema.names import DELIVERY

KEYS_PER_BUCKET = 12_000_000
CONTESTED_KEYS_AT_ONCE = 500_000
LONGEST_FOLDER_VALUE = 120


@dataclass(frozen=True)
class TableWriter:
    """Writes files of one Delta table."""

    writer: parquet.Writer
    columns: Mapping[str, str]
    partition_by: Sequence[str]

    def read(self, file: DataFile, columns: Sequence[str] = ()) -> pl.DataFrame:
        wanted = {name: self.columns[name] for name in columns or self.columns}
        return parquet.read(self.writer.store, file, wanted)

    def write(self, rows: pl.DataFrame) -> list[DataFile]:
        if not self.partition_by:
            return [self.writer.write(rows)] if rows.height else []
        files = []
        for part in rows.partition_by(self.partition_by):
            values = {name: _partition_text(part[name]) for name in self.partition_by}
            folder = "".join(f"{name}={_folder_text(text)}/" for name, text in values.items())
            files.append(replace(self.writer.write(part, folder), partition=values))
        return files

    def adopt(self, file: DataFile) -> list[DataFile]:
        """A curated file's bytes become the table's, without being encoded again."""
        if self.partition_by:
            return self.write(self.read(file))
        name = self.writer.new_name()
        self.writer.store.copy(file.name, name)
        return [replace(file, name=name)]

    def only(self, job: tuple[DataFile, int]) -> list[DataFile]:
        file, delivery = job
        if len(file.deliveries) == 1:
            return self.adopt(file)
        return self.write(self.read(file).filter(pl.col(DELIVERY) == delivery))

    def join(self, files: Sequence[DataFile]) -> list[DataFile]:
        return self.write(pl.concat([self.read(file) for file in files]))


@dataclass(frozen=True)
class Keys:
    """A set of keys, staged as Parquet so that any task can read it."""

    table: TableWriter
    key: Sequence[str]
    files: Sequence[DataFile]
    _read: dict[str, pl.DataFrame] = field(default_factory=dict)

    def near(self, files: Sequence[DataFile]) -> list[DataFile]:
        return [file for file in files if self._near(file)]

    def found_in(self, file: DataFile) -> pl.Series | None:
        """Which of a file's rows have one of the keys, at the cost of its key columns."""
        if not (near := self._near(file)):
            return None
        own = self.table.read(file, self.key)
        found = reduce(or_, (_has_key(own, self._keys_in(f), self.key) for f in near))
        return found if found.any() else None

    def remove_from(self, file: DataFile) -> list[DataFile] | None:
        """The files that take its place, or None if it holds none of the keys."""
        if (found := self.found_in(file)) is None:
            return None
        return [] if found.all() else self.table.write(self.table.read(file).filter(~found))

    def take_from(self, file: DataFile) -> list[DataFile]:
        if (found := self.found_in(file)) is None:
            return []
        return self.table.write(self.table.read(file).filter(found))

    def _keys_in(self, staged: DataFile) -> pl.DataFrame:
        if staged.name not in self._read:
            self._read[staged.name] = self.table.read(staged, self.key)
        return self._read[staged.name]

    def _near(self, file: DataFile) -> list[DataFile]:
        return [f for f in self.files if file.may_overlap(_key_bounds(f.bounds, self.key))]


@dataclass(frozen=True)
class Merge:
    """Most new keys have one logged row that matters. Only the rest are read whole and ranked."""

    table: TableWriter
    scratch: parquet.Writer
    ranking: Ranking
    new: Sequence[DataFile]
    rivals: Sequence[DataFile]
    list_touched: bool

    def run(self, engine: Engine) -> tuple[list[DataFile], Keys]:
        """The files to add, and the keys whose old rows must go."""
        count = math.ceil(sum(file.rows for file in self.new) / KEYS_PER_BUCKET)
        buckets = engine.map(self._contest, [(number, count) for number in range(count)])
        touched, contested, ranked = ([f for b in buckets for f in b[part]] for part in range(3))
        lone = _Uncontested(self.ranking, Keys(self.table, self.ranking.key, contested))
        added = ranked + [file for files in engine.map(lone, self.new) for file in files]
        return added, Keys(self.table, self.ranking.key, touched)

    def _contest(self, bucket: tuple[int, int]) -> tuple[list[DataFile], ...]:
        key, (number, count) = self.ranking.key, bucket
        own = pl.struct(key).hash() % count == number if count > 1 else pl.lit(True)
        keys = pl.concat([self.table.read(file, key).filter(own) for file in self.new])
        if keys.is_empty():
            return [], [], []
        bounds = parquet.bounds_of(keys, key)
        rivals = [file for file in self.rivals if file.may_overlap(bounds)]
        met = [_matching(self.table.read(file, key), keys, key) for file in rivals]
        rivals = [file for file, found in zip(rivals, met, strict=True) if found.height]
        contested = pl.concat([repeated_keys(keys), *met]).unique().sort(key)
        touched = [self.scratch.write(keys)] if self.list_touched else []
        staged, ranked = [], []
        for some in contested.iter_slices(CONTESTED_KEYS_AT_ONCE):
            staged.append(self.scratch.write(some))
            bounds = _key_bounds(staged[-1].bounds, key)
            rows = [
                _matching(
                    parquet.read(self.scratch.store, file, self.ranking.log_columns), some, key
                )
                for file in (*rivals, *self.new)
                if file.may_overlap(bounds)
            ]
            ranked += self.table.write(self.ranking.resolve(pl.concat(rows)))
        return touched, staged, ranked


@dataclass(frozen=True)
class _Uncontested:
    ranking: Ranking
    contested: Keys

    def __call__(self, file: DataFile) -> list[DataFile]:
        table, found = self.contested.table, self.contested.found_in(file)
        if found is None and self.ranking.stores_rows_as_logged:
            return table.adopt(file)
        if found is not None and found.all():
            return []
        rows = parquet.read(table.writer.store, file, self.ranking.log_columns)
        if found is not None:
            rows = rows.filter(~found)
        return table.write(self.ranking.resolve_lone(rows))


def _matching(rows: pl.DataFrame, keys: pl.DataFrame, key: Sequence[str]) -> pl.DataFrame:
    """A join would gather every column row by row; a filter copies them in runs."""
    return rows.filter(_has_key(rows, keys, key))


def _has_key(rows: pl.DataFrame, keys: pl.DataFrame, key: Sequence[str]) -> pl.Series:
    places = rows.select(key).with_row_index("#at").join(keys, on=key, how="semi")["#at"]
    return pl.repeat(False, rows.height, eager=True).scatter(places.sort(), True)


def repeated_keys(keys: pl.DataFrame) -> pl.DataFrame:
    """Keys that occur twice. Sorting numbers is far leaner than a hash table of the keys."""
    plain = keys.width == 1 and keys.dtypes[0].is_integer()
    marks = keys.to_series() if plain else keys.hash_rows()
    ordered = marks if marks.is_sorted() else marks.sort()
    twice = ordered.filter(ordered == ordered.shift())
    # Two keys with one hash are merely ranked without need.
    return keys.filter(marks.is_in(twice.implode())) if len(twice) else keys.clear()


def _key_bounds(bounds: Bounds, key: Sequence[str]) -> Bounds:
    return {name: bounds[name] for name in key if name in bounds}


def _partition_text(column: pl.Series) -> str | None:
    first = column.head(1)
    if column.dtype == pl.Datetime:
        return first.dt.strftime("%Y-%m-%d %H:%M:%S%.6f").item()
    return first.cast(pl.String).item()


def _folder_text(text: str | None) -> str:
    if text is None:
        return "__HIVE_DEFAULT_PARTITION__"
    quoted = quote(text, safe="")
    if len(quoted) > LONGEST_FOLDER_VALUE:  # readers take the value from the log
        return hashlib.sha256(text.encode()).hexdigest()
    return quoted
