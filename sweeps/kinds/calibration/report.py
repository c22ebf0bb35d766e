"""A calibration's fits, from the mixes that its folder stores, and the sections of its report."""

import functools
import shlex
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import LogFormatter

from sim_engine.base.files import split_reference
from sim_engine.effects.interference.settings import FITTED, Coefficients, Interference, nearest_fitted
from sim_engine.models.calibration.fitting import Sample, agreement
from sim_engine.models.calibration.settings import Calibration
from sim_engine.native import Floats
from sweeps.kinds.calibration.schema import SAME_FOR_ALL_TRIALS, CalibrationStudy, calibration_of
from sweeps.report.entries import Results, successful
from sweeps.report.page import ReportSection
from sweeps.report.reporter import Reporter
from sweeps.report.statistics import LEVEL, over_groups
from sweeps.report.style import BLUE, GREY, ORANGE, add_legend, panels
from sweeps.report.table import Cell, Row, Table, format_number, number_cell, settings_text
from sweeps.stored import folder as layout
from sweeps.study.schema import Period

_FEW_JOBS = 30
_SLOWED = 1.2  # a job with at least this slowdown counts as slowed
_MOST_PANELS = 12
_AGREEMENT = ("median error %", "p90 error %", "rank correlation")


class Fit(NamedTuple):
    label: str
    keys: Calibration
    coefficients: Coefficients
    samples: dict[Period, Sample]  # the last is the one to report on

    @property
    def last(self) -> Sample:
        return [*self.samples.values()][-1]

    def predictions(self, sample: Sample) -> dict[str, Floats]:
        return {
            "no slowdown": np.ones(len(sample.observed)),
            "unfitted": sample.predicted(Coefficients()),
            "default": sample.predicted(FITTED[nearest_fitted(self.keys.routing)]),
            "fitted": sample.predicted(self.coefficients),
        }

    @property
    def settings(self) -> str:
        """The fit as `--set` options. A fit to timings holds only for the network on which they were measured."""
        of_network = ["topology", "local_bandwidth", "global_bandwidth", "overhead"] if self.keys.timings else []
        names = ["routing", *of_network]
        changed = [key for key in names if getattr(self.keys, key) != Interference.model_fields[key].default]
        keys = {key: getattr(self.keys, key) for key in changed} | self.coefficients._asdict()
        return " ".join(f"--set {shlex.quote(f'interference.{key}={value}')}" for key, value in keys.items())


@functools.lru_cache(maxsize=1)
def fits_in(folder: layout.StudyFolder) -> list[Fit]:
    """One fit for each trial that has measured all its mixes."""
    results, fits = Results(folder), []
    for trial in successful(results.trials):
        keys = calibration_of(trial.settings)
        samples = {period: Sample(keys, results.tables(trial, period, layout.JOBS)) for period in folder.periods}
        fits.append(Fit(settings_text(trial.params) or keys.routing, keys, samples["train"].fit(), samples))
    return fits


class CalibrationReporter(Reporter):
    study: CalibrationStudy

    def __init__(self, folder: layout.StudyFolder) -> None:
        super().__init__(folder)
        self.is_synthetic = not self.study.calibration.timings

    @property
    def subject(self) -> str:
        keys = self.study.calibration
        network = "several networks" if "calibration.topology" in self.study.space else keys.topology
        return f"the timings in {split_reference(keys.timings)[0]}" if keys.timings else f"the flit level of {network}"

    @property
    def split(self) -> str:
        return f"The fit saw {self.study.periods.train:.0%} of the mixes."

    def lead(self) -> list[str]:
        return [f"A calibration against {self.subject}.", *([self.split] if self.study.has_held_out else [])]

    def conditions(self) -> dict[str, object]:
        return self.study.calibration.model_dump(include={"topology", "duration", "tapers", *SAME_FOR_ALL_TRIALS})

    def caveats(self) -> list[str]:
        notes = ["The jobs are synthetic."] if self.is_synthetic else []
        for fit in fits_in(self.results.folder):
            sample = fit.samples["train"]
            if len(sample.observed) < _FEW_JOBS:
                notes.append(f"{fit.label}: the fit saw only {len(sample.observed)} of the jobs, so it is rough.")
            if np.ptp(sample.predicted(Coefficients(1, 1, 1))) == 0:
                problem = "the model slows all jobs alike, as if they shared no link, so the fit is void."
                notes.append(f"{fit.label}: {problem}")
        return notes

    def findings(self) -> list[ReportSection]:
        if not (fits := fits_in(self.results.folder)):
            return []
        rows: list[Row] = [[fit.label, *map(number_cell, fit.coefficients)] for fit in fits]
        text = [f"{fit.label}: {fit.settings}" for fit in fits]
        table = Table(["case", *Coefficients._fields], rows)
        coefficients = ReportSection("coefficients", "Fitted coefficients", text, table=table)
        return [_agreement_section(self.results, self.results.period), coefficients]

    def sections(self, user_names: bool) -> list[ReportSection]:
        results, sections = self.results, self.findings()
        if fits := fits_in(results.folder):
            sections.append(_scatter(results, fits))
            sections += [_alone(results, fits)] if self.is_synthetic else []
            sections += [_agreement_section(results, "train")] if self.study.has_held_out else []
        return sections


