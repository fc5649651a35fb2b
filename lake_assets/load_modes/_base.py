"""What a load mode tells the pipeline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class LoadMode:
    """How a delivery changes the table. The pipeline asks these traits, and never the name."""

    ordered: bool = True
    """The order of deliveries matters: none overtakes an earlier one, and a late one is held."""
    keyed: bool = False
    """The table has the highest ranked row of each `key`. Later files wait behind a held one."""
    has_operations: bool = False
    """The `op` column says whether a row is an insert, an update or a delete."""
    whole_table: bool = False
    """Each delivery is the whole table. So an empty one is held, and one that loads supersedes
    earlier held ones."""
    in_table: Callable[[Sequence[Any]], Sequence[Any]] | None = None
    """Picks the deliveries whose rows make the table from the loaded ones, which come in source
    order. The table is then made again after each load. By default all of them count."""
