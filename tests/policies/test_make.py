import pytest

import policies
from sim_engine import InputError


def test_settings_are_complete_and_typed():
    policy = policies.make("wfp", {"backfill.depth": "2", "backfill": {"order": {"name": "weighted", "size": 1}}})
    assert policy.settings == {
        "estimate": "limit",
        "order": "wfp3",
        "backfill": "easy",
        "backfill.depth": 2,
        "backfill.order": "weighted",
        "backfill.order.wait": 1.0,
        "backfill.order.estimate": 0.0,
        "backfill.order.size": 1.0,
        "backfill.order.starvation": float("inf"),
    }
    assert policies.make("fcfs", policy.settings).settings == policy.settings


def test_another_stage_drops_the_presets_parameters(plugin):
    plugin("preset('deep', {'backfill.depth': 4, 'order': 'sjf'})")
    assert policies.make("deep").settings["backfill.depth"] == 4
    assert policies.make("deep", backfill="none").settings == {"estimate": "limit", "order": "sjf", "backfill": "none"}


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("eazy", {}, "no policy 'eazy'. Did you mean 'easy'"),
        ("unicep", {}, "set order=unicep"),
        ("easy", {"order": "sfj"}, "order: there is no order 'sfj'. Did you mean 'sjf'"),
        ("easy", {"order": "smallest_area"}, "Did you mean 'smallest-area'"),
        ("easy", {"order": 3}, "no order 3"),
        ("easy", {"ordr": "sjf"}, "no setting 'ordr'. Did you mean 'order'"),
        ("easy", {"backfill.dept": 2}, "no parameter 'dept'. Did you mean 'depth'"),
        ("fcfs", {"backfill.depth": 2}, "backfill 'none' has no parameter 'depth'"),
        ("easy", {"backfill.depth": 0}, "backfill.depth is 0; it must be a whole number of at least 1"),
        ("easy", {"backfill.depth": 1.5}, "whole number"),
        ("easy", {"backfill.depth": True}, "whole number"),
        ("easy", {"order": "weighted", "order.wait": "nan"}, "must be a number"),
        ("easy", {"order": "weighted", "order.starvation": "soon"}, "order.starvation: 'soon' is not a duration"),
    ],
)
def test_mistakes_name_the_key_and_the_remedy(name, settings, words):
    with pytest.raises(InputError, match=words):
        policies.make(name, settings)
