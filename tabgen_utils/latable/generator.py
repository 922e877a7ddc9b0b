"""`LaTable`: synthetic rows from a small table."""

import copy
import warnings
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from tabgen_utils.core import saved_files
from tabgen_utils.core.hardware import pick_device
from tabgen_utils.core.saved_files import Saved
from tabgen_utils.core.text_vectors import embed
from tabgen_utils.latable import denoiser_weights, imputing, model_files
from tabgen_utils.latable.conditions import parse_given
from tabgen_utils.latable.diffusion import Sampler
from tabgen_utils.latable.fields import Coding, check_size, fill_gaps
from tabgen_utils.latable.methods import FineTuned, FineTuning, InContext, check_width
from tabgen_utils.latable.paper_denoiser import table_texts
from tabgen_utils.latable.row_maker import RowMaker
from tabgen_utils.latable.sampling import RowSource
from tabgen_utils.rules.rulebook import Rulebook
from tabgen_utils.tables.columns import rows_of
from tabgen_utils.tables.description import MIN_PEOPLE, Description
from tabgen_utils.tables.gate import check_table, listing

MIN_ROWS = 5
INDEPENDENT_ROWS = " Rows are generated one by one, so they do not add up to people with several rows each."
MAX_ROWS, MAX_CELLS = 100_000, 20_000_000  # from which dependences are learned; marginals use all rows


