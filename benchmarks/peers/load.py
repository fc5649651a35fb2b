"""`python load.py FOLDER delta|duckdb append|upsert FILE_OR_FOLDER`: pandera, then dlt."""

import sys
from pathlib import Path

import dlt
import polars as pl
from dlt.destinations.impl.duckdb.configuration import DuckDbCredentials
from orders import read_valid

BATCH_ROWS = 500_000
NO_DOWNLOADS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def batches(source: Path):
    """Each file is judged alone, but small ones reach dlt together, which it takes faster."""
    paths = sorted(source.iterdir()) if source.is_dir() else [source]
    frame = pl.concat(map(read_valid, paths), rechunk=len(paths) > 1)
    for batch in frame.iter_slices(BATCH_ROWS):
        yield batch.with_columns(email=pl.lit("*" * 10), ssn=pl.lit("*" * 10)).to_arrow()


def load(folder: Path, target: str, mode: str, source: Path) -> None:
    options = {}
    if target == "delta":
        destination = dlt.destinations.filesystem((folder / "lake").as_uri())
        options["table_format"], strategy = "delta", "upsert"
    else:
        database = DuckDbCredentials(str(folder / "warehouse.duckdb"), global_config=NO_DOWNLOADS)
        destination, strategy = dlt.destinations.duckdb(database), "delete-insert"
    if mode == "upsert":
        options["primary_key"] = "order_id"
        options["write_disposition"] = {"disposition": "merge", "strategy": strategy}
    pipeline = dlt.pipeline(
        "peer", str(folder / "pipelines"), destination=destination, dataset_name="shop"
    )
    pipeline.run(batches(source), table_name="orders", loader_file_format="parquet", **options)


if __name__ == "__main__":
    load(Path(sys.argv[1]), sys.argv[2], sys.argv[3], Path(sys.argv[4]))
