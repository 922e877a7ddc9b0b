"""All the rules of one table, in the order in which they are applied."""

import dataclasses
import graphlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tabgen_utils.rules.declared import Declared
from tabgen_utils.rules.draft import Draft
from tabgen_utils.rules.exclusions import Exclusion, FlagGroup, find_exclusions, find_flag_groups
from tabgen_utils.rules.formula_search import find_formulas
from tabgen_utils.rules.formulas import Formula
from tabgen_utils.rules.lookups import MAX_TYPOS, Lookup, find_lookups, settle_key
from tabgen_utils.rules.orders import Order, find_orders
from tabgen_utils.rules.rule import Evidence, Rule
from tabgen_utils.rules.scales import Scale, find_scales
from tabgen_utils.tables.columns import Column, Number, Numbers
from tabgen_utils.tables.description import Description, column_from, column_record
from tabgen_utils.tables.distribution import Distribution
from tabgen_utils.tables.gate import nearest_match
from tabgen_utils.tables.people import People

KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (FlagGroup, Lookup, Exclusion, Scale, Formula, Order, Declared)
}
MAX_HELPERS = 100
N_ROUNDS = 4
N_DEALS = 3


def candidates_in(evidence: Evidence) -> list[Rule]:
    """Return what holds in the rows. Of rules that could generate one column, the one that leaves least open leads."""
    groups, lookups = list(find_flag_groups(evidence)), list(find_lookups(evidence))
    bundles: dict[Hashable, set[Hashable]] = {}
    for lookup in lookups:
        bundles.setdefault(lookup.names[1], set()).update(lookup.names)
    families = [*bundles.values(), *(set(group.names) for group in groups)]
    makers = sorted([*groups, *find_formulas(evidence), *lookups, *find_scales(evidence)], key=lambda rule: rule.error)
    totals = [rule for rule in makers if isinstance(rule, Formula) and rule.bounds_its_parts]
    said = {(part, total.names[0]) for total in totals for part in total.names[1:]}
    said |= {(a, b) for bundle in bundles.values() for a in bundle for b in bundle if a != b}
    orders = [order for order in find_orders(evidence) if tuple(order.names) not in said]
    return [*makers, *find_exclusions(evidence, families), *orders]


def candidates_by_people(description: Description, numbers: Numbers) -> list[Rule]:
    """Ten visits of one person are one piece of evidence about the columns that never vary within a person."""
    people, min_people = description.people, description.min_people
    rules = candidates_in(Evidence(description.columns, numbers, people, min_people))
    if not people.repeat or not people.constant:
        return rules
    rows, constant = np.unique(people.holders, return_index=True)[1], set(people.constant)
    once = People(people.holders[rows], others={name: holders[rows] for name, holders in people.others.items()})
    columns = [description[name] for name in people.constant]
    firsts = {name: pd.Series(numbers[name]).groupby(people.holders).first().to_numpy() for name in constant}
    personal = candidates_in(Evidence(columns, firsts, once, min_people))
    # A person's first values hide the gaps in their other rows.
    personal = [rule for rule in personal if rule.broken(numbers).mean() <= MAX_TYPOS * isinstance(rule, Lookup)]
    return sorted([*personal, *(rule for rule in rules if not set(rule.names) <= constant)], key=lambda r: r.error)


def arranged(candidates: Iterable[Rule]) -> list[Rule]:
    """Let one rule at most generate each column, after those that generate its inputs. The others only check."""
    makers: dict[Hashable, Rule] = {}
    checks: list[Rule] = []

    def sources(name: Hashable) -> set[Hashable]:
        inputs = [other for other in makers[name].names if other not in makers[name].targets] if name in makers else []
        return {name}.union(*map(sources, inputs))

    for rule in candidates:
        if not rule.generates:
            checks.append(rule)
            continue
        inputs = set().union(*(sources(name) for name in rule.names if name not in rule.targets))
        if not isinstance(rule, Declared) and any(set(rule.names) == set(other.names) for other in makers.values()):
            continue
        is_full = rule.helper and sum(other.helper is not None for other in makers.values()) >= MAX_HELPERS
        if not is_full and not set(rule.targets) & (inputs | set(makers)):
            makers |= dict.fromkeys(rule.targets, rule)
        elif isinstance(rule, Declared):
            checks.append(rule)
        elif still_checks(rule):
            checks.append(dataclasses.replace(rule, generates=False, helper=None))
    graph = {rule: [makers[n] for n in rule.names if makers.get(n, rule) is not rule] for rule in makers.values()}
    # Categories are settled first, since numbers are made from them.
    first = [rule for rule in checks if isinstance(rule, Exclusion)]
    return [*first, *graphlib.TopologicalSorter(graph).static_order(), *(r for r in checks if r not in first)]


def still_checks(rule: Rule) -> bool:
    """Say whether a rule whose column another one generates can be kept by changing its other column."""
    return isinstance(rule, Lookup | FlagGroup) or (isinstance(rule, Scale) and len(rule.bands) > 0)


