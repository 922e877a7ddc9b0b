"""From the model's cells to rows that keep the table's rules and the user's conditions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tabgen_utils.latable.conditions import Choice
from tabgen_utils.latable.fields import Coding
from tabgen_utils.latable.sampling import RowSource
from tabgen_utils.rules.draft import Draft
from tabgen_utils.rules.rulebook import Rulebook
from tabgen_utils.tables.columns import Numbers, rows_of

N_ATTEMPTS = 12
POOL = 1000  # rows from which a range's or list's own distribution is read
MIN_MATCHES = 30
WORTH_FILTERING = 0.15  # from this share of matching rows, it is quickest to generate freely and keep those


def joined(parts: Sequence[Numbers]) -> Numbers:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


class RowMaker:
    def __init__(self, rulebook: Rulebook, coding: Coding, source: RowSource | None) -> None:
        self.rulebook, self.coding, self.source = rulebook, coding, source
        self.names = list(rulebook.description.by_name)

    def draft(self, numbers: Numbers, free: Numbers, rng: np.random.Generator, **options: Any) -> Draft:
        return Draft(numbers, free, self.rulebook.rules_of, self.rulebook.generated, rng, **options)

    def unkept(self, breaches: np.ndarray, what: str) -> ValueError:
        rule = self.rulebook.rules[breaches.sum(1).argmax()]
        return ValueError(f"{what} the rule {str(rule)!r}. If it should not hold, fit again without it (drop_rules).")

    def free(self, n_rows: int, rng: np.random.Generator) -> Numbers:
        """The few rows that cannot be brought into line are replaced by new ones."""
        parts, n_missing = [], n_rows
        for attempt in range(N_ATTEMPTS):
            n_spare = (n_missing // 50 + 10) * bool(self.rulebook.rules and n_missing)
            n_drawn = n_missing + n_spare if attempt == 0 else 2 * n_missing + 20
            cells = np.empty((n_drawn, len(self.coding.fields)))
            if self.source and n_drawn:
                cells = np.concatenate(list(self.source.free_rows(n_drawn, rng)))
            draft = self.draft(self.coding.decode(cells, rng), dict.fromkeys(self.names, np.ones(n_drawn, bool)), rng)
            breaches = self.rulebook.keep_in_free_rows(draft)
            kept = np.flatnonzero(~breaches.any(0))[:n_missing]
            parts.append(rows_of(draft.numbers, kept))
            if not (n_missing := n_missing - len(kept)):
                return joined(parts)
        raise self.unkept(breaches, "Hardly any generated row keeps")

    def completed(
        self, known: Numbers, free: Numbers, rng: np.random.Generator, **options: Any
    ) -> tuple[Draft, np.ndarray]:
        """Fill the `free` cells, and return the rows with the rules that they still break."""
        known = self.rulebook.with_helpers({name: np.where(free[name], np.nan, known[name]) for name in self.names})
        draft = self.draft(known, free, rng, **options)
        cells = self.coding.encode(known, {name: free.get(name, np.isnan(values)) for name, values in known.items()})
        if self.source and draft.is_best_guess:
            cells = self.source.best_guesses(cells)
        elif self.source:
            cells = self.source.completed_rows(cells, rng, allow_gaps=not draft.fills_gaps)
        drawn = self.coding.decode(cells, rng)
        draft.numbers = {
            name: np.where(free.get(name, np.isnan(known[name])), drawn[name], known[name]) for name in known
        }
        return draft, self.rulebook.keep(draft)

    def filled(self, known: Numbers, free: Numbers, rng: np.random.Generator, draw: bool) -> Numbers:
        """For `impute`. Observed cells may lie anywhere, so rules are kept only as far as they allow."""
        options = {"fills_gaps": True, "is_bounded": False}
        draft, breaches = self.completed(known, free, rng, is_best_guess=not draw, **options)
        for _ in range(3):
            if not len(rows := np.flatnonzero(breaches.any(0))):
                break
            again, new = self.completed(rows_of(known, rows), rows_of(free, rows), rng, **options)
            better = np.flatnonzero(new.sum(0) < breaches[:, rows].sum(0))
            draft.update(rows[better], again.part(better))
            breaches[:, rows[better]] = new[:, better]
        return draft.numbers

    def around(self, fixed: Numbers, rng: np.random.Generator) -> tuple[Numbers, np.ndarray]:
        """Complete rows whose `fixed` columns are given. Return them, and the rules that they break in the end."""
        draft = self.given_draft(fixed, rng)
        breaches = self.rulebook.breaches(draft, fixed=True)
        draft.numbers, rows = self.rulebook.with_helpers(draft.numbers), np.flatnonzero(~breaches.any(0))
        for attempt in range(N_ATTEMPTS):
            if not len(rows):
                break
            # A start on the last day leaves no room for an end within the fitted range.
            is_bounded = attempt < N_ATTEMPTS // 3
            known = draft.part(rows)
            part, breaches[:, rows] = self.completed(known.numbers, known.free, rng, is_bounded=is_bounded)
            draft.update(rows, part)
            rows = rows[breaches[:, rows].any(0)]
        return draft.numbers, breaches

    def given_draft(self, fixed: Numbers, rng: np.random.Generator) -> Draft:
        n_rows = len(next(iter(fixed.values())))
        numbers = {name: fixed.get(name, np.full(n_rows, np.nan)).copy() for name in self.names}
        return self.draft(numbers, {name: np.full(n_rows, name not in fixed) for name in self.names}, rng)

    def given(self, n_rows: int, fixed: Numbers, choices: Sequence[Choice], rng: np.random.Generator) -> Numbers:
        if not n_rows or not (fixed or choices):
            return self.free(n_rows, rng)
        if choices:
            return self.chosen(n_rows, rows_of(fixed, slice(1)), choices, rng)
        numbers, breaches = self.around(fixed, rng)
        if breaches.any():
            raise self.unkept(breaches, "The given values contradict")
        return numbers

    def chosen(self, n_rows: int, fixed: Numbers, choices: Sequence[Choice], rng: np.random.Generator) -> Numbers:
        """Rows within ranges and lists, in the proportions that the model gives them. `fixed` is one row."""

        def matching(n_drawn: int) -> Numbers:
            pool = self.given(n_drawn, rows_of(fixed, np.zeros(n_drawn, int)), [], rng)
            return rows_of(pool, np.flatnonzero(np.all([c.allows(pool[c.column.name]) for c in choices], 0)))

        trial = {choice.column.name: choice.draw(POOL, rng) for choice in choices} | rows_of(fixed, np.zeros(POOL, int))
        if (breaches := self.rulebook.breaches(self.given_draft(trial, rng), fixed=True)).any(0).all():
            raise self.unkept(breaches, "The given values contradict")
        pool = matching(POOL)
        parts, n_matches = [pool], len(pool[self.names[0]])
        while (n_missing := n_rows - sum(len(part[self.names[0]]) for part in parts)) > 0:
            if n_matches >= WORTH_FILTERING * POOL:
                parts.append(matching(int(1.1 * n_missing * POOL / n_matches) + 100))
                continue
            n_drawn = int(1.1 * n_missing) + 200
            seeds = {choice.column.name: choice.draw(n_drawn, rng) for choice in choices}
            if n_matches >= MIN_MATCHES:
                seeds = rows_of({name: pool[name] for name in seeds}, rng.integers(n_matches, size=n_drawn))
            numbers, breaches = self.around(seeds | rows_of(fixed, np.zeros(n_drawn, int)), rng)
            if breaches.any(0).all():
                raise self.unkept(breaches, "The given values contradict")
            parts.append(rows_of(numbers, np.flatnonzero(~breaches.any(0))))
        return rows_of(joined(parts), slice(n_rows))
