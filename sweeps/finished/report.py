"""The report of one study."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from sim_engine.base.atomic import to_json, write_file
from sweeps.evaluation.equal_work import NotRun, needs_equal_work
from sweeps.report import job_figures, search_figures
from sweeps.report.accounts import DOUBTS
from sweeps.report.agent_report import agent_sections
from sweeps.report.entries import Results
from sweeps.report.grid import grid_sections
from sweeps.report.job_analysis import Contrast, JobComparison
from sweeps.report.page import Section, write_page
from sweeps.report.search_analysis import hypervolume_trace, importances
from sweeps.report.statistics import BLOCKS, LEVEL
from sweeps.report.style import house_style
from sweeps.report.summary import RATIOS_EXPLAINED, front_table, verdict
from sweeps.report.table import Cell, Table, count_cell, metric_cell, percent_cell, share_cell
from sweeps.report.variability import variability_sections
from sweeps.report.work_report import work_table
from sweeps.stored.folder import ADVICE, TUNING, StudyFolder
from sweeps.tuning.advice import Advice
from sweeps.tuning.report import advice_sections


def write_report(folder: StudyFolder, user_names: bool = False) -> Path:
    """Write `report.html`, `figures/` and `tables/` in the study's folder."""
    results = Results(folder)
    with house_style():
        sections = results.kind.sections(results, user_names)
        return write_page(folder.path, results.study.name, [_describe(results)], results.notes(), sections)


def workload_sections(results: Results, user_names: bool) -> list[Section]:
    """Those of a study that schedules jobs."""
    folder, sections = results.folder, []
    if (folder.path / TUNING).exists():
        advice = Advice(results, user_names)
        write_file(folder.path / ADVICE, to_json(advice.content()) + "\n")
        sections = advice_sections(advice, results.study.periods.train)
    if results.study.training:
        sections += agent_sections(results)
    if results.has_search:
        sections += [front_section(results), *grid_sections(results)]
        has_both = all(any(not item.row["error"] for item in some) for some in (results.picks, results.baselines))
        if folder.has_held_out and has_both:
            for workload in range(len(folder.manifest["workloads"])):
                sections += _job_sections(results, workload, user_names)
        sections += search_sections(results, "The two periods differ in load, which moves every policy.")
    if table := work_table(results, results.listed):
        text = (
            f"The jobs of the {results.kind.phrase(results.period)} that the machine or an effect set aside, or that "
            "were cut short. Counts are of one replay: the worst, if there are several seeds."
        )
        sections.append(Section("not-run", "Work that was not run", [text], table=table, folded=len(table.rows) > 30))
    return [*sections, inputs_section(results)]


def _describe(results: Results) -> str:
    study, counts, subject = results.study, results.counts, results.workload_names
    split = f" {results.kind.split(study)}" * results.folder.has_held_out
    if not results.kind.searches:
        return f"A {results.kind.name} against {subject}.{split}"
    sentences = []
    if training := study.training:
        agents = ", ".join(entry.title for entry in training.agents)
        fitted = study.periods.train * (1 - training.validation)
        sentences.append(
            f"{agents}: trained on the first {fitted:.0%} of the time of {subject}, with the checkpoint "
            f"chosen on the next {study.periods.train - fitted:.0%}."
        )
    if study.space:
        goals = ", ".join(f"{'maximise' if item.sign < 0 else 'minimise'} {item.metric}" for item in study.objectives)
        states = ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)
        sentences.append(
            f"{sum(counts.values()):,} trials ({states}) of {study.search.sampler} on {subject}, to {goals}.{split}"
        )
    return " ".join(sentences) or f"One trial, {results.trials[0].label}, on {subject}. Nothing was searched."


def front_section(results: Results) -> Section:
    same_work = "run the same work and " if results.accounts.is_stored and needs_equal_work(results.study) else ""
    text = [
        f"The front holds the trials that {same_work}meet the constraints, and that no other beats on every objective "
        "in training. The picks are its balanced point and its best on each objective.",
        "The table has every point of the grid." if results.grid else "",
        verdict(results),
    ]
    text += [RATIOS_EXPLAINED] * ("response_ratio" in results.with_ratios)
    periods = results.folder.periods
    table = front_table(results, results.grid or results.chosen, periods, ratios=True)
    figure = search_figures.pareto_figure(results)
    return Section("pareto", "Pareto front and baselines", text, figure, table, folded=len(table.rows) > 30)


def search_sections(results: Results, difference: str) -> Iterator[Section]:
    """`difference` says why training and held-out scores differ, other than by the search."""
    if not results.study.space:
        return
    if results.folder.has_held_out and results.chosen:
        text = (
            f"{difference} Where the front leads the baselines in "
            f"training and not in the {results.kind.phrase('held_out')}, the search has fitted chance."
        )
        yield Section(
            "generalization", "Training against held-out", [text], search_figures.generalization_figure(results)
        )
    if results.feasible.any():
        counts, volumes = hypervolume_trace(results)
        text = (
            "The share of a fixed box of training scores that the trials so far beat. If it is still rising at the "
            "end, more trials will help. The box is this study's own, so the values compare with no other's."
        )
        rows = [[count_cell(int(n)), Cell(float(v), f"{v:.3f}")] for n, v in zip(counts, volumes, strict=True)]
        figure = search_figures.hypervolume_figure(counts, volumes)
        yield Section(
            "hypervolume", "Progress of the search", [text], figure, Table(["trials", "hypervolume"], rows), True
        )
    if shares := importances(results):
        text = "How far each parameter sets the best tenth of the trials apart from the rest, by PED-ANOVA."
        cells = [[key, *(Cell(own[key], f"{own[key]:.2f}") for own in shares.values())] for key in results.study.space]
        table = Table(["parameter", *shares], cells)  # type: ignore[arg-type]
        yield Section(
            "importance", "Parameter importance", [text], search_figures.importance_figure(shares), table, True
        )


