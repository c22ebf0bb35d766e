"""Numbers with a decimal point or comma, and with marks between thousands. A whole column settles which is which."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from sim_engine.tables.cells import Cells, flags, matches
from sim_engine.tables.spellings import NUMBER, UNKNOWN, Spelling

GAPS = pa.array(sorted({*UNKNOWN, "--", "\N{EN DASH}", "\N{EM DASH}", "n/e", "n.a.", "n.v.", "#nv", "missing"}))

_SPACED = r"^[+-]?\d{1,3}([ '\x{a0}\x{2009}\x{2019}\x{202f}]\d{3})+([.,]\d+)?$"
_EITHER = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_WITH_DECIMAL = {
    mark: rf"^[+-]?(([1-9]\d{{0,2}}([{other}]\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"
    for mark, other in (".,", ",.")
}


def tidied(texts: pa.Array) -> pa.Array:
    """The texts without currency signs or spaces between thousands, and empty where they mark a missing value."""
    texts = pc.replace_substring_regex(texts, r"(\d) ?(EUR|USD|GBP)$", r"\1")
    texts = pc.replace_substring(pc.utf8_trim(texts, " \t\N{NO-BREAK SPACE}€$£"), "\N{MINUS SIGN}", "-")
    texts = pc.if_else(matches(texts, _SPACED), pc.replace_substring_regex(texts, r"[^\d.,+-]", ""), texts)
    return pc.if_else(pc.is_in(pc.utf8_lower(texts), GAPS), "", texts)


def are_numbers(texts: pa.Array) -> NDArray[np.bool_]:
    """Which of the `tidied` texts are numbers."""
    return matches(texts, "|".join(_WITH_DECIMAL.values()))


def _shown_mark(texts: pa.Array) -> str | None:
    """The decimal mark of most of the texts that can be read in one way only."""
    point, comma = (matches(texts, pattern) for pattern in _WITH_DECIMAL.values())
    return None if (point == comma).all() else "." if (point & ~comma).sum() >= (comma & ~point).sum() else ","


@dataclass(frozen=True)
class NumberTable(Cells):
    delimiter: str = ","
    titles: tuple[str, ...] = ()  # the lines above the header

    def numbers(self, name: str, spelling: Spelling, unit: float = 1.0) -> NDArray[np.float64]:
        if spelling is NUMBER:
            return self.amounts(name, unit)
        texts = tidied(self.distinct(name)[0])
        if (are_numbers(texts) | flags(pc.equal(texts, ""))).all():  # seconds or bytes, with no unit written
            return Cells.numbers(replace(self, columns={name: pa.array(self.amounts(name))}), name, spelling, unit)
        return super().numbers(name, spelling, unit)

    def amounts(self, name: str, unit: float = 1.0, is_small: bool = False) -> NDArray[np.float64]:
        """Numbers, with NaN for a gap. With `is_small`, values that all look like 1.234 or 1,234 are not thousands."""
        distinct, places = self.distinct(name)
        texts = tidied(distinct)
        mark = _shown_mark(texts) or self._likely_mark(name, texts, places, is_small)
        is_bad = ~matches(texts, _WITH_DECIMAL[mark]) & flags(pc.not_equal(texts, ""))
        word = {".": "point", ",": "comma"}[mark]
        self.refuse_any(is_bad[places], name, f"which is not a number with a decimal {word}")
        usual = pc.replace_substring(pc.replace_substring(texts, "," if mark == "." else ".", ""), ",", ".")
        values = pc.if_else(pc.equal(usual, ""), None, usual).cast(pa.float64()).to_numpy(zero_copy_only=False)
        self.refuse_any((np.abs(values) * unit > NUMBER.largest)[places], name, f"which is beyond {NUMBER.largest:g}")
        return (values * unit)[places]

    def _likely_mark(self, name: str, texts: pa.Array, places: NDArray[np.int32], is_small: bool) -> str:
        """Guess the decimal mark of a column in which three digits follow every point or comma."""
        either = matches(texts, _EITHER)
        if not either.any():
            return "."
        mark, other = (".", ",") if "." in texts[int(either.argmax())].as_py() else (",", ".")
        if mark == "." and self.delimiter != ";":
            return mark
        if len(whole := texts.filter(matches(texts, r"^[+-]?[1-9]\d*$"))):  # 950 goes with 1.020, and 9 with 10.125
            grouped = pc.replace_substring_regex(texts.filter(either), "[.,]", "")
            sizes = [np.median(np.abs(some.cast(pa.float64()).to_numpy())) for some in (grouped, whole)]
            return other if sizes[0] < 1000**0.5 * sizes[1] else mark
        beside = (_shown_mark(tidied(self.distinct(column)[0])) for column in self.columns if column != name)
        if shown := next(filter(None, beside), None):
            return shown
        if not is_small and not (mark == "," and self.delimiter == ";"):
            remedy = "Save the column without marks between thousands, or with other than three decimals."
            self.refuse_any(either[places], name, "whose mark may be decimal or for thousands", remedy)
        return mark
