import itertools

import pytest

from sim_engine import InputError
from sim_engine.base.overrides import assign, flatten, locate, nested, override, override_sections, split_keys


def test_a_key_with_another_value_loses_the_keys_below_it():
    base = flatten({"order": {"name": "weighted", "size": 1}, "orderly": {"size": 2}})
    assert override(base, {"order": "weighted"}) == {"order": "weighted", "order.size": 1, "orderly.size": 2}
    assert override(base, {"order": "sjf"}) == {"order": "sjf", "orderly.size": 2}


def test_assigning_follows_letter_case_and_lists_and_spares_what_an_alias_shares():
    shared = {"Start": 1}
    content = {"Workloads": [shared, shared]}
    assign(content, ["workloads", "1", "start"], 2)
    assign(content, ["search", "trials"], 3)
    assert content == {"Workloads": [{"Start": 1}, {"Start": 2}], "search": {"trials": 3}}
    with pytest.raises(InputError, match="'workloads' has no part '2'"):
        assign(content, ["workloads", "2", "start"], 2)


def test_parts_may_spell_a_name_with_dots():
    content = {"users": {"j.doe": {"shares": 1}}}
    found = locate(content, ["users", "j", "doe", "shares"], dotted_names=True)
    assert found == ({"shares": 1}, "shares", ("users", "j.doe", "shares"))


def test_sections_are_changed_alike_in_any_order():
    changes = {"A.x": 1, "a": {"X": 0, "y": 2}, "b": False, "b.x": 3, "c": True, "flag": False}
    for items in itertools.permutations(changes.items()):
        changed = override_sections({"c": {"x": 4}}, dict(items), ("a", "b", "c"))
        assert changed == {"a": {"x": 1, "y": 2}, "b": None, "c": {"x": 4}, "flag": False}


def test_a_key_is_not_set_both_whole_and_by_parts():
    assert nested({"a.b.c": 1, "a": {"d": 2}}) == {"a": {"b": {"c": 1}, "d": 2}}
    assert nested({"a.b.c": 1, "a.b": 2}, last_wins=True) == {"a": {"b": 2}}
    with pytest.raises(InputError, match=r"a\.b: it is set twice"):
        nested({"a.b.c": 1, "a.b": 2})


def test_settings_are_split_by_their_top_key():
    assert split_keys({"Machine.size": 1, "machines": 2}, ["machine"]) == ({"Machine.size": 1}, {"machines": 2})
