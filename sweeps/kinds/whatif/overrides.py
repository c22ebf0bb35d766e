"""`--set` on a file of scenarios. It takes the file's own keys, and those of `schedlab simulate` for today's site."""

from collections.abc import Iterable, Mapping
from typing import Any

from sim_engine import InputError
from sim_engine.base.documents import BadKeyError, Document
from sim_engine.base.overrides import top_key
from sweeps.kinds.whatif.schema import WhatIfStudy
from sweeps.study.changes import change_study


def is_what_if(keys: Iterable[object]) -> bool:
    """Whether a study with these top-level keys is a what-if study."""
    return any(str(key).lower() in (WhatIfStudy.kind, *WhatIfStudy.also_chosen_by) for key in keys)


def with_changes(content: dict[str, Any], changes: Mapping[str, Any], document: Document | None) -> list[str]:
    """Change a file's content, which has not been checked yet. Return the dotted keys that were set."""
    site = content.get("site") or {}
    site = site if isinstance(site, Mapping) else {"log": site}
    content["site"] = {str(key).lower(): value for key, value in site.items()}
    changed = []
    for dotted, value in changes.items():
        if dotted.lower() == "search.trials":
            raise InputError("a what-if study has no trials. Drop --trials; the key copies sets the number of replays.")
        if top_key(dotted) in WhatIfStudy.top_keys():
            key = change_study(content, "site.log" if dotted.lower() == "site" else dotted, value)
        elif isinstance(earlier := content["site"].get("set") or {}, Mapping):
            content["site"]["set"], key = {**earlier, dotted: value}, ("site", "set", dotted)
        else:
            raise BadKeyError(("site", "set"), "it should be keys with values.")
        changed.append(".".join(map(str, key)))
        if document:
            document.forget_line(key)
    return changed
