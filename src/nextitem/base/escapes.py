"""Users' text, made safe for spreadsheets and terminals."""

import json
import re

# Apostrophes that are already there count too, so that `=a` and `'=a` stay different and the guard can be undone.
_FORMULA = re.compile(r"'*\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")
# C0 and C1 controls, line separators, and the marks that reorder a line. Joiners and spaces are ordinary text.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def guard_formula(text: str) -> str:
    """Put an apostrophe before a CSV cell that a spreadsheet would run. A signed number is not a formula."""
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text):
        return "'" + text
    return text


def escape_controls(text: str, keep: str = "") -> str:
    """Spell out the characters that a terminal would act on, except those to `keep`. The escapes are JSON's."""
    return _CONTROL.sub(lambda match: match[0] if match[0] in keep else json.dumps(match[0])[1:-1], text)
