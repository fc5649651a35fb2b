"""Checks users' Spark SQL, finds what it reads, and resolves its names to the tables' own."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from lake_assets.quality.errors import Unmeasurable
from lake_assets.quality.inputs import NameResolver, Reference
from lake_assets.quality.sql.quoting import quote_name
from lake_assets.schema.names import normalise

PRIMARY = "primary"
ONE_ROW_AT_A_TIME = "the SQL works on one row at a time: no subquery, aggregate or window"
_ROW_SOURCES = (exp.Identifier, exp.Explode, exp.Posexplode)


def parse(text: str) -> Any:
    """One statement or expression."""
    try:
        statements = [tree for tree in sqlglot.parse(text, read="spark") if tree]
    except ParseError as error:
        near = next((f" near `{e['highlight']}`" for e in error.errors if e["highlight"]), "")
        raise Unmeasurable(f"the SQL has a syntax error{near}") from None
    except (SqlglotError, RecursionError, ValueError):
        raise Unmeasurable("the SQL cannot be read; is a quote or bracket left open?") from None
    statements = [tree for tree in statements if not isinstance(tree, exp.Semicolon)]
    if len(statements) != 1:
        raise Unmeasurable("the SQL must be exactly one statement")
    return statements[0]


def parse_query(text: str) -> Any:
    tree = parse(text)
    writes = tree.find(exp.DML, exp.DDL, exp.Command, exp.Into)
    if writes or not isinstance(tree, exp.Query):
        raise Unmeasurable("the SQL must be a query: it can only read")
    if any(not isinstance(table.this, _ROW_SOURCES) for table in tree.find_all(exp.Table)):
        raise Unmeasurable(
            "the SQL can read only `primary` and the references, not table functions"
        )
    return tree


def parse_expression(text: str) -> Any:
    tree = parse(text)
    if tree.find(exp.Query, exp.AggFunc, exp.Window, exp.Explode, exp.Star):
        raise Unmeasurable(ONE_ROW_AT_A_TIME)
    if not isinstance(tree, exp.Condition | exp.Interval | exp.AtTimeZone | exp.FromTimeZone):
        raise Unmeasurable("the SQL is not an expression")
    return tree


def column_identifiers(tree: Any) -> Iterator[tuple[str | None, exp.Identifier]]:
    """Each use of a column's name, after the table or alias that qualifies it, if any."""
    tables = {PRIMARY} | {
        name.lower()
        for node in tree.find_all(exp.Table, exp.TableAlias)
        for name in (node.name, node.alias)
    }
    for node in tree.find_all(exp.Column):
        first, *rest = node.parts
        qualified = rest and first.name.lower() in tables
        table, name = (first.name.lower(), rest[0]) if qualified else (None, first)
        if isinstance(name, exp.Identifier):
            yield table, name
    for join in tree.find_all(exp.Join):
        for name in join.args.get("using") or ():
            if isinstance(name, exp.Identifier):
                yield None, name


def _defined_identifiers(tree: Any) -> list[exp.Identifier]:
    aliases = [node.args["alias"] for node in tree.find_all(exp.Alias)]
    return aliases + [name for node in tree.find_all(exp.TableAlias) for name in node.columns]


def _span(first: exp.Expr, last: exp.Expr | None = None) -> tuple[int, int]:
    return first.meta["start"], (last or first).meta["end"] + 1


def _edited(text: str, edits: Mapping[tuple[int, int], str]) -> str:
    """The user's own text with only names changed, so that Spark would read the same query."""
    for (start, end), replacement in sorted(edits.items(), reverse=True):
        text = text[:start] + replacement + text[end:]
    return text


def _rename(edits: dict[tuple[int, int], str], identifier: exp.Identifier, name: str) -> None:
    if name.lower() != identifier.name.lower():
        edits[_span(identifier)] = quote_name(name)


def _one_statement(text: str) -> str:
    tokens = sqlglot.tokenize(text, read="spark")
    kept = [token for token in tokens if token.token_type is not sqlglot.TokenType.SEMICOLON]
    return text[kept[0].start : kept[-1].end + 1]


