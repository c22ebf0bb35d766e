"""Predictors and corrections against slow models, closed forms and published results."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

import policies
from policies.prediction.regression import LinearModel, learn, predict
from policies.prediction.tobit import improve, new_tobit
from sim_engine import InputError, generate_workload, read_workload, simulate
from sweeps.kinds.registry import reporter_for
from sweeps.oneoff.replay import SingleReplay
from sweeps.sites.site import Site
from tests.support.slow_model import SlowModel
from tests.support.studies import run_here, write_study
from tests.support.workloads import crowded, jobs, starts

PREDICTORS = ["last-two", "trip", "regression", "quantile"]
LOG = generate_workload(1500, 32, load=0.85, users=6, seed=2)
STEPS = [60, 300, 900, 1800, 3600, 7200, 18_000, 36_000, 72_000, 180_000, 360_000]


def replay(workload, estimate, seed=0, **parameters):
    settings = {"estimate": estimate} | {f"estimate.{key}": value for key, value in parameters.items()}
    return simulate(workload, policies.make("easy++", settings), seed=seed)


def one_by_one(runtimes, limit, users=(1, 2)):
    """Each job ends before the next arrives."""
    return jobs(1, *((at * limit, runtime, 1, limit, users[at % len(users)]) for at, runtime in enumerate(runtimes)))


class SlowLastTwo(SlowModel):
    def predict(self, job):
        own = [other.runtime for other in self.finished if self.users[other.row] == self.users[job.row]]
        return min(job.limit, np.mean(own[-2:])) if len(own) >= 2 else job.limit

    def correct(self, job):
        ran = self.now - job.start
        stepped = next((job.estimate + step for step in STEPS if job.estimate + step > ran), job.limit)
        return {"limit": job.limit, "stepwise": stepped, "doubling": 2 * ran}[self.correction]


@pytest.mark.parametrize("correction", ["limit", "stepwise", "doubling"])
@pytest.mark.parametrize(("backfill", "reschedule"), [("easy", False), ("easy", True), ("conservative", True)])
@pytest.mark.parametrize("overrun", [False, True])
@pytest.mark.slow
def test_last_two_with_corrections_against_the_slow_model(correction, backfill, reschedule, overrun):
    settings = {"estimate": "last-two", "correct": correction, "correct.reschedule": reschedule, "backfill": backfill}
    settings |= {"backfill.order": "sjf"} if backfill == "easy" else {}
    for workload in (*(crowded(seed, 50, span=150) for seed in range(3)), LOG.window(0, LOG.submit[90])):
        slow = SlowLastTwo(workload, backfill=backfill, backfill_order="sjf", overrun=overrun)
        slow.users, slow.correction, slow.reschedules = workload.user_number, correction, reschedule
        assert starts(workload, "easy", settings, overrun=overrun) == slow.starts()


def test_predicting_the_limit_is_easy():
    assert starts(LOG, "easy++", {"estimate": "limit", "backfill.order": "queue"}) == starts(LOG)


@pytest.mark.parametrize("name", PREDICTORS)
def test_changing_jobs_that_end_later_never_changes_a_prediction(name):
    first = replay(LOG, name)
    start, end = first.jobs["start"].to_numpy(), first.jobs["end"].to_numpy()
    for moment in np.sort(start)[[400, 1100]]:
        others = np.maximum(moment - start, 0) + 1 + np.random.default_rng(0).random(len(LOG)) * LOG.limit
        column = LOG.jobs.column_names.index("runtime")
        table = LOG.jobs.set_column(column, "runtime", [np.where(end > moment, others, LOG.runtime)])
        same = replay(replace(LOG, jobs=table), name).estimates == first.estimates
        assert same[LOG.submit <= moment].all()
        assert not same.all()


@pytest.mark.parametrize("name", PREDICTORS)
def test_each_learns_users_who_always_take_the_same_time(name):
    result = replay(one_by_one([600, 5000] * 1500, 20_000), name)
    assert result.estimates[:2].tolist() == [20_000] * 2 or name == "regression"
    accuracy = np.minimum(result.estimates / ([600, 5000] * 1500), ([600, 5000] * 1500) / result.estimates)[-500:]
    assert accuracy.mean() > {"regression": 0.5, "quantile": 0.65}.get(name, 0.95)
    assert result.metrics["estimate_accuracy"] > 3 * (600 + 5000) / 2 / 20_000


@pytest.mark.parametrize("name", PREDICTORS)
def test_a_log_without_users_is_named_but_a_window_with_one_is_fine(name):
    anonymous = one_by_one([600, 700] * 100, 20_000, users=[-1])
    with pytest.raises(InputError, match=rf"{name} with .* needs the column 'user'.*estimate\.by_request=true"):
        replay(anonymous, name)
    assert replay(anonymous, name, by_request=True).estimates[-20:].mean() < 10_000
    assert len(replay(LOG.window(LOG.submit[-1], math.inf), name).estimates) >= 1
    some = replay(one_by_one([600] * 300, 20_000, users=[1, 2, -1]), name)
    assert set(some.estimates[2::3]) == {20_000}


def test_the_metrics_of_estimates():
    workload = jobs(1, (0, 100, 1, 400), (0, 300, 1, 400), (0, 900, 1, 400))
    metrics = simulate(workload, policies.make("easy", {"estimate": "scaled", "estimate.factor": 0.5})).metrics
    assert metrics["estimate_accuracy"] == pytest.approx((1 / 2 + 2 / 3 + 1 / 2) / 3)
    assert metrics["underestimation_rate"] == 2 / 3
    assert simulate(workload, policies.make("easy")).metrics["underestimation_rate"] == 0
    assert simulate(workload, policies.make("easy"), overrun=True).metrics["underestimation_rate"] == 1 / 3


@pytest.mark.parametrize(("risk", "memory"), [(0.05, 500), (0.3, 500), (0.2, 9)])
def test_quantile_underestimates_the_chosen_share_of_exchangeable_jobs(risk, memory):
    runtimes = np.random.default_rng(0).lognormal(6, 1, 12_000)
    rate = replay(one_by_one(runtimes, 1e6), "quantile", risk=risk, memory=memory).metrics["underestimation_rate"]
    assert rate == pytest.approx(risk, abs=0.012)


def test_quantile_keeps_the_limit_until_it_has_enough_errors_for_its_risk():
    estimates = replay(one_by_one([100] * 40, 10_000), "quantile", risk=0.1).estimates
    assert estimates.tolist() == pytest.approx([10_000] * (4 + 9) + [100] * 27)


def test_rescaling_a_feature_leaves_the_regressions_predictions_unchanged():
    random, found = np.random.default_rng(0), []
    features = np.column_stack([np.ones(3000), random.lognormal(0, 1, (3000, 2))])
    truth = features @ [50, 300, 20] * random.uniform(0.5, 1.5, 3000)
    for scale, over in (([1, 1, 1], 0.01), ([1e-3, 1e6, 7], 0.01), ([1, 1, 1], 1)):
        model, predictions = LinearModel.zeros(3, rate=100.0, over=over), []
        for row, y in zip(features * scale, truth, strict=True):
            model.features[:] = row
            predictions.append(predict(model))
            learn(model, y, 1.0)
        found.append(np.array(predictions))
    assert found[1] == pytest.approx(found[0], rel=1e-6)
    too_high = [np.mean((predictions > truth)[1000:]) for predictions in found]
    assert too_high[2] < 0.1 < too_high[0] < 0.5


def fitted(features, floor, y, lasso=0.0, ridge=0.0):
    model = new_tobit(features.shape[1], len(y), lasso, ridge)
    model.examples[:], model.gram[:], model.count = (
        np.column_stack([features, floor, y]).ravel(),
        (features.T @ features).ravel(),
        len(y),
    )
    for _ in range(200):
        improve(model)
    return model


def test_tobit_is_least_squares_without_censoring_and_the_likelihoods_maximum_with_it():
    random, weights = np.random.default_rng(1), np.array([0.2, 1.0, -0.5, 0.0])
    features = np.column_stack([np.ones(4000), random.normal(size=(4000, 3))])
    hidden, floor = features @ weights + random.normal(0, 0.7, 4000), random.uniform(-0.5, 0.5, 4000)
    free = np.full(4000, -99.0)
    assert fitted(features, free, hidden).weights == pytest.approx(np.linalg.lstsq(features, hidden)[0], abs=1e-6)
    ridge = np.linalg.solve(features.T @ features + 4000 * np.diag([0, 0.5, 0.5, 0.5]), features.T @ hidden)
    assert fitted(features, free, hidden, ridge=0.5).weights == pytest.approx(ridge, abs=1e-6)
    assert fitted(features, free, hidden, lasso=0.7).weights[1:] == pytest.approx([0.3, 0, 0], abs=0.04)

    def loss(guess):
        z = (np.maximum(hidden, floor) - features @ guess[:4]) / guess[4]
        return -np.where(hidden > floor, norm.logpdf(z) - np.log(guess[4]), norm.logcdf(z)).mean()

    model = fitted(features, floor, np.maximum(hidden, floor))
    assert [*model.weights, model.sigma] == pytest.approx(
        minimize(loss, [0, 0, 0, 0, 1], bounds=[(-9, 9)] * 4 + [(0.1, 9)]).x, abs=1e-3
    )
    assert [*model.weights, model.sigma] == pytest.approx([*weights, 0.7], abs=0.04)
    assert abs(np.linalg.lstsq(features, np.maximum(hidden, floor))[0] - weights).max() > 0.3


def test_trip_leaves_accurate_users_alone_and_never_goes_below_the_shortest_run():
    runtimes = np.column_stack([np.full(400, 900), np.random.default_rng(0).uniform(100, 500, 400)]).ravel()
    estimates = replay(one_by_one(runtimes, 1000), "trip", memory=100).estimates
    assert set(estimates[::2]) == {1000}
    assert (estimates[3::2] >= np.minimum.accumulate(runtimes[1::2])[:-1] - 1e-9).all()
    assert estimates[301::2].mean() == pytest.approx(300, abs=25)


def test_the_oracle_has_the_error_that_it_is_given():
    workload = one_by_one(np.random.default_rng(0).uniform(100, 900, 4000), 1e7)
    assert replay(workload, "oracle").estimates.tolist() == workload.runtime.tolist()
    errors = [
        np.log(replay(workload, "oracle", seed, error=0.5, bias=-1).estimates / workload.runtime) for seed in (0, 1)
    ]
    assert (errors[0].mean(), errors[0].std(), np.corrcoef(errors)[0, 1]) == pytest.approx((-1, 0.5, 0), abs=0.04)
    assert replay(LOG, "oracle", error=3).estimates.max() <= LOG.limit.max()


def test_an_oracle_marks_its_results(tmp_path):
    accounts = [SingleReplay(Site("generated", {}), [f"estimate={name}"]).account() for name in ("oracle", "last-two")]
    assert [(account["oracle"], "oracle" in " ".join(account["warnings"])) for account in accounts] == [
        (True, True),
        (False, False),
    ]
    baselines = ["easy++", {"name": "easy++", "estimate": "oracle", "label": "seer"}]
    folder = run_here(write_study(tmp_path, baselines=baselines, search={"trials": 2}), tmp_path / "out")
    assert any(note.startswith("With an oracle") and note.endswith(": seer.") for note in reporter_for(folder).notes())


def test_the_published_slowdowns_on_kth(data):
    kth = read_workload("kth-sp2")
    cases = (("easy-sjbf", {}), ("easy++", {}), ("easy++", {"estimate": "oracle"}))
    found = [simulate(kth, policies.make(*case)).metrics["mean_bounded_slowdown"] for case in cases]
    assert found == pytest.approx([69.4, 63.5, 49.8], rel=0.05)
