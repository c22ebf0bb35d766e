"""A scenario's keys without the names of users and accounts."""

import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "(names hidden)"

_OF_PEOPLE = re.compile(r"(?:^|\.)(?:allow|deny)?_?(?:accounts?|users?|groups|parent)(?=$|\.)", re.IGNORECASE)


def without_names(keys: Any) -> Any:
    """Hide all that stands below a key for users or accounts.

    Example:
        >>> without_names({"demand": [{"factor": 2, "account": "bio"}], "set": {"machine.accounts.bio.shares": 5}})
        {'demand': [{'factor': 2, 'account': '(names hidden)'}], 'set': {'machine.accounts': '(names hidden)'}}
    """
    if isinstance(keys, list | tuple):
        return [*map(without_names, keys)]
    if not isinstance(keys, Mapping):
        return keys
    kept = {}
    for key, value in keys.items():
        if (found := _OF_PEOPLE.search(str(key))) and value:
            kept[str(key)[: found.end()]] = HIDDEN
        else:
            kept[key] = without_names(value)
    return kept
