"""How personal data is written. The patterns suit both Polars' regex engine and Python's."""

import re

SSN = "an SSN"
CARD = "a card number"
IBAN = "an IBAN"
PHONE = "a phone number"
EMAIL = "an e-mail address"
BIRTH_DATE = "a birth date"


def _ascii_digits(pattern: str) -> str:
    return pattern.replace(r"\d", "[0-9]")


def _standing_alone(pattern: str) -> str:
    """Not a piece of a longer code, such as `PO-123-45-6789` or a UUID."""
    before = r"(?:^|[^0-9A-Za-z-]|(?:^|[^0-9A-Za-z])-|(?i:ssn|card)-?)"
    after = r"(?:$|[^0-9A-Za-z-]|-(?:$|[^0-9A-Za-z]))"
    return _ascii_digits(f"{before}({pattern}){after}")


def _card_groups(gap: str) -> str:
    return rf"[2-6]\d{{3}}{gap}(?:\d{{4}}{gap}\d{{4}}{gap}\d{{4}}|\d{{6}}{gap}\d{{4,5}})"


PLAIN_SSN = _standing_alone(r"(?:[1-9]\d\d|0[1-9]\d|00[1-9])-\d\d-\d{4}")
GROUPED_CARD = _standing_alone(f"{_card_groups(' ')}|{_card_groups('-')}")
# Each starts with one fixed byte, which the regex engine finds at the speed of memory.
# Beside it is the length of the shortest cell that it could matter in.
PLAIN_HINTS = {
    _ascii_digits(r"-\d{2,6}-\d{4}"): len("123-45-6789"),
    _ascii_digits(r" \d{4,6} \d{4}"): len("3056 930902 5904"),
}

_ISSUED_CARD = _ascii_digits(
    r"(?:4\d{3}|5[1-5]\d\d|2[2-7]\d\d|6011|6[245]\d\d|35\d\d)\d{12}|3[47]\d{13}|3[068]\d{12}"
)
_IBAN_COUNTRIES_BY_LENGTH = {
    15: "NO",
    16: "BE",
    18: "DK FI FO GL NL",
    19: "MK SI",
    20: "AT BA EE KZ LT LU XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "PT",
    26: "IS TR",
    27: "FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HU LB PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU",
    31: "MT SC",
}
# A bare run of nine or ten digits is far more often an id than an SSN or a phone number.
WHOLE_CELL = {
    kind: _ascii_digits(f"^(?:{pattern})$")
    for kind, pattern in {
        SSN: r"\d{3} \d\d \d{4}",
        CARD: _ISSUED_CARD,
        IBAN: r"[A-Za-z]{2}\d\d(?: ?[0-9A-Za-z]){11,27}",
        PHONE: r"(?:\+[1-9](?:[ ()-]{0,2}\d){9,14}"
        r"|(?:\+?1[ .-]?)?(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}"
        r"|0\d{2,4} \d{3,4} ?\d{3,4}|0\d(?:[ .]\d\d){4})(?: ?(?:x|ext\.? ?)\d{1,6})?",
        EMAIL: r"(?:[^<>@]*<)?[^@\s/:<>]+@(?:[^@\s/:<>.]+\.)+[A-Za-z]{2,}>?",
    }.items()
}


def is_card(text: str) -> bool:
    """Whether its digits have an issuer's prefix and length, and a valid Luhn check digit."""
    digits = re.sub("[^0-9]", "", text)
    if not re.fullmatch(_ISSUED_CARD, digits):
        return False
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (doubled + sum(map(int, digits[::-2]))) % 10 == 0


def holds_grouped_card(text: str) -> bool:
    # The lookahead finds candidates that overlap, as in "2024 4111 1111 1111 1111".
    return any(map(is_card, re.findall(f"(?={GROUPED_CARD})", text)))


def is_iban(text: str) -> bool:
    code = text.replace(" ", "").upper()
    if code[:2] not in _IBAN_COUNTRIES_BY_LENGTH.get(len(code), "").split():
        return False
    return int("".join(str(int(symbol, 36)) for symbol in code[4:] + code[:4])) % 97 == 1
