"""How a message may show a cell."""

import polars as pl

_LONGEST = 24
_COULD_IDENTIFY = r"@|\p{N}(?:[^\p{L}\p{N}]{0,3}\p{N}){3}|[\p{C}`]"


def shown(cell: pl.Expr, secretive: bool) -> pl.Expr:
    """The cell in backticks when it is short and harmless; else only its shape."""
    shape = (
        cell.str.head(_LONGEST)
        .str.replace_all(r"[\p{L}\p{M}]", "a")
        .str.replace_all(r"\p{N}", "9")
        .str.replace_all(r"[^ -~]|`", "?")
    )
    is_long = cell.str.len_chars() > _LONGEST
    shaped = pl.format(
        "a value shaped like `{}{}`",
        shape,
        pl.when(is_long).then(pl.lit("...")).otherwise(pl.lit("")),
    )
    if secretive:
        return shaped
    hidden = is_long | cell.str.contains(_COULD_IDENTIFY)
    return pl.when(hidden).then(shaped).otherwise(pl.format("`{}`", cell))


def show(cell: str, secretive: bool) -> str:
    return str(pl.select(shown(pl.lit(cell), secretive)).item())
