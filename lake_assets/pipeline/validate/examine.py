"""Hands deliveries to the engine, with all that the feed knows."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import takewhile

from lake_assets.config.feed import FeedSettings
from lake_assets.engines.blocks.model import BlockSpec
from lake_assets.engines.blocks.processor import omitted_by_bare_deletes
from lake_assets.engines.engine import Examination, ExaminedDelivery
from lake_assets.errors import FileChanged
from lake_assets.ledger.entries import Delivery, FeedSchema
from lake_assets.ledger.state import State
from lake_assets.pipeline.context import FeedContext
from lake_assets.pipeline.discover.originals import Original, is_unchanged
from lake_assets.pipeline.parallel import in_parallel
from lake_assets.pipeline.validate.hold_reasons import has_approved_quotes
from lake_assets.pipeline.validate.manifests import with_manifests
from lake_assets.pipeline.validate.references import references_of
from lake_assets.quality.inputs import FileInfo
from lake_assets.reading.inputs import Expectation, Input, RawFile
from lake_assets.reading.outputs import Reading
from lake_assets.reading.partition_folders import partition_values
from lake_assets.schema.columns import Column
from lake_assets.schema.names import OP
from lake_assets.schema.types import is_nested
from lake_assets.services.storage import Store, StoredFile

FETCH_AHEAD_BYTES = 256 << 20


def declared_columns(settings: FeedSettings) -> list[Column]:
    return [
        Column(name, column.type or "string", column.required, blank=column.type is None)
        for name, column in settings.columns.items()
        if name not in settings.derive and not (name == OP and settings.mode.has_operations)
    ]


def has_commas(schema: FeedSchema) -> bool:
    return any(column.commas for column in schema.agreed)


def expectation_of(settings: FeedSettings, state: State, as_text: frozenset[str]) -> Expectation:
    """Returns what a reader should know of the feed before it opens a file."""
    schema = state.schema
    declared = {name: column.type for name, column in settings.columns.items() if column.type}
    declared |= dict.fromkeys([*as_text, *([OP] if settings.mode.has_operations else [])], "string")
    agreed = schema.known_types
    aliases = {a: name for name, column in settings.columns.items() for a in column.aliases}
    named = [*settings.columns, *settings.key, *settings.mask, *declared, settings.order_by]
    return Expectation(
        declared=declared,
        agreed={name: kind for name, kind in agreed.items() if name not in declared},
        aliases={new: aliases.get(old, old) for new, old in state.renames.items()} | aliases,
        known=frozenset(filter(None, named)).union(column.name for column in schema.agreed),
        secretive=bool(settings.masks),
        decimal_commas=has_commas(schema),
        formats=settings.column_formats,
    )


def examine(
    ctx: FeedContext,
    state: State,
    originals: Mapping[int, Original],
    as_text: frozenset[str],
    moment: str,
) -> Examination:
    """Reads and measures deliveries. One that changed meanwhile has no findings."""
    expectation = expectation_of(ctx.settings, state, as_text)
    deliveries = [state.deliveries[id] for id in originals]
    spec = BlockSpec(
        settings=ctx.settings,
        ruleset=ctx.feed.ruleset,
        expectation=expectation,
        writer=ctx.staging_writer(),
        files={delivery.id: delivery.file for delivery in deliveries},
        loaded_at={
            d.id: datetime.fromisoformat(
                d.loaded_at if d.replay_reason in ("rebuild", "restore") else moment
            )
            for d in deliveries
        },
        snapshots=frozenset(delivery.id for delivery in deliveries if delivery.is_full_load),
        ignore_added=ctx.settings.drift.added == "ignore" and bool(state.schema.agreed),
        mask_key=ctx.feed.mask_key,
    )
    inputs = [_input(ctx.settings, delivery, originals[delivery.id]) for delivery in deliveries]
    if ctx.feed.engine.type == "local" and originals:
        inputs = _fetched(next(iter(originals.values()))[0], inputs)
    inputs, refused = with_manifests(ctx, deliveries, inputs)
    exam = ctx.engine.examine(inputs, spec, references_of(ctx)) if inputs else Examination({})
    exam.deliveries |= {id: unreadable(cause) for id, cause in refused.items()}
    # The field names of a masked column are as secret as its values, so they must be in no type.
    found = (column for examined in exam.deliveries.values() for column in examined.reading.columns)
    masked = ctx.settings.masks.keys() - expectation.declared.keys()
    if nested := {c.name for c in found if c.name in masked and is_nested(c.type)}:
        return examine(ctx, state, originals, as_text | nested, moment)
    for id, (store, files) in originals.items():
        if is_unchanged(store, files):
            _complete_bare_deletes(ctx.settings, expectation, exam.deliveries[id])
        else:
            del exam.deliveries[id]
    return exam


def _complete_bare_deletes(
    settings: FeedSettings, expectation: Expectation, examined: ExaminedDelivery
) -> None:
    reading = examined.reading
    omitted = omitted_by_bare_deletes(settings, expectation, reading.read_as)
    if omitted and examined.summary.only_deletes:
        blank = (Column(name, kind, blank=True) for name, kind in omitted.items())
        examined.reading = replace(
            reading, columns=(*reading.columns, *blank), read_as={**reading.read_as, **omitted}
        )


def unreadable(cause: str) -> ExaminedDelivery:
    return ExaminedDelivery(Reading(unreadable=cause))


def _input(settings: FeedSettings, delivery: Delivery, original: Original) -> Input:
    store, files = original
    source, positions = (
        settings.source,
        tuple(n for n in settings.columns if n not in settings.derive),
    )
    if delivery.in_full_load_dir and source.full_load:
        source = source.model_copy(update={"header": source.full_load.header})
    if has_approved_quotes(delivery):
        source = source.model_copy(update={"multiline": True})
    if settings.mode.has_operations and positions[:1] == (OP,):
        positions = positions[1:]
    return Input(
        id=delivery.id,
        files=tuple(RawFile(f.name, f.size, partial(store.open, f.name, f.etag)) for f in files),
        settings=source,
        positions=positions,
        optional_positions=len(
            [*takewhile(lambda n: not settings.columns[n].required, positions[::-1])]
        ),
        optional=frozenset(n for n in positions if not settings.columns[n].required),
        partitions=partition_values(delivery.stored_files[0].name),
    )


def _fetched(store: Store, inputs: list[Input]) -> list[Input]:
    """Returns the inputs with small remote files fetched ahead, side by side."""
    files = [file for input in inputs for file in input.files]
    if store.local_path("") or sum(file.size for file in files) > FETCH_AHEAD_BYTES:
        return inputs

    def fetch(file: RawFile) -> RawFile:
        with file.open() as stream:
            return replace(file, open=partial(io.BytesIO, stream.read()))

    fetched = iter(in_parallel(store, fetch, files))
    return [replace(i, files=tuple(next(fetched) for _ in i.files)) for i in inputs]


def file_infos(store: Store, files: Sequence[StoredFile]) -> list[FileInfo]:
    return [
        FileInfo(
            store.url(file.name),
            file.size,
            datetime.fromtimestamp(file.modified, UTC),
            partial(store.open, file.name, file.etag),
        )
        for file in files
    ]


def files_at(ctx: FeedContext, location: str) -> list[FileInfo]:
    """Returns the files at a path that a file rule names."""
    folder, _, name = ctx.services.project.locate(location).rpartition("/")
    store = ctx.services.store(folder)
    try:
        return file_infos(store, list(store.list(name)) or list(filter(None, [store.stat(name)])))
    except FileChanged:
        return []
