"""The layouts in which `sacctmgr` and `sshare` print, as rows of values by their heading in lower case."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from policies.slurm.conf import Entries, Value, read_text
from sim_engine.base.errors import InputError
from sim_engine.machine.model import ROOT

_TITLE = re.compile(r"CLUSTER: (\S+)\s*")  # of `sshare -M`


def read_rows(path: Path) -> list[Entries]:
    lines = [(f"{path}, line {number}", line) for number, line in enumerate(read_text(path).split("\n"), 1)]
    lines = [(where, line) for where, line in lines if line.strip() and not line.lstrip().startswith("#")]
    is_flat_file = any(re.match(r"(Cluster|Parent|QOS) - ", line) for _, line in lines)
    return list(_flat_file(lines) if is_flat_file else _table(lines))


def _key(heading: str) -> str:
    return re.sub(r"\W", "", heading).lower()


def _cells(line: str, mark: str) -> list[str]:
    """Slurm quotes nothing, but a spreadsheet may."""
    try:
        return next(csv.reader([line], delimiter=mark))
    except csv.Error:
        return line.split(mark)


def _table(lines: list[tuple[str, str]]) -> Iterator[Entries]:
    """Parsable output, or fixed width above a dashed line. Titles may precede the header."""
    for at, (_, header) in enumerate(lines[:20]):
        mark = next((mark for mark in "|\t;," if mark in header), "|")
        rule = lines[at + 1][1] if at + 1 < len(lines) and re.fullmatch(r"[- ]+", lines[at + 1][1]) else ""
        spans = [slice(*match.span()) for match in re.finditer("-+", rule)]
        headings = [header[span].strip() for span in spans] or _cells(header, mark)
        keys = set(map(_key, headings))
        if not ({"name", "priority"} <= keys or ("account" in keys and keys & {"share", "rawshares", "fairshare"})):
            continue
        title = _TITLE.fullmatch(lines[at - 1][1]) if at else None
        cluster = {"cluster": Value("Cluster", title[1], lines[at - 1][0])} if title else {}
        for where, line in lines[at + 1 + bool(spans) :]:
            cells = [line[span] for span in spans] or _cells(line, mark)
            if not "".join(cells).strip():
                continue
            if titled := _TITLE.fullmatch(line):
                cluster = {"cluster": Value("Cluster", titled[1], where)}
            if titled or line in (header, rule):  # they come again for each cluster
                continue
            if len(cells) != len(headings):
                raise InputError(f"{where}: it has {len(cells)} fields, and the header has {len(headings)}.")
            row = dict(cluster)
            for name, cell in zip(headings, cells, strict=True):
                indented = _key(name) == "account" and (not spans or cell.endswith(" "))  # not aligned to the right
                row[_key(name)] = Value(name, cell.rstrip() if indented else cell.strip(), where)
            yield Entries(row)
        return


def _flat_file(lines: list[tuple[str, str]]) -> Iterator[Entries]:
    """What `sacctmgr dump` writes, as rows of the tables."""
    parent, cluster = ROOT, dict[str, Value]()
    for where, line in lines:
        if not (match := re.fullmatch(r"(Cluster|Parent|Account|User|QOS) - ('[^']*'|[^:]*)(.*)", line.strip())):
            raise InputError(f"{where}: a line of 'sacctmgr dump' starts with Cluster, Parent, Account, User or QOS.")
        kind, name = match[1], Value(match[1], match[2].strip("'"), where)
        pairs = re.findall(r":(\w+)=('[^']*'|[^:]*(?::(?!\w+=)[^:]*)*)", match[3])
        row = {key.lower(): Value(key, text.strip("'"), where) for key, text in pairs}
        if kind == "Cluster":
            parent, cluster = ROOT, {"cluster": name}
        if kind == "Parent":
            parent = name.text
        elif kind == "QOS":
            yield Entries(row | {"name": name})
        elif kind == "User":
            yield Entries(row | cluster | {"account": name._replace(text=parent), "user": name})
        else:
            own = name if kind == "Account" else name._replace(text=ROOT)
            yield Entries(row | cluster | {"account": own, "parentname": name._replace(text=parent)})
