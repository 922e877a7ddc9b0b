"""Measurements as tables of text, with the papers' numbers beside ours."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from scipy.stats import ttest_ind

from tabgen_utils.core.folders import WEIGHTS
from tabgen_utils.core.recorded_training import steps_in_all
from tabgen_utils.core.saved_files import read_record

QUOTED = "paper, quoted"
NOT_MEASURED = "not measured"
METRIC_NAMES = {"accuracy": "Accuracy", "f1": "F1", "utility": "AUC", "auc": "AUC"}


class Marked(str):
    """A cell that Markdown and LaTeX set in italics, or in bold."""

    bold: bool = False


def published(table: str) -> pd.DataFrame:
    """The numbers of one of the papers' tables, such as "latable_table1"."""
    numbers = pd.read_csv(Path(__file__).with_name("published.csv"))
    return numbers[numbers["table"] == table].drop(columns="table")


def cell(mean: float, deviation: float, digits: int) -> str:
    return f"{mean:.{digits}f}" + ("" if pd.isna(deviation) else f" ({deviation:.{digits}f})")


def our_cell(runs: pd.DataFrame, metric: str, digits: int) -> str:
    values = runs[metric].dropna() if metric in runs else pd.Series()
    failures = runs["failure"].dropna() if "failure" in runs else pd.Series()
    if len(failures):
        return (
            failures.iloc[0] if values.empty else f"{cell(values.mean(), values.std(), digits)}; {len(failures)} failed"
        )
    return cell(values.mean(), values.std(), digits) if len(values) else NOT_MEASURED * bool(len(runs))


def summary(runs: pd.DataFrame, metrics: list[str], quoted: str | None = None, digits: int = 3) -> pd.DataFrame:
    """One row per method and metric, one column per task: the mean over seeds, with the deviation in brackets.

    Under each row stands the paper's, from the table that `quoted` names. Both means are over the tasks that we ran.
    Captions say why a task was not run. A measure that stored runs lack is "not measured".
    """
    theirs = published(quoted or "")
    printed = 2 if theirs["mean"].equals(theirs["mean"].round(2)) else 3  # the digits that the paper gives
    tasks = list(dict.fromkeys([*theirs["task"], *runs["task"]]))
    rows = {}
    for method in dict.fromkeys([*runs["method"], *theirs["method"]]):
        own = runs[runs["method"] == method]
        for metric in metrics:
            name = METRIC_NAMES.get(metric, metric)
            cells = {
                task: our_cell(own[own["task"] == task], metric, digits) or "not run" for task in runs["task"].unique()
            }
            means = own.groupby("task")[metric].mean().dropna() if metric in own else pd.Series()
            mean = f"{means.mean():.{digits}f}" if len(means) == runs["task"].nunique() else ""
            rows[method, name, "ours"] = dict.fromkeys(tasks, "not run") | cells | {"mean": mean}
            paper = theirs[(theirs["method"] == method) & (theirs["metric"] == metric)]
            if len(paper):
                rows[method, name, QUOTED] = {r.task: cell(r.mean, r.deviation, printed) for r in paper.itertuples()}
                same = paper.set_index("task")["mean"].reindex(runs["task"].unique())
                rows[method, name, QUOTED]["mean"] = "" if same.hasnans else f"{same.mean():.{digits}f}"
    table = pd.DataFrame(
        list(rows.values()), pd.MultiIndex.from_tuples(list(rows), names=["method", "metric", "source"])
    )
    return table.astype(object).where(table.notna(), "")


def means_table(runs: pd.DataFrame, metrics: list[str], quoted: str) -> pd.DataFrame:
    """One row for each method that ran on every task: its means, and the paper's first metric over the same tasks."""
    means = summary(runs, metrics, quoted)["mean"]
    names = [METRIC_NAMES.get(metric, metric) for metric in metrics]
    rows = {}
    for method in runs["method"].unique():
        if means[method, names[0], "ours"]:
            first, *others = (means[method, name, "ours"] or NOT_MEASURED for name in names)
            rows[method] = [first, means.get((method, names[0], QUOTED), ""), *others]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="method"), [names[0], QUOTED, *names[1:]])


