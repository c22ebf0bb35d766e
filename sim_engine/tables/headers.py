"""Finding a text table's header, and with it the delimiter, below any title."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

from sim_engine.base.errors import InputError
from sim_engine.tables.delimited import MAX_COLUMNS, MAX_TITLE_LINES, TableHeader, split_line
from sim_engine.tables.lines import InputFile
from sim_engine.tables.spellings import plain

_USUAL = "|,;\t"
_DASHES = re.compile(r" *-+( +-+)+ *")


def _delimiters(line: str) -> list[str]:
    """The usual delimiters that a line holds, and its commonest runs of punctuation."""
    others = Counter(re.findall(r'[^\w"]+', line[:4096].strip())).most_common(2)
    return list(dict.fromkeys([mark for mark in _USUAL if mark in line] + [mark for mark, _ in others]))


def find_header(head: Sequence[tuple[int, str]], is_known: Callable[[str], bool]) -> TableHeader | None:
    """The first of the numbered lines with two known names, else the first of words with as many fields as the next."""
    lines = [(number, line) for number, line in head if len(line) <= 64 * MAX_COLUMNS]
    best, fallback = None, None
    titles: list[int] = []
    for (number, line), (below, following) in zip(lines, [*lines[1:], (0, "")], strict=False):
        if _DASHES.fullmatch(following):
            spans = [match.span() for match in re.finditer("-+", following)]
            names = [line[begin:end].strip() for begin, end in spans]
            if any(map(is_known, names)):
                return TableHeader(names, "", below, line, spans=spans, titles=titles)
        most = 1
        for delimiter in _delimiters(line):
            if most > 1 and delimiter not in _USUAL:
                break
            names = [name.strip() for name in split_line(line, delimiter)][: MAX_COLUMNS + 1]
            header = TableHeader(names, delimiter, number, line, titles=list(titles))
            fits = len(split_line(following, delimiter)) == len(names)
            if (known := sum(map(is_known, names))) > most and (fits or delimiter in _USUAL or known > len(names) / 2):
                best, most = header, known
            if fits and delimiter in _USUAL and not any(re.fullmatch(r"[-\d.:]+", name) for name in names):
                fallback = fallback or (header if any(names) and not line.startswith("#") else None)
        if best and (most > 2 or len(split_line(following, best.delimiter)) == len(best.names)):
            break
        if line.strip(_USUAL + " ") and not line.startswith("#"):
            titles.append(number)
        if len(titles) > MAX_TITLE_LINES:
            break
    found = best or fallback
    return found._replace(names=found.names[:-1], trailing=True) if found and found.text.endswith("|") else found


def given_header(source: InputFile, names: Sequence[str]) -> TableHeader:
    """The header of a file that lacks one. The delimiter is the likeliest that the first row holds often enough."""
    lines = [line for _, line in source.head if not line.startswith("#")] or [""]
    unusual = [mark for mark, _ in Counter(re.findall(r"[^\w\s:.,=/+-]+", lines[0][:4096])).most_common(2)]
    marks = [mark for mark in ("|", "\t", ";", *unusual, ",") if mark in lines[0]]
    enough = [mark for mark in marks if lines[0].count(mark) >= len(names) - 2 and mark.strip("\"'") == mark]
    if not (delimiter := next(iter(enough or [mark for mark in marks if mark in _USUAL]), "")):
        raise InputError(
            f"{source.path}: its lines do not split into the {len(names)} columns given. Check the list. "
            "A table of fixed width needs its header; sacct -P writes one that does not."
        )
    trailing = all(line.endswith(delimiter) for line in lines) and all(
        line.count(delimiter) >= len(names) - 1 for line in lines
    )
    trailing &= any(line.count(delimiter) == len(names) for line in lines)
    number, first = next(item for item in source.head if item[1] == lines[0])
    if [plain(name) for name in first.split(delimiter)[: len(names)]] == [plain(name) for name in names]:
        return TableHeader(list(names), delimiter, number, first, trailing)
    return TableHeader(list(names), delimiter, trailing=trailing)