def at_time(text: str, now: datetime) -> str:
    """The query with constants for its clocks, so that every rule of a run sees the same time."""
    moment, day = f"timestamp'{now.replace(tzinfo=None)}'", f"date'{now.date()}'"
    clocks = {"now": moment, "current_timestamp": moment, "localtimestamp": moment}
    clocks |= {"curdate": day, "current_date": day}
    tokens = sqlglot.tokenize(text, read="spark")
    words = [text[token.start : token.end + 1].lower() for token in tokens]
    edits = {}
    for i, word in enumerate(words):
        called = words[i + 1 : i + 3] == ["(", ")"]
        is_name = word in ("now", "curdate") or words[i - 1] in (".", "as")
        if word in clocks and (called or not is_name):
            edits[tokens[i].start, tokens[i + 2 * called].end + 1] = clocks[word]
    return _edited(text, edits)


def may_overflow(text: str) -> bool:
    """Whether the query has arithmetic in which an integer could overflow."""
    return parse(text).find(exp.Add, exp.Sub, exp.Mul, exp.Sum) is not None


def resolve_expression(text: str, names: NameResolver) -> tuple[str, list[str]]:
    """A row expression in the table's own names, and the columns that it reads."""
    edits: dict[tuple[int, int], str] = {}
    read = []
    for _, identifier in column_identifiers(parse_expression(text)):
        read.append(names.need(identifier.name))
        _rename(edits, identifier, read[-1])
    return _one_statement(_edited(text, edits)), list(dict.fromkeys(read))


@dataclass(frozen=True, slots=True)
class BoundQuery:
    """A query in the tables' own names, and the reference columns that it reads."""

    sql: str
    references: Mapping[str, tuple[str, Sequence[str]]]
    """By its name in the SQL, each reference's alias and the columns that are read."""


def _whole_rows(tree: Any, *clauses: str) -> Any:
    """The `*` of a query that only picks rows of `primary`, by their values and those clauses."""
    if not isinstance(tree, exp.Select) or len(tree.expressions) != 1:
        return None
    used = {clause for clause, given in tree.args.items() if given}
    if "from_" not in used or used - {"expressions", "from_", *clauses}:
        return None
    table, [selected] = tree.args["from_"].this, tree.expressions
    if not isinstance(table, exp.Table) or table.name.lower() != PRIMARY:
        return None
    reshaped = table.alias_column_names or any(
        given for part, given in table.args.items() if part not in ("this", "alias")
    )
    shadowed = any(cte.alias.lower() == PRIMARY for cte in tree.find_all(exp.CTE))
    if reshaped or shadowed or tree.find(exp.Rand, exp.Randn, exp.Uuid):
        return None
    if isinstance(selected, exp.Column):
        star, is_primary = selected.this, selected.table.lower() == table.alias_or_name.lower()
    else:
        star, is_primary = selected, "joins" not in used
    is_plain = isinstance(star, exp.Star) and not any(star.args.values())
    return selected if is_primary and is_plain else None


def row_filter(text: str) -> str | None:
    """The test of `select * from primary where ...`, if it looks at one row at a time."""
    tree = parse_query(text)
    if not (_whole_rows(tree, "where") and (where := tree.args.get("where"))):
        return None
    if where.find(exp.Query, exp.Star):
        return None
    tokens = sqlglot.tokenize(text, read="spark")
    start = next(t.end + 1 for t in tokens if t.token_type is sqlglot.TokenType.WHERE)
    table = tree.args["from_"].this.alias_or_name.lower()
    qualified = [c.parts for c in where.find_all(exp.Column) if c.parts[1:]]
    own = [(first, second) for first, second, *_ in qualified if first.name.lower() == table]
    return _edited(text, {(_span(first)[0], _span(second)[0]): "" for first, second in own})[start:]


def narrowed(text: str, names: NameResolver) -> str:
    """The query, with `select *` cut down to the columns that decide whether a row is returned.

    Rows that agree on those are returned or left out together, so the others need not be held.
    """
    tree = parse_query(text)
    selected = _whole_rows(tree, "where", "joins", "with_", "distinct")
    if not selected or any(join.method == "NATURAL" for join in tree.find_all(exp.Join)):
        return text
    stars = (
        star
        for star in tree.find_all(exp.Star)
        if star is not selected and star.parent is not selected
    )
    if any(not isinstance(star.parent, exp.Count | exp.Select) for star in stars):
        return text  # as in concat_ws(',', *), where every column decides
    found = (names.find(identifier.name) for _, identifier in column_identifiers(tree))
    table = quote_name(tree.args["from_"].this.alias_or_name)
    deciding = [f"{table}.{quote_name(name)}" for name in dict.fromkeys(found) if name]
    span = _span(*selected.parts) if isinstance(selected, exp.Column) else _span(selected)
    return _edited(text, {span: ", ".join(deciding)}) if deciding else text


