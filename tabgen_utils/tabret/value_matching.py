"""Ours: the ways in which a user's column might be recoded as one pre-training column, judged by its values alone."""

import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tabgen_utils.tables.columns import Category, Number
from tabgen_utils.tables.conforming import plain_form
from tabgen_utils.tables.kinds import is_time
from tabgen_utils.tabret.matching import Recoding
from tabgen_utils.tabret.token_columns import Column

Likeness = Callable[[str, str], float]  # of two texts' meanings, up to 1

# Surveys store 27.15 as 2715, and people give metres for centimetres.
POWERS_OF_TEN = (10, 100, 1000, 0.1, 0.01, 0.001)
# A word in the pre-training column's name or label, and the factors that lead to its unit from other common ones.
UNITS = {
    "pounds|lbs?": [2.2046],
    "kilograms|kg": [1 / 2.2046],
    "inches": [1 / 2.54],
    "centimet...s|cm": [2.54],
    "age|years": [1 / 12, 1 / 365.25],
}
REUSE_PENALTY = 0.15  # on the likeness of a level that another value has taken
MIN_LIKENESS = 0.55  # of a value to a level
FULL_SAY = 0.05  # the share of the cells from which a value counts in full
MIN_COVERED = 0.8  # share of the cells that a recoding must place
NO_ANSWER = re.compile(r"don'?t know|not sure|refused|missing|unknown|not asked|^n/?a$|^\W*$", re.IGNORECASE)
NUMBER = re.compile(r"(\d+(?:,\d{3})*(?:\.\d+)?)(k\b)?", re.IGNORECASE)
BELOW = re.compile(r"<|≤|\b(less|under|below|fewer|younger|up to)\b", re.IGNORECASE)
ABOVE = re.compile(r">|≥|\+|\b(more|over|above|older|plus|at least)\b", re.IGNORECASE)
TRUTHS = {"yes": True, "y": True, 1.0: True, "no": False, "n": False, 0.0: False}


class Proposal(NamedTuple):
    recoding: Recoding
    odds: float  # the log-odds that the values give it
    is_guess: bool = False  # bare codes could mean anything, so the network has to confirm them


Proposals = Iterator[Proposal]


def band_of(text: str) -> tuple[float, float] | None:
    """Read "18-24", "$75,000 or more", "under 25", "7" or "none" as the lowest and highest number meant."""
    found = [float(digits.replace(",", "")) * (1000 if k else 1) for digits, k in NUMBER.findall(text)]
    if len(found) == 2 and found[0] < found[1]:
        return found[0], found[1]
    if len(found) == 1:
        return 0 if BELOW.search(text) else found[0], math.inf if ABOVE.search(text) else found[0]
    return (0, 0) if text.casefold() == "none" else None


def answers_of(column: Column) -> dict[Any, str]:
    """Each level that is a real answer, in words, the commonest first."""
    levels = [column.levels[k] for k in np.argsort(column.shares)[::-1].tolist()]
    texts = {level: column.meanings.get(level, str(level).removesuffix(".0")) for level in levels}
    return {level: text for level, text in texts.items() if not NO_ANSWER.search(text)}


def bands_of(answers: Mapping[Any, str]) -> dict[Any, tuple[float, float]]:
    """The answers as bands of numbers, or nothing unless all of them are."""
    bands = {level: band for level, text in answers.items() if (band := band_of(text))}
    return bands if len(bands) == len(answers) else {}


def by_unit(theirs: Column) -> Proposals:
    if not theirs.levels or (len(theirs.levels) > 20 and not theirs.meanings and is_coded(theirs)):
        yield Proposal(1.0 if theirs.levels else None, 0.0)
        yield from (Proposal(float(factor), -0.5) for factor in POWERS_OF_TEN)
        for unit, factors in UNITS.items():
            if re.search(rf"(?<![a-z])({unit})(?![a-z])", f"{theirs.name} {theirs.label}".casefold()):
                yield from (Proposal(factor, -1.0) for factor in factors)


def is_coded(column: Column) -> bool:
    return isinstance(column.described, Category) and column.described.is_numeric


def by_number(distinct: list[float], theirs: Column) -> Proposals:
    """The numbers are the codes themselves, or the same scale under other numbers, or quantities that codes band."""
    answers = answers_of(theirs)
    bands = bands_of(answers) if len(distinct) > 2 else {}
    if is_coded(theirs) and set(distinct) <= set(theirs.levels):
        if bands and not set(distinct) & set(theirs.meanings):  # counts that stand for themselves
            yield Proposal(None, 0.0)
            return
        yield Proposal(None, -0.5, is_guess=True)
    if is_coded(theirs) and len(distinct) == len(scale := sorted(answers)):
        if distinct != scale:
            yield Proposal(dict(zip(distinct, scale, strict=True)), -1.0, is_guess=True)
        yield Proposal(dict(zip(distinct, scale[::-1], strict=True)), -1.0, is_guess=True)
    if bands:
        starts = {low: level for level, (low, _) in reversed(bands.items())}  # the commonest of equal bands wins
        recoding: dict[Any, Any] = {}
        for low, following in itertools.pairwise([*sorted(starts), math.inf]):
            high = bands[starts[low]][1]
            end = high + 1 if following == math.inf else following  # "18 to 24" takes in 24.5
            recoding[low if low == high else pd.Interval(low, end, "left")] = starts[low]
        yield Proposal(recoding, 0.0)


