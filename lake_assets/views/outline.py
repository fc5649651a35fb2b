"""How a feed's assets and checks are described and linked."""

from itertools import pairwise

from lake_assets.config.loading import Feed, Project
from lake_assets.views.records import Check, Outline, Stage

GATES = {
    "readable": ("unreadable", "Every file could be read as a table."),
    "schema_drift": ("drift", "No file changes the schema in a way that the feed holds."),
    "personal_data": ("personal_data", "No column that looks personal lacks a mask."),
}
"""By check, the kind of reason that fails it, and its description."""
_DESCRIPTIONS = {
    "raw": "Files as the sender left them.",
    "crawled": "The files' schema, and the verdicts on it and on their rows.",
    "curated": "Every row that passed, typed and masked, as Parquet.",
    "delta": "The Delta table.",
    "warehouse": "The warehouse table, which follows Delta.",
}


def outline_of(project: Project, feed: Feed) -> Outline:
    settings = project.settings
    kinds = {
        "raw": {"s3" if feed.source.startswith("s3://") else "file"},
        "crawled": {"glue" if settings.catalog.type == "glue" else "sqlite"},
        "curated": {"parquet", "spark" if feed.engine.type == "spark" else "polars"},
        "delta": {"deltalake"},
    }
    if settings.warehouse.type != "none":
        kinds["warehouse"] = {settings.warehouse.type}
    after = {stage: [(before, feed.name)] for before, stage in pairwise(kinds)}
    after["crawled"] += [("delta", other.name) for other in upstream_feeds(project, feed)]
    of_tables = _table_checks(feed)
    checks = {"crawled": _gate_checks(feed), "delta": of_tables, "warehouse": of_tables}
    stages = {
        stage: Stage(
            "\n\n".join(filter(None, [_DESCRIPTIONS[stage], feed.settings.description])),
            # A card in the graph shows only the feed's name, so a badge tells the stage.
            kinds[stage] | ({stage} - {"delta"}),
            after.get(stage, ()),
            checks.get(stage, ()),
        )
        for stage in kinds
    }
    expect = feed.settings.expected_within or feed.settings.expect
    return Outline(feed.name, feed.settings.owners, stages, expect)


def _gate_checks(feed: Feed) -> list[Check]:
    described = {name: description for name, (_, description) in GATES.items()}
    rules = feed.ruleset.rules if feed.ruleset else ()
    described |= {rule.slug: f"```\n{rule.text}\n```" for rule in rules}
    return [
        *(Check(name, description, blocking=True) for name, description in described.items()),
        Check("nothing_held", "Red for as long as a delivery waits for a decision."),
    ]


def _table_checks(feed: Feed) -> list[Check]:
    keyed = (
        [Check("unique_key", "The table has one row a key.")] if feed.settings.mode.keyed else []
    )
    return [Check("row_count", "The table holds what the ledger says was loaded."), *keyed]


def upstream_feeds(project: Project, feed: Feed) -> list[Feed]:
    """The sound feeds that its rules read, but for those that lead back to it."""
    return [other for other in _read_by(project, feed) if not _leads_to(project, other, feed)]


def _read_by(project: Project, feed: Feed) -> list[Feed]:
    names = tuple(name for name in feed.settings.references.values() if name in project.feed_names)
    return project.feeds(names)[0] if names else []


def _leads_to(project: Project, start: Feed, goal: Feed) -> bool:
    seen, left = set(), [start]
    while left:
        if (feed := left.pop()).name not in seen:
            seen.add(feed.name)
            left += _read_by(project, feed)
    return goal.name in seen