def _contrast_row(item: Contrast, shares: Mapping[str, NotRun]) -> list[str | Cell]:
    figures = [metric_cell(item.metric, item.theirs), *(percent_cell(ratio - 1) for ratio in item.interval)]
    not_run = [share_cell(shares[label].work_not_run) for label in (item.trial, item.baseline)]
    return [item.trial, item.baseline, item.metric, *figures, item.verdict, *not_run]


def _class_table(by_policy: dict[str, dict[str, dict[str, float]]]) -> Table:
    first = next(iter(by_policy.values()))
    rows: list[list[str | Cell]] = [
        [name, label, *(metric_cell(metric, value) for metric, value in classes[name].items())]
        for name in first
        for label, classes in by_policy.items()
    ]
    return Table(["class", "policy", *next(iter(first.values()))], rows)


def _job_sections(results: Results, workload: int, user_names: bool) -> Iterator[Section]:
    jobs = JobComparison(results, workload)
    several = len(results.folder.manifest["workloads"]) > 1
    suffix, on = (f"-{workload}", f" on {jobs.name}") if several else ("", "")

    contrasts = list(jobs.contrasts())
    text = (
        f"Pick over baseline on the same held-out jobs; below 1 is better. The {LEVEL:.0%} intervals resample "
        f"{BLOCKS} blocks of time, and each holds for itself, not for all at once. A maximum has no such interval."
    )
    doubts = dict.fromkeys(DOUBTS[item.doubt] for item in contrasts if item.doubt)
    shares = {item.label: results.accounts_of(item)[jobs.name].not_run for item in (*jobs.picks, *jobs.baselines)}
    header = ["trial", "baseline", "metric", "baseline value", "change %", "low %", "high %", "verdict"]
    table = Table(
        [*header, "work_not_run", "baseline work_not_run"], [_contrast_row(item, shares) for item in contrasts]
    )
    figure = job_figures.interval_figure(contrasts)
    yield Section(f"intervals{suffix}", f"Against each baseline{on}", [text, *doubts], figure, table, True)

    first = jobs.baselines[0].label
    apart = ", ".join(label for label in jobs.runs if label not in jobs.peers)
    left_out = [f"These ran other work than {first}, and are left out: {apart}."] if apart else []

    if classes := jobs.by_class():
        text = "Held-out jobs by their class. Counts are of one replay; with several seeds, they are means over those."
        yield Section(
            f"classes{suffix}",
            f"Each class of job{on}",
            [text, *left_out],
            job_figures.class_figure(classes),
            _class_table(classes),
        )

    yield from variability_sections({label: jobs.runs[label] for label in jobs.peers}, jobs.seeds, suffix, on)

    sizes, users = jobs.by_size(), jobs.by_user(user_names)
    trials = [pick.label for pick in jobs.picks if pick.label in jobs.peers]
    if not trials:
        return
    lines = [f"Held-out mean wait against the first baseline, {first}; the table has the others.", *left_out]
    for trial in trials if users else ():
        changes = [user.mean_wait[trial] - user.mean_wait[first] for user in users]
        gain, lose = sum(change < 0 for change in changes), sum(change > 0 for change in changes)
        lines[0] += f" With {trial}, {gain} of {len(users)} users wait less and {lose} wait longer."
    lines += ["The log does not tell users apart."] * (not users)
    rows: list[list[str | Cell]] = [
        [
            group.name,
            count_cell(group.jobs),
            *(metric_cell("mean_wait", x) for x in map(group.mean_wait.__getitem__, jobs.peers)),
        ]
        for group in (*sizes, *users)
    ]
    table = Table(["group", "jobs", *jobs.peers], rows)
    figure = job_figures.gains_figure(sizes, users, trials, first)
    yield Section(f"gains{suffix}", f"Who gains and who loses{on}", lines, figure, table, True)


def inputs_section(results: Results) -> Section:
    manifest = results.folder.manifest
    rows = [
        [
            workload["name"],
            *(count_cell(workload[key]) for key in ("machine_size", "jobs_read", "jobs_simulated")),
            ", ".join(f"{reason}: {count:,}" for reason, count in workload["set_aside"].items()),
            workload["sha256"][:12],
        ]
        for workload in manifest["workloads"]
    ]
    text = [", ".join(f"{name} {version}" for name, version in used.items()) for used in manifest["versions"]]
    header = ["workload", "processors", "jobs read", "jobs simulated", "set aside", "sha256"]
    return Section(
        "inputs", "Inputs", [f"Seed {results.study.seed}.", *text], table=Table(header, rows) if rows else None
    )