def by_band(ours: Column, theirs: Column) -> Proposals:
    """Each band goes to the level that holds its middle. Bands that start where their levels do count more."""
    own, bands = bands_of(answers_of(ours)), bands_of(answers_of(theirs))
    if len(own) < 2 or not bands:
        return
    recoding, n_aligned = dict.fromkeys(ours.levels), 0
    for value, (low, high) in own.items():
        middle = low if high == math.inf else (low + high) / 2
        recoding[value] = min(bands, key=lambda level: max(bands[level][0] - middle, middle - bands[level][1], 0))
        n_aligned += low == bands[recoding[value]][0]
    yield Proposal(recoding, 3 * n_aligned / len(own) - 1)


def by_meaning(ours: Column, theirs: Column, likeness: Likeness) -> Proposals:
    """Each value goes to the level that means most nearly the same, if any comes near. The surest go first."""

    def alike(value: str, text: str) -> float:
        return 0.9 * text.casefold().startswith(value.casefold()) if len(value) == 1 else likeness(value, text)

    answers, recoding, likenesses = answers_of(theirs), dict.fromkeys(ours.levels), {}
    table = {value: {k: alike(text, answers[k]) for k in answers} for value, text in answers_of(ours).items()}
    for value, row in sorted(table.items(), key=lambda item: -max(item[1].values())):
        best = max(row, key=lambda level: row[level] - REUSE_PENALTY * (level in recoding.values()))
        recoding[value] = best if row[best] >= MIN_LIKENESS else None
        likenesses[value] = row[best]
    if likenesses:  # a stray value in a row or two says little about a column
        weights = [min(ours.shares[ours.levels.index(value)], FULL_SAY) for value in likenesses]
        yield Proposal(recoding, 10 * (float(np.average([*likenesses.values()], weights=weights)) - 0.7))


def flag_values(column: Column) -> tuple[Any, Any] | None:
    """The values for yes and for no, if the column's answers are those two."""
    answers = answers_of(column)
    truths = {TRUTHS.get(plain_form(text)): level for level, text in answers.items()}
    return (truths[True], truths[False]) if len(answers) == 2 and truths.keys() == {True, False} else None


def has_yes(column: Column) -> bool:
    return any(text.casefold() == "yes" for text in answers_of(column).values())


def by_flag(ours: Column, name: str, theirs: Column, likeness: Likeness) -> Proposals:
    """Yes goes to their yes or, less likely, to their no. If they have neither, the name says which level is meant."""
    if not (flags := flag_values(ours)):
        return
    answers, shares = answers_of(theirs), dict(zip(theirs.levels, theirs.shares, strict=True))
    common = [level for place, level in enumerate(answers) if place < 2 or (place < 5 and shares[level] > 0.05)]
    for yes, no in itertools.permutations(common, 2):
        truths = [TRUTHS.get(plain_form(answers[level])) for level in (yes, no)]
        if None in truths:
            odds = min(10 * (likeness(name, answers[yes]) - likeness(name, answers[no])), 1)
            odds -= 1.0 * (len(answers) > 2)  # no lumps several levels together, and only one can stand for it
        else:
            odds = 0.0 if truths[0] else -3.0
        yield Proposal(dict.fromkeys(ours.levels) | dict(zip(flags, (yes, no), strict=True)), odds)


def proposals(ours: Column, name: str, values: pd.Series, theirs: Column, likeness: Likeness) -> Proposals:
    """`ours` describes the `values`, and `name` is its name in words."""
    if isinstance(ours.described, Number) and is_time(values.dropna()):  # these have no units
        if isinstance(theirs.described, Number) and theirs.described.content == ours.described.content:
            yield Proposal(None, 0.0)
        return
    if not ours.levels:
        yield from by_unit(theirs)
    if not theirs.levels or not answers_of(theirs):
        return
    if flag_values(ours):
        yield from by_flag(ours, name, theirs, likeness)
    elif not ours.levels or is_coded(ours):
        yield from by_number(sorted(values.dropna().unique().tolist()), theirs)
    elif bands_of(answers_of(ours)) and bands_of(answers_of(theirs)):
        yield from by_band(ours, theirs)
    else:
        yield from by_meaning(ours, theirs, likeness)
