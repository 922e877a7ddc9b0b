"""Whose row is it? Values must be counted by people, and not by rows."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tabgen_utils.tables.blank_rows import blank_groups
from tabgen_utils.tables.dependence import Codes
from tabgen_utils.tables.keys import SURE, Key
from tabgen_utils.tables.kinds import as_numbers, is_numeric


@dataclass
class People:
    """Who holds each row. `column` is None if no column says so."""

    holders: np.ndarray
    column: Hashable | None = None
    is_sure: bool = True
    constant: list[Hashable] = field(default_factory=list)  # the columns that never vary within a person
    others: dict[Hashable, np.ndarray] = field(default_factory=dict)  # for the columns of a second party, as a doctor
    numbering: list[Hashable] = field(default_factory=list)  # the columns that name or number people

    @property
    def count(self) -> int:
        return len(np.unique(self.holders))

    @property
    def repeat(self) -> bool:
        return self.column is not None and self.count < len(self.holders)

    def of(self, name: Hashable) -> np.ndarray:
        """Return, for each row, the number of the person whose value it has in this column."""
        return self.others.get(name, self.holders)


def find_people(table: pd.DataFrame, kinds: Mapping[Hashable, str], person: Hashable | None, things: set) -> People:
    """`person` names the key, False says that there is none, and None asks for a guess that is none of `things`."""
    codes = Codes(table)
    if person is not None and person is not False:
        key = Key(person, codes, kinds)
        return People(codes.holders(person, key.twins), person, True, key.decided, {}, [person, *key.numbering()])
    repeating = [name for name in kinds if person is None and codes.n_repeats[name] and codes.n_distinct[name] > 2]
    keys = [Key(name, codes, kinds) for name in repeating]
    judged = {key: None if key.name in things else key.verdict() for key in keys}
    explained = {name for key in judged if not judged[key] for name in key.decided if key.explains(name)}
    verdicts = {key: v for key, v in judged.items() if v == SURE or (v and key.name not in explained)}
    if not verdicts:
        holders = codes.rows_without_duplicates([name for name in kinds if kinds[name] != "identifier"])
        numbers = [as_numbers(table[name]) for name in kinds if kinds[name] == "number" and is_numeric(table[name])]
        for rows in blank_groups(numbers):  # equal, and yet many people's
            holders[rows] = rows
        return People(holders)

    def own_columns(key: Key) -> set[Hashable]:
        coarser = [other for other in verdicts if other.name in key.decided and other.name not in key.twins]
        owned = {name for other in coarser if not other.is_measure(other.name) for name in [other.name, *other.decided]}
        return set(key.decided) - owned

    def strength(key: Key) -> tuple:
        is_label = not key.is_measure(key.name) or key.is_serial(key.name)
        return verdicts[key] == SURE, is_label, len(own_columns(key)), key.is_named(), key.n_distinct

    main = max(verdicts, key=strength)
    people = People(codes.holders(main.name, main.twins), main.name, verdicts[main] == SURE, main.decided)
    for key in sorted(verdicts, key=lambda key: -key.n_distinct):
        is_another = key.name not in main.decided and (verdicts[key] == SURE or key.n_distinct > main.n_distinct)
        if key is main or key.is_named() or is_another:
            people.numbering += key.numbering()
            if key.name not in main.twins:
                people.others |= dict.fromkeys([key.name, *key.decided], codes.holders(key.name, key.twins))
    return people