class Rulebook:
    def __init__(self, description: Description, rules: Sequence[Rule]) -> None:
        self.description, self.rules = description, list(rules)
        self.columns: list[Column] = [*description.columns, *(rule.helper for rule in rules if rule.helper)]
        self.rules_of = {name: [rule for rule in rules if name in rule.names] for name in description.by_name}
        self.generated = {name for rule in rules for name in rule.targets}

    @classmethod
    def find(
        cls, table: pd.DataFrame, description: Description, add: Iterable[str] = (), drop: Iterable | bool = ()
    ) -> "Rulebook":
        """`add` holds expressions. `drop` holds rules in their own words or names of columns, or is True for all."""
        numbers = description.numbers(table)
        declared = [Declared.fit(text, description, numbers) for text in ([add] if isinstance(add, str) else add)]
        with np.errstate(all="ignore"):
            rules = arranged([*declared, *([] if drop is True else candidates_by_people(description, numbers))])
        known = [*map(str, rules), *description.by_name] if drop else []
        for entry in [] if isinstance(drop, bool) else [drop] if isinstance(drop, str) else drop:
            if entry not in known:
                advice = nearest_match(entry, known)
                raise ValueError(f"drop_rules names {entry!r}, which is neither a rule nor a column.{advice}")
            rules = [rule for rule in rules if rule in declared or not (entry == str(rule) or entry in rule.names)]
        names = set(description.by_name)
        for helper in (rule.helper for rule in rules if rule.helper):
            while helper.name in names:
                helper.name = f"{helper.name}'"
            names.add(helper.name)
        return cls(description, rules)

    def words(self) -> list[str]:
        """The many small exclusions come last."""
        return [str(rule) for rule in sorted(self.rules, key=lambda rule: isinstance(rule, Exclusion))]

    def broken(self, rows: pd.DataFrame) -> dict[str, np.ndarray]:
        """Say for each rule, under its words, which rows break it."""
        numbers = self.description.numbers(rows)
        return {str(rule): rule.broken(numbers) for rule in self.rules}

    def with_helpers(self, numbers: Numbers) -> Numbers:
        return numbers | {rule.helper.name: rule.helper_numbers(numbers) for rule in self.rules if rule.helper}

    def breaches(self, draft: Draft, fixed: bool = False) -> np.ndarray:
        """Return (rules, rows): what is broken where some cell is free, or with `fixed` where none is."""
        n_rows = len(next(iter(draft.numbers.values())))
        breaches = np.zeros((len(self.rules), n_rows), bool)
        for i, rule in enumerate(self.rules):
            if (broken := rule.broken(draft.numbers)).any():
                breaches[i] = broken & (np.any([draft.free[name] for name in rule.names], 0) != fixed)
        return breaches

    def keep(self, draft: Draft) -> np.ndarray:
        """Apply the rules to the draft's free cells, and return the `breaches` that remain."""
        for name, rules in self.rules_of.items():
            if lookups := [rule for rule in rules if isinstance(rule, Lookup) and rule.names[1] == name]:
                settle_key(lookups, draft)
        for rule in self.rules:
            rule.keep(draft)
        breaches = self.breaches(draft)
        for _ in range(N_ROUNDS):  # keeping one rule can break another
            if not len(rows := np.flatnonzero(breaches.any(0))):
                break
            part = draft.part(rows)
            for rule in self.rules:
                if rule.broken(part.numbers).any():
                    rule.keep(part)
            draft.update(rows, part)
            breaches[:, rows] = self.breaches(part)
        return breaches

    def keep_in_free_rows(self, draft: Draft) -> np.ndarray:
        """As `keep`. Mending shifts a number's distribution, so its values are dealt out again by rank in between."""
        names = [c.name for c in self.description.columns if isinstance(c, Number) and c.name not in self.generated]
        drawn = {name: draft.numbers[name].copy() for name in names if self.rules_of[name]}
        breaches = self.keep(draft)
        for _ in range(N_DEALS):
            moved = [name for name in drawn if not np.array_equal(drawn[name], draft.numbers[name], equal_nan=True)]
            if not moved:
                break
            for name in moved:
                rows = np.flatnonzero(~np.isnan(drawn[name] + draft.numbers[name]))
                by_rank = rows[np.lexsort((drawn[name][rows], draft.numbers[name][rows]))]
                draft.numbers[name][by_rank] = np.sort(drawn[name][rows])
            breaches = self.keep(draft)
        return breaches

    def record(self) -> list[dict[str, Any]]:
        records = []
        for rule in self.rules:
            record = vars(rule) | {"kind": type(rule).__name__, "columns": rule.names}
            record["helper"] = rule.helper and column_record(rule.helper, is_private=False)
            if isinstance(rule, Scale):
                record["distributions"] = list(map(vars, rule.distributions))
            records.append(record)
        return records

    @classmethod
    def from_record(cls, description: Description, records: Iterable[Mapping[str, Any]]) -> "Rulebook":
        rules = []
        for record in map(dict, records):
            record["columns"] = [description[name] for name in record["columns"]]
            record["helper"] = record["helper"] and column_from(record["helper"])
            if "distributions" in record:
                record["distributions"] = [Distribution(**entry) for entry in record["distributions"]]
            rules.append(KINDS[record.pop("kind")](**record))
        return cls(description, rules)
