"""Bit flags for what a value shows about its column's type. Those of many values combine by OR."""

import re

VALUE = 1 << 0
"""There is a value: not NULL, and not just spaces."""
EMPTY = 1 << 1
NOT_NUMBER = 1 << 2
NOT_DATETIME = 1 << 3
NOT_BOOLEAN = 1 << 4
TEXT = VALUE | NOT_NUMBER | NOT_DATETIME | NOT_BOOLEAN
NUMBER = TEXT & ~NOT_NUMBER
DATETIME = TEXT & ~NOT_DATETIME

SPELLED = 1 << 5
"""A number written with more than digits and a minus."""
FRACTION = 1 << 6
FINITE = 1 << 7
NOT_FINITE = 1 << 8
LABEL = 1 << 9
"""It parses as a number but would not survive as one: `007`, `+4712345678`."""
MAYBE_LABEL = 1 << 10
"""A number only in the company of fractions, or in a numeric column: `+47`, `12E3`, `555 123`."""
LONG = 1 << 11
"""More digits than every double keeps."""
LOSSY = 1 << 12
"""A double would alter it."""
HUGE = 1 << 13
"""Beyond a bigint."""
POINT = 1 << 14
"""A number only if the decimal mark is a point."""
COMMA = 1 << 15
POINT_OR_GROUP = 1 << 16
"""`1.234`"""
COMMA_OR_GROUP = 1 << 17
"""`1,234`"""

TIME = 1 << 18
"""A time of day is written."""
NOT_MIDNIGHT = 1 << 19
DAY_FIRST = 1 << 20
MONTH_FIRST = 1 << 21
EITHER_ORDER = 1 << 22
SHORT_YEAR = 1 << 23

STRING = 1 << 24
"""The format calls it text. It may still be a date, where the format has none."""

MISFIT = 1 << 25
"""It is written like a date, but is none in the stated format."""
NOT_TURNED = 1 << 26
"""It would be no date if the stated format had day and month the other way round."""

NOTHING = 1 << 27
"""A spelling of a missing value, which is NULL among numbers or dates and else text."""
NOTHINGS = (
    "NA",
    "na",
    "N/A",
    "n/a",
    "N/a",
    "#N/A",
    "N.A.",
    "n.a.",
    "<NA>",
    "NULL",
    "Null",
    "null",
    "(null)",
    "\\N",
)
NOTHING_PATTERN = rf"^\s*(?:{'|'.join(map(re.escape, NOTHINGS))})\s*$"