def without_unrun(table: pd.DataFrame) -> pd.DataFrame:
    """Fit a terminal: leave out the tasks on which nothing ran, and the quoted rows that are then empty."""
    ours = table[table.index.get_level_values("source") == "ours"]
    table = table.loc[:, ~ours.isin(["not run", ""]).all()]
    return table[(table != "").any(axis=1)]


def mark_best(table: pd.DataFrame, runs: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Mark each task's best method among `runs`: in bold if Welch's t-test puts it above every other at p < 0.05."""
    table = table.copy()
    for task, own in runs.groupby("task"):
        scores = dict(list(own.groupby("method")[metric]))
        best = max(scores, key=lambda method: scores[method].mean())
        row = (best, METRIC_NAMES[metric], "ours")
        marked = Marked(table.loc[row, task])
        others = [values for method, values in scores.items() if method != best]
        marked.bold = len(scores[best]) > 1 and all(
            ttest_ind(scores[best], v, equal_var=False).pvalue < 0.05 for v in others
        )
        table.iat[table.index.get_loc(row), table.columns.get_loc(task)] = marked
    return table


def describe_spaces(methods: Mapping[str, Mapping]) -> pd.DataFrame:
    """The methods' Optuna search spaces, in the paper's notation."""

    def notation(distribution: object) -> str:
        if choices := getattr(distribution, "choices", None):
            return f"one of {list(choices)}"
        bounds = vars(distribution)
        kind = "LogUniform" if bounds["log"] else "UniformInt" if isinstance(bounds["low"], int) else "Uniform"
        step = f", {bounds['step']}" if bounds["step"] not in (None, 1) else ""
        return f"{kind}[{bounds['low']:g}, {bounds['high']:g}{step}]"

    rows = [(method, name, notation(d)) for method, own in methods.items() for name, d in own.get("space", {}).items()]
    return pd.DataFrame(rows, columns=["method", "parameter", "distribution"])


def describe_weights(checkpoint: Path) -> str:
    """A checkpoint's size, training, data and hardware, in one sentence."""
    record = read_record(checkpoint)
    sizes, steps = record["settings"]["architecture"], steps_in_all(record)
    depth, width = sizes.get("n_layers", sizes.get("n_blocks")), sizes.get("d", sizes.get("d_token"))
    origin = "the shipped weights, " if checkpoint.parent == WEIGHTS else ""
    return f"{origin}{depth} layers of width {width}, {steps:,} steps on {record['data']} ({record['hardware']})"


def describe_missing(missing: Mapping[str, str]) -> str:
    return " ".join(f"{name} is missing: {advice}" for name, advice in missing.items())


def describe_seen_targets(checkpoint: Path, targets: Mapping[str, list[str]]) -> str:
    """Say for which tasks a TabRet checkpoint was pre-trained on the very thing to be predicted."""
    known = {column["name"] for column in read_record(checkpoint)["columns"]}
    seen = [
        f"{task} ({', '.join(own)})" for task, names in targets.items() if (own := sorted(known.intersection(names)))
    ]
    return f"TabRet's pre-training columns include the targets of {', '.join(seen)}, for other people. " if seen else ""


def overview(runs: pd.DataFrame, metrics: list[str], by: str | list[str] = "method") -> pd.DataFrame:
    """Plain means, for a first look."""
    complete = runs.assign(**{metric: float("nan") for metric in metrics if metric not in runs})
    return complete.groupby(by, sort=False)[metrics].mean().dropna(how="all").round(3)


def beside_published(ours: pd.DataFrame, quoted: str) -> pd.DataFrame:
    """Facts about tables, such as their sizes, each above the paper's."""
    theirs = (
        published(quoted)
        .pivot(index="task", columns="metric", values="mean")
        .reindex(published(quoted)["task"].unique())
    )
    ours, rows = ours.set_index("task"), []
    for task in dict.fromkeys([*theirs.index, *ours.index]):
        for source, facts in {"ours": ours, QUOTED: theirs}.items():
            if task in facts.index:
                rows.append([task, source, *(f"{facts.loc[task, name]:,.10g}" for name in ours.columns)])
            elif source == "ours":
                rows.append([task, source, *["not loaded"] * ours.shape[1]])
    return pd.DataFrame(rows, columns=["table", "source", *ours.columns])
