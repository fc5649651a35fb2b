"""Hides personal data inside free text."""

import re

from lake_assets.privacy import patterns
from lake_assets.privacy.masks import REDACTED

# `_` is a separator too: a first row that is taken for a header gets normalised.
_PERSONAL_RUN = re.compile(
    r"[\w.%+'-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+"
    r"|(?<!\d)(?:\d{4}(?:[ _-]\d{4}){3}|\d{4}[ _-]\d{6}[ _-]\d{4,5}|\d{3}[ _-]\d\d[ _-]\d{4})(?!\d)"
    r"|\b\d{9}\b|(?<!\d)(?P<bare>\d{14,16})(?!\d)"
)


def scrub(text: str) -> str:
    """Hides what looks like an SSN, a card number or an e-mail address."""
    return _PERSONAL_RUN.sub(
        lambda run: run[0] if run["bare"] and not patterns.is_card(run[0]) else REDACTED, text
    )
