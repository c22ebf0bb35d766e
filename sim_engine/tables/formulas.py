"""Keeping users' text from being run as a formula when a spreadsheet opens a CSV file. It gets a leading apostrophe."""

import re
from typing import Any

import pyarrow.compute as pc

_FORMULA_STARTS = r"=+\-@\t\r"


def escape_cell(text: str) -> str:
    return re.sub(f"^[{_FORMULA_STARTS}]", r"'\g<0>", text)


def escape_column(texts: Any) -> Any:
    """A leading apostrophe is doubled as well, so that `unescape_column` restores every text."""
    return pc.replace_substring_regex(texts, f"^[{_FORMULA_STARTS}']", r"'\0", max_replacements=1)


def unescape_column(texts: Any) -> Any:
    return pc.replace_substring_regex(texts, f"^'([{_FORMULA_STARTS}'])", r"\1", max_replacements=1)
