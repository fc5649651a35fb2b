"""Finds a delivery's manifest in the source: beside it, or inside it."""

import fnmatch
from collections.abc import Mapping
from functools import partial
from posixpath import basename, dirname, join

from lake_assets.errors import FileChanged, Unreadable
from lake_assets.pipeline.context import FeedContext
from lake_assets.reading.inputs import RawFile
from lake_assets.reading.unpacking.members import manifest_glob, manifest_name
from lake_assets.reading.unpacking.unpacker import Unpacker
from lake_assets.services.storage import Store, StoredFile

_MOST_REMEMBERED = 10_000
_looked_inside: dict[object, bool] = {}


def is_manifest(ctx: FeedContext, name: str) -> bool:
    template = ctx.settings.source.manifest
    return bool(
        template and fnmatch.fnmatchcase(basename(name).lower(), manifest_glob(template).lower())
    )


def manifest_paths(ctx: FeedContext, delivery: str, is_folder: bool = False) -> list[str]:
    """Returns where a delivery's manifest may lie: beside it, or inside a folder."""
    if not (template := ctx.settings.source.manifest):
        return []
    name = manifest_name(template, delivery)
    folders = [dirname(delivery), *([delivery] if is_folder and delivery != "." else [])]
    return [join(folder, name) for folder in folders]


def find_beside(
    ctx: FeedContext,
    store: Store,
    delivery: str,
    is_folder: bool,
    listed: Mapping[str, StoredFile] | None = None,
) -> StoredFile | None:
    """Returns a delivery's manifest. `listed` saves asking the store for those that it has."""
    paths, listed = manifest_paths(ctx, delivery, is_folder), listed or {}
    return next(filter(None, (listed.get(path) or store.stat(path) for path in paths)), None)


def needs_none_beside(ctx: FeedContext, store: Store, file: StoredFile) -> bool:
    """Whether a file holds its manifest, or is so faulty that a run should say so at once."""
    key = (store.url(file.name), file.etag, ctx.fingerprint)
    if key not in _looked_inside:
        if len(_looked_inside) >= _MOST_REMEMBERED:
            _looked_inside.clear()
        raw = RawFile(file.name, file.size, partial(store.open, file.name, file.etag))
        try:
            with raw.open() as stream, Unpacker(raw, stream, ctx.settings.source) as unpacker:
                _looked_inside[key] = bool(unpacker.manifests())
        except Unreadable:
            _looked_inside[key] = True
        except FileChanged:
            return False
    return _looked_inside[key]
