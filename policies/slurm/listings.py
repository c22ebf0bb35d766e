"""The layouts in which `sacctmgr` and `sshare` print, as rows of values by their heading in lower case."""

import re
from collections.abc import Iterator
from pathlib import Path

from policies.slurm.conf import KeyValues, Value, read_text
from sim_engine.base.errors import InputError
from sim_engine.machine.limits import ROOT
from sim_engine.tables.delimited import MAX_TITLE_LINES, TableHeader, split_line
from sim_engine.tables.headers import find_header

_TITLE = re.compile(r"CLUSTER: (\S+)\s*")  # of `sshare -M`
_SHARES = {"share", "rawshares", "fairshare"}
_HEADINGS = {"name", "priority", "account", *_SHARES}


def read_rows(path: Path) -> list[KeyValues] | None:
    """The rows, or None if the file has no header of associations or QOS."""
    lines = [item for item in enumerate(read_text(path).split("\n"), 1) if item[1].strip()[:1] not in ("", "#")]
    if any(re.match(r"(Cluster|Parent|QOS) - ", line) for _, line in lines):
        return list(_flat_file(path, lines))
    header = find_header(lines[: MAX_TITLE_LINES + 1], lambda name: _key(name) in _HEADINGS)
    keys = set(map(_key, header.names if header else ()))
    if header and ({"name", "priority"} <= keys or ("account" in keys and keys & _SHARES)):
        return list(_table(path, header, lines))
    return None


def name_in(value: Value) -> str:
    if not value.text.strip() or value.text.endswith("+"):
        value.refuse("a whole name. Run the command again with -P")
    return value.text.strip()


def _key(heading: str) -> str:
    return re.sub(r"\W", "", heading).lower()


def _table(path: Path, header: TableHeader, lines: list[tuple[int, str]]) -> Iterator[KeyValues]:
    """Parsable output, or fixed width above a dashed line. Titles may precede the header."""
    keys = [_key(name) for name in header.names]
    repeated = (header.text, dict(lines)[header.line])  # the header and its dashes come again for each cluster
    cluster: dict[str, Value] = {}
    for number, line in lines:
        where = f"{path}, line {number}"
        if title := _TITLE.fullmatch(line):
            cluster = {"cluster": Value("Cluster", title[1], where)}
        fixed_width = [line[begin:end] for begin, end in header.spans]
        cells = fixed_width or split_line(line, header.delimiter, keep_indents=True)
        if title or number <= header.line or line in repeated or not "".join(cells).strip():
            continue
        if len(cells) != (width := len(header.names) + header.trailing):
            raise InputError(f"{where}: it has {len(cells)} fields, and the header has {width}.")
        row = dict(cluster)
        for key, name, cell in zip(keys, header.names, cells, strict=False):
            indented = key == "account" and (not header.spans or cell.endswith(" "))  # not aligned to the right
            row[key] = Value(name, cell.rstrip() if indented else cell.strip(), where)
        yield KeyValues(row)


def _flat_file(path: Path, lines: list[tuple[int, str]]) -> Iterator[KeyValues]:
    """What `sacctmgr dump` writes, as rows of the tables."""
    parent, cluster = ROOT, dict[str, Value]()
    for number, line in lines:
        where = f"{path}, line {number}"
        if not (match := re.fullmatch(r"(Cluster|Parent|Account|User|QOS) - ('[^']*'|[^:]*)(.*)", line.strip())):
            raise InputError(f"{where}: a line of 'sacctmgr dump' starts with Cluster, Parent, Account, User or QOS.")
        kind, name = match[1], Value(match[1], match[2].strip("'"), where)
        pairs = re.findall(r":(\w+)=('[^']*'|(?:gres/[\w-]{1,64}:|[^:]|:(?!\w+=))*+)", match[3])
        row = {key.lower(): Value(key, text.strip("'"), where) for key, text in pairs}
        if kind == "Cluster":
            parent, cluster = ROOT, {"cluster": name}
        if kind == "Parent":
            parent = name.text
        elif kind == "QOS":
            yield KeyValues(row | {"name": name})
        elif kind == "User":
            yield KeyValues(row | cluster | {"account": name._replace(text=parent), "user": name})
        else:
            own = name if kind == "Account" else name._replace(text=ROOT)
            yield KeyValues(row | cluster | {"account": own, "parentname": name._replace(text=parent)})