class UserQuery:
    """The query of a CustomSql rule, parsed and checked."""

    def __init__(self, text: str, columns: Mapping[str, str], aliases: Mapping[str, str]) -> None:
        if not columns:
            raise Unmeasurable("there are no columns")
        self._text, self._tree = text, parse_query(text)
        self._names = NameResolver(columns, aliases)
        self._bound: dict[tuple[Any, ...], BoundQuery] = {}
        self.mentioned = self._read(columns, self._names)
        """The columns of `primary` that it may read."""
        self.columns = self.mentioned or list(columns)[:1]
        """The same, but never none, since a table needs a column to have rows."""

    @property
    def counts_rows(self) -> bool:
        """Whether its answer is a count, which reveals no value."""
        selected = self._tree.expressions if isinstance(self._tree, exp.Select) else []
        return len(selected) == 1 and isinstance(selected[0].unalias(), exp.Count)

    def _read(self, columns: Mapping[str, str], names: NameResolver) -> list[str]:
        tree = self._tree
        stars = any(not isinstance(star.parent, exp.Count) for star in tree.find_all(exp.Star))
        if stars or any(join.method == "NATURAL" for join in tree.find_all(exp.Join)):
            return list(columns)
        used = [name for _, name in column_identifiers(tree)] + _defined_identifiers(tree)
        found = {names.find(identifier.name) for identifier in used}
        return [name for name in columns if name in found]

    def bound(self, references: Mapping[str, Reference]) -> BoundQuery:
        """Returns the query with its names resolved against these references."""
        shape = tuple((alias, *reference.columns) for alias, reference in references.items())
        if shape not in self._bound:
            self._bound[shape] = self._bind(references)
        return self._bound[shape]

    def _bind(self, references: Mapping[str, Reference]) -> BoundQuery:
        edits: dict[tuple[int, int], str] = {}
        used, sources = {}, {PRIMARY: self._names}
        own = {cte.alias.lower() for cte in self._tree.find_all(exp.CTE)}
        for table in self._tree.find_all(exp.Table):
            spelled = ".".join(part.name for part in table.parts).lower()
            if spelled == PRIMARY:
                sources[table.alias_or_name.lower()] = self._names
            elif isinstance(table.this, exp.Identifier):
                aliases = NameResolver([PRIMARY, *references])
                if spelled in own and not aliases.find(spelled):
                    continue
                alias = aliases.need(spelled, "table")
                if alias not in references:
                    continue
                name = spelled if len(table.parts) == 1 else normalise(spelled)
                if name != spelled:
                    renamed = quote_name(name) + (
                        "" if table.alias else f" as {quote_name(table.name)}"
                    )
                    edits[_span(table.parts[0], table.parts[-1])] = renamed
                columns = references[alias].columns
                sources[table.alias_or_name.lower()] = names = NameResolver(columns)
                used[name] = (alias, self._read(columns, names))
        self._respell_columns(sources, edits)
        return BoundQuery(_one_statement(_edited(self._text, edits)), used)

    def _respell_columns(
        self, sources: dict[str, NameResolver], edits: dict[tuple[int, int], str]
    ) -> None:
        defined = _defined_identifiers(self._tree)
        made_up = {identifier.name.lower() for identifier in defined}
        for table, identifier in [*column_identifiers(self._tree), *((None, i) for i in defined)]:
            spelling = identifier.name
            places = [sources[table]] if table in sources else list(sources.values())
            found = [name for names in places if (name := names.find(spelling))]
            if found:
                as_written = (name for name in found if name.lower() == spelling.lower())
                _rename(edits, identifier, next(as_written, found[0]))
            elif spelling.lower() not in made_up:
                places[0].need(spelling)
