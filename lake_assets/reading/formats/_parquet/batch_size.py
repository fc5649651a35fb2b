"""How much memory a Parquet file's rows can take. A few bytes can stand for gigabytes."""

from collections.abc import Iterable
from typing import Any

from lake_assets.reading import limits

_BYTES_A_CELL = 8
# A batch may take this many blocks if every one of its texts is its column's longest.
_WORST_CASE_BLOCKS = 8
_ROWS_TO_FIND_A_VALUE = 1024


def rows_per_batch(file: Any, groups: Iterable[int]) -> int:
    """How many rows to read at once. Raises Unreadable past the limits.

    `file` must be open so that its columns keep their dictionaries.
    """
    row_bytes = max((_row_bytes(file, group) for group in groups), default=1)
    return max(1, int(limits.BLOCK_BYTES / max(row_bytes, _BYTES_A_CELL)))


def _row_bytes(file: Any, group: int) -> float:
    stated = file.metadata.row_group(group)
    cells, worst = 0, 0
    for column in map(stated.column, range(stated.num_columns)):
        packed, unpacked = column.total_compressed_size, column.total_uncompressed_size
        limits.check_unpacked(unpacked, packed)
        limits.check_list_values(column.num_values - stated.num_rows, packed)
        cells += column.num_values
        if column.has_dictionary_page and column.physical_type.endswith("BYTE_ARRAY"):
            longest = unpacked
            if longest * column.num_values > limits.BLOCK_BYTES:
                longest = _longest_entry(file, group, column.path_in_schema)
            worst += longest * column.num_values
    size = max(stated.total_byte_size, _BYTES_A_CELL * cells, worst / _WORST_CASE_BLOCKS)
    return float(size / stated.num_rows) if stated.num_rows else 0


def _longest_entry(file: Any, group: int, path: str) -> int:
    import pyarrow as pa
    import pyarrow.compute as pc

    for batch in file.iter_batches(_ROWS_TO_FIND_A_VALUE, [group], [path], use_threads=False):
        values = batch.column(0)
        while pa.types.is_nested(values.type):
            values = values.field(0) if pa.types.is_struct(values.type) else values.values
        if not pa.types.is_dictionary(values.type):
            return int(getattr(values.type, "byte_width", 0))
        if len(values.dictionary):
            return int(pc.max(pc.binary_length(values.dictionary)).as_py())
    return 0
