"""What the keys of some objects are: data, names of fields, or several spellings of one name."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain
from typing import Any

from lake_assets.schema.names import normalise

_FEWEST_CODES = 20
_FEWEST_WORDS = 100
_MOST_FIELDS = 1000
_SPARSE = 0.2
_WORDS = re.compile(r"[^\W\d]+")
_NO_SYMBOLS = re.compile(r"\w+(?:[ -][^\W\d]\w*)*")


def are_data(objects: Sequence[dict[str, Any]]) -> bool:
    """Whether the keys are many and sparse, so that the objects are maps.

    It takes fewer keys if they look like codes, and more if their values are of several kinds.
    """
    keys = set(chain.from_iterable(objects))
    if len(keys) < _FEWEST_CODES or sum(map(len, objects)) > _SPARSE * len(keys) * len(objects):
        return False
    if len(keys) > _MOST_FIELDS:
        return True
    kinds = set(map(type, chain.from_iterable(map(dict.values, objects)))) - {type(None)}
    are_alike = len(kinds) <= 1 or kinds.isdisjoint({str, bool, list, dict})
    are_codes = sum(not _WORDS.fullmatch(key) for key in keys) * 2 > len(keys)
    return are_alike and (are_codes or len(keys) >= _FEWEST_WORDS)


def usual_spellings(
    keys: Collection[str],
    layouts: Iterable[tuple[str, ...]],
    known: Collection[str] = (),
    name_of: Callable[[str], str] = normalise,
) -> dict[str, str]:
    """Maps each key that is another in a different case, such as `ID` or `userId`, to that one.

    Keys stay apart if one object has both, or if each names a column that is `known`.
    """
    first: dict[str, str] = {}
    usual = {}
    for key in sorted(keys, key=lambda key: name_of(key) not in known):
        name = name_of(key)
        forms = [key.casefold(), *([name] if _NO_SYMBOLS.fullmatch(key) else [])]
        other = next((first[form] for form in forms if form in first), key)
        if other != key and (name == name_of(other) or name not in known):
            usual[key] = other
        for form in forms:
            first.setdefault(form, usual.get(key, key))
    for layout in layouts if usual else ():
        spelled = [usual.get(key, key) for key in layout]
        if len(set(spelled)) < len(spelled):
            usual = {key: other for key, other in usual.items() if spelled.count(other) < 2}
    return usual