class LaTable:
    """Generate rows like those of a table, with a diffusion model pre-trained on other tables.

    Parameters
    ----------
    method : "in_context" or "fine_tune"
        "fine_tune" is the paper's. "in_context", our extension, reads the rows instead and is the default,
        unless `checkpoint` holds the other method's weights.
    checkpoint : path, optional
        Weights from notebook 03, in place of the shipped ones.
    seed : int
        Seeds `fit`. `sample` and `impute` take their own.
    device : "auto", "cpu" or "cuda"
    fine_tuning, sampler : optional
        Settings other than the method's defaults.
    min_people : int
        A value that fewer people hold is neither generated nor saved. 1 turns that off, for rows that are not shared.

    Attributes
    ----------
    types_ : dict
        Each column's kind.
    protected_ : dict
        What was done to each column so that it gives no one's values away.
    rules_ : list of str
        The rules between columns that generated rows keep.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> table = pd.DataFrame({"rent": rng.integers(500, 900, 100), "food": rng.integers(100, 400, 100)})
    >>> model = LaTable().fit(table.assign(spent=table["rent"] + table["food"]))
    >>> model.rules_
    ['spent = rent + food']
    >>> rows = model.sample(50, given={"rent": slice(600, 700)}, seed=0)
    >>> bool(rows["rent"].between(600, 700).all()), rows["spent"].equals(rows["rent"] + rows["food"])
    (True, True)
    >>> model.impute(pd.DataFrame({"rent": [650], "food": [None], "spent": [900]}))
       rent  food  spent
    0   650   250    900
    """

    def __init__(
        self,
        method: str | None = None,
        *,
        checkpoint: str | Path | None = None,
        seed: int = 0,
        device: str = "auto",
        fine_tuning: FineTuning | None = None,
        sampler: Sampler | None = None,
        min_people: int = MIN_PEOPLE,
    ) -> None:
        if method is not None and method not in denoiser_weights.SHIPPED:
            raise ValueError(f"method must be one of {listing(list(denoiser_weights.SHIPPED))}, not {method!r}.")
        self.method, self.checkpoint, self.seed, self.device = method, checkpoint, seed, device
        self.fine_tuning, self.sampler, self.min_people = fine_tuning or FineTuning(), sampler, min_people

    def __repr__(self) -> str:
        fitted = f", fitted to {len(self.types_)} columns" if hasattr(self, "coding_") else ""
        return f"<LaTable, {self.method or 'in_context'}{fitted}>"

    def fit(
        self,
        table: pd.DataFrame,
        description: str = "",
        types: Mapping[Hashable, str] | None = None,
        *,
        person: Hashable | None = None,
        rules: Iterable[str] = (),
        drop_rules: Iterable | bool = (),
    ) -> Self:
        """Learn a table.

        `types` maps columns to "number", "category" or "identifier" where the guess is wrong. `person` names the
        column that says whose row it is, or is False if each row is another person's. `rules` adds
        expressions such as "end >= start" to those that are found. `drop_rules` takes entries of `rules_` or names of
        columns, or is True for all.
        """
        table = check_table(table, MIN_ROWS)
        described = Description.fit(table, types, person, self.min_people)
        check_size(described.columns)
        fitted = copy.copy(self)  # so that a fit that fails or is interrupted changes nothing
        fitted.learn(table, Rulebook.find(table, described, rules, drop_rules), description)
        if notice := described.notice(types):
            warnings.warn(notice + INDEPENDENT_ROWS * described.people.repeat, stacklevel=2)
        vars(self).update(vars(fitted))
        return self

    def learn(self, table: pd.DataFrame, rulebook: Rulebook, text: str) -> None:
        path = self.checkpoint or denoiser_weights.SHIPPED[self.method or "in_context"]
        weights = saved_files.load(path, denoiser_weights.KIND)
        if self.method not in (None, weights.record["method"]):
            raise ValueError(f"{self.checkpoint} holds weights for {weights.record['method']!r}, not {self.method!r}.")
        rng, numbers = np.random.default_rng(self.seed), rulebook.with_helpers(rulebook.description.numbers(table))
        coding = Coding.fit(rulebook.columns, numbers)
        if weights.record["method"] == "fine_tune":
            check_width(len(coding.fields))
        n_rows = min(MAX_ROWS, MAX_CELLS // max(1, coding.n_levels.clip(1).sum()))
        gappy = coding.encode(rows_of(numbers, rng.permutation(len(table))[:n_rows]))
        state = {"cells": (cells := torch.from_numpy(fill_gaps(gappy, coding, rng)).float())}
        if weights.record["method"] == "fine_tune" and coding.fields:
            texts, state["places"] = table_texts(text, coding.fields)
            state["vectors"] = torch.from_numpy(embed(texts, weights.record["settings"]["architecture"]["encoder"]))
            state["cells"] = torch.from_numpy(coding.reference_cells()).float()
        self.assemble(rulebook, coding, table.columns, weights, state)
        if self.source_ and isinstance(method := self.source_.method, FineTuned):
            self.n_steps_ = method.fine_tune(cells.to(self.source_.device), self.fine_tuning, self.seed)

    @classmethod
    def from_metadata(cls, description: str, columns: Mapping[str, tuple[float, float] | list], **options: Any) -> Self:
        """Zero-shot generation, from no rows at all: each column is a (low, high) tuple or a list of categories.

        Examples
        --------
        >>> model = LaTable.from_metadata("Clinic patients", {"age": (18, 90), "smoker": ["yes", "no"]})
        >>> model.sample(3, seed=0).shape
        (3, 2)
        """
        n_rows = max(101, *(len(values) for values in columns.values()))
        table = pd.DataFrame()
        types: dict[Hashable, str] = {}
        for name, values in columns.items():
            types[name] = "number" if isinstance(values, tuple) else "category"
            if isinstance(values, tuple):
                table[name] = np.linspace(values[0], values[1], n_rows).astype(np.result_type(*values))
            else:
                table[name] = [values[i % len(values)] for i in range(n_rows)]
        options.setdefault("min_people", 1)
        return cls("fine_tune", fine_tuning=FineTuning(n_steps=0), **options).fit(
            table, description, types, drop_rules=True
        )

    def assemble(
        self, rulebook: Rulebook, coding: Coding, header: pd.Index, weights: Saved, state: Mapping[str, Tensor]
    ) -> None:
        device = pick_device(self.device)
        self.network_, self.record_ = denoiser_weights.build_network(weights).to(device), weights.record
        self.method, self.coding_, self.header_ = weights.record["method"], coding, header.copy()
        self.types_, self.protected_ = rulebook.description.kinds, rulebook.description.protected
        self.rulebook_, self.rules_ = rulebook, rulebook.words()
        self.source_ = None
        if coding.fields:
            build: Any = InContext if self.method == "in_context" else FineTuned
            tensors = {name: tensor.to(device) for name, tensor in state.items()}
            method = build(self.network_, torch.as_tensor(coding.n_levels, device=device), **tensors)
            self.source_ = RowSource(method, coding, self.sampler, rulebook.description.by_name)

    def row_maker(self) -> RowMaker:
        if not hasattr(self, "coding_"):
            raise ValueError("This LaTable is not fitted yet. Call fit(table) first.")
        return RowMaker(self.rulebook_, self.coding_, self.source_)

    def sample(
        self, n_rows: int, given: Mapping[Hashable, Any] | pd.DataFrame | None = None, seed: int | None = None
    ) -> pd.DataFrame:
        """Return exactly `n_rows` new rows.

        `given` maps columns to a value, None for a gap, a list of values or a range such as `slice(60, 80)`.
        Or it is a DataFrame, with the values of some columns for each of the rows.
        """
        maker, description = self.row_maker(), self.rulebook_.description
        if not isinstance(n_rows, int | np.integer) or n_rows < 0:
            raise ValueError(f"n_rows must be a whole number from 0 up, not {n_rows!r}.")
        rng, (fixed, choices) = np.random.default_rng(seed), parse_given(description, given, n_rows)
        numbers = maker.given(n_rows, {n: description[n].numbers(values) for n, values in fixed.items()}, choices, rng)
        rows = description.from_numbers(numbers, rng).set_axis(self.header_, axis=1)
        for name, values in fixed.items():
            rows[name] = values
        return rows

    def impute(self, table: pd.DataFrame, seed: int | None = None, *, draw: bool = True) -> pd.DataFrame:
        """Return a copy whose gaps are filled, given the rest of their row. Identifiers and empty columns stay.

        Each gap gets one draw or, with `draw=False`, the best guess: a median or the likeliest category.
        """
        return imputing.impute(self.row_maker(), table, np.random.default_rng(seed if draw else 0), draw)

    def save(self, path: str | Path, include_rows: bool = False) -> None:
        """Write the fitted model to one file, which needs neither the text encoder nor the checkpoint to open.

        Examples
        --------
        >>> import tempfile
        >>> model = LaTable().fit(pd.DataFrame({"dose": np.linspace(0, 1, 50), "arm": ["a", "b"] * 25}))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(Path(folder, "trial.latable"), include_rows=True)
        ...     loaded = LaTable.load(Path(folder, "trial.latable"))
        >>> loaded.sample(5, seed=0).equals(model.sample(5, seed=0))
        True
        """
        rulebook = self.row_maker().rulebook
        if self.method == "in_context" and not include_rows:
            raise ValueError(
                "An in-context model generates by reading your rows, so its file would hold them. Pass "
                'include_rows=True and guard the file like the table, or fit LaTable(method="fine_tune"), '
                "whose file holds no rows."
            )
        state = self.source_.method.state() if self.source_ else {}
        record = {
            "weights": self.record_,
            "description": rulebook.description.record(is_private=include_rows),
            "rules": rulebook.record(),
            "pooled": [[name, levels] for name, levels in self.coding_.pooled.items()],
            "header_names": list(self.header_.names),
            "sampler": self.sampler and asdict(self.sampler),
        }
        tensors = {**self.network_.state_dict(), **{f"state.{name}": tensor for name, tensor in state.items()}}
        Saved(model_files.KIND, tensors, record).save(path)

    @classmethod
    def load(cls, path: str | Path, device: str = "auto") -> Self:
        """Open a file from `save`, of this release or an earlier one."""
        _, tensors, record, _ = model_files.read(path)
        described = Description.from_record(record["description"])
        rulebook = Rulebook.from_record(described, record["rules"])
        coding = Coding(rulebook.columns, dict(record["pooled"]))
        header = pd.Index(list(described.by_name), tupleize_cols=len(record["header_names"]) > 1)
        state = {name.removeprefix("state."): tensor for name, tensor in tensors.items() if name.startswith("state.")}
        sampler = record["sampler"] and Sampler(**record["sampler"])
        model = cls(device=device, sampler=sampler, min_people=described.min_people)
        weights = Saved(denoiser_weights.KIND, tensors, record["weights"])
        model.assemble(rulebook, coding, header.set_names(record["header_names"]), weights, state)
        return model