def _agreement_cells(predicted: Floats, observed: Floats) -> list[Cell]:
    scores = agreement(predicted, observed)
    errors = [Cell(100 * error, f"{error:.1%}") for error in scores[:2]]
    return [*errors, number_cell(scores.rank_correlation)]


def _intervals(fit: Fit) -> str:
    """The jobs of a mix are not independent, so whole mixes are resampled."""
    predicted, observed = fit.last.predicted(fit.coefficients), fit.last.observed
    mix_of = np.unique(fit.last.jobs["mix"].to_pylist(), return_inverse=True)[1]
    error, _, rank = over_groups(lambda rows: agreement(predicted[rows], observed[rows]), mix_of)
    if np.isnan(error.low):
        return ""
    return (
        f"{fit.label}: the fitted model's median error is {error.low:.1%} to {error.high:.1%}, and its rank "
        f"correlation {format_number(rank.low)} to {format_number(rank.high)} ({LEVEL:.0%}, resampling mixes)."
    )


def _scores(predicted: Floats, observed: Floats) -> list[Cell]:
    slowed = observed >= _SLOWED
    error = _agreement_cells(predicted[slowed], observed[slowed])[0] if slowed.any() else number_cell(np.nan)
    return [number_cell(len(observed)), *_agreement_cells(predicted, observed), number_cell(int(slowed.sum())), error]


def _agreement_section(results: Results, period: Period) -> ReportSection:
    fits, is_last = fits_in(results.folder), period == results.period
    rows: list[Row] = [
        [fit.label, name, *_scores(predicted, fit.samples[period].observed)]
        for fit in fits
        for name, predicted in fit.predictions(fit.samples[period]).items()
    ]
    text = [
        "A job's slowdown is relative to running alone on the same nodes. The error is abs(predicted / measured - 1). "
        f"The slowed jobs are those measured at {_SLOWED} or more."
    ]
    text += filter(None, map(_intervals, fits)) if is_last else ()
    table = Table(["case", "prediction", "jobs", *_AGREEMENT, "slowed", "their median error %"], rows)
    return ReportSection(f"agreement-{period}", f"Slowdowns in the {results.phrase(period)}", text, table=table)


def _scatter(results: Results, fits: list[Fit]) -> ReportSection:
    figure, grid = panels(min(len(fits), _MOST_PANELS), height=2.5)
    for axes, fit in zip(grid, fits, strict=False):
        observed, predictions = fit.last.observed, fit.predictions(fit.last)
        axes.plot([1, observed.max()], [1, observed.max()], color=GREY, ls="--", lw=1)
        for name, colour, marker in (("unfitted", ORANGE, "x"), ("fitted", BLUE, "o")):
            axes.plot(observed, predictions[name], marker, color=colour, markersize=3.5, alpha=0.8, label=name)
        axes.set(title=fit.label, xlabel="Measured slowdown", ylabel="Predicted slowdown", xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")
            axis.set_minor_formatter(LogFormatter(labelOnlyBase=False, minor_thresholds=(2, 0.5)))
    add_legend(figure)
    rows: list[Row] = []
    for fit in fits:
        for job, predicted in zip(fit.last.jobs.to_pylist(), fit.last.predicted(fit.coefficients), strict=True):
            numbers = len(job["nodes"]), job["flits"], job["fraction"], job["taper"], job["slowdown"], float(predicted)
            rows.append([fit.label, job["mix"], job["job"], job["pattern"], *map(number_cell, numbers)])
    header = ["case", "mix", "job", "pattern", "nodes", "flits", "fraction", "taper", "measured", "fitted"]
    text = [f"Each point is a job of the {results.phrase(results.period)}."]
    return ReportSection("jobs", "Job by job", text, figure, Table(header, rows), True)


def _alone(results: Results, fits: list[Fit]) -> ReportSection:
    text = (
        "The time of one round of communication in an empty network, as the model predicts it and as the flit level "
        f"measures it, in the {results.phrase(results.period)}. The coefficients do not change this time. In a replay "
        "it decides how much a placement gains or loses against the reference placement."
    )
    rows: list[Row] = [
        [fit.label, *_agreement_cells(fit.last.alone, fit.last.jobs["round_alone"].to_numpy())] for fit in fits
    ]
    return ReportSection("alone", "Jobs alone", [text], table=Table(["case", *_AGREEMENT], rows))
