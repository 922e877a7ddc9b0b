"""Ours: the matches that one of a user's columns might have, each with log-odds from its name, values and shares."""

import functools
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtr

from tabgen_utils.tabret.matching import Match, misfits
from tabgen_utils.tabret.meanings import Meanings, gist, spelled_out
from tabgen_utils.tabret.token_columns import Column
from tabgen_utils.tabret.value_matching import MIN_COVERED, answers_of, flag_values, has_yes, proposals


@dataclass(frozen=True)
class MatchSettings:
    n_rows: int = 800  # that the network reads
    n_candidates: int = 5  # pre-training columns for each of the user's
    max_levels: int = 60  # of a column whose values are compared by meaning. Longer ones match by equal name
    even_likeness: float = 0.6  # of names, at which they speak neither for a match nor against it
    level_likeness: float = 0.85  # what a name's likeness to a level counts for
    level_lead: float = 0.1
    name_weight: float = 16.0
    distance_weight: float = 14.0  # on the squared distance between two distributions
    detail_weight: float = 0.4  # on the log of the number of values that a recoding keeps apart
    row_weight: float = 0.25  # of each row in the network's verdict
    max_verdict: float = 1.5  # for two values. Related columns predict each other too, so it can add little
    min_verdict: float = -2.5
    confirming_verdict: float = 1.5  # that a guess at bare codes needs
    min_odds: float = 1.0  # of a match that is accepted
    same_bonus: float = 2.0  # for the same name and the same codes
    hopeless_odds: float = -3.0  # below which the network is not asked
    min_lead: float = 1.0  # over another way of giving out the same codes


SETTINGS = MatchSettings()


def answer_places(column: Column) -> list[int]:
    answers = answers_of(column)
    return [place for place, level in enumerate(column.levels) if level in answers]


def distance(cells: np.ndarray, theirs: Column) -> float:
    """From 0 to 1, between encoded cells and the pre-training column: the largest gap in shares or in ranks."""
    if theirs.levels:
        is_answer = np.isin(range(theirs.n_outputs), answer_places(theirs))
        own, shares = np.bincount(cells.astype(int), minlength=theirs.n_outputs), np.array(theirs.shares) * is_answer
        return abs(own / own.sum() - shares / shares.sum()).sum() / 2
    ranks = np.sort(ndtr(cells))
    middles = (np.searchsorted(ranks, ranks) + np.searchsorted(ranks, ranks, "right")) / 2 / len(ranks)
    return abs(ranks - middles).max()


def information(log_densities: np.ndarray) -> float:
    """How much better each row's own cell is predicted from that row than from the others, in nats a row.

    Entry (i, j) is log p(cell j | the rest of row i). With f half of that, for the network may be too sure on other
    people, the result is mean_j [f(j, j) - log mean_i exp f(i, j)]: the Donsker-Varadhan bound on mutual information.
    It is positive for a right recoding, about 0 for an unrelated column, and negative for swapped codes.
    """
    halved = log_densities / 2
    return float(np.mean(halved.diagonal() - logsumexp(halved, axis=0)) + np.log(len(halved)))


@dataclass
class Candidate:
    name: Hashable
    match: Match
    place: int  # of the pre-training column in the network
    cells: np.ndarray  # encoded
    odds: float  # from the name, the values and their distribution
    is_guess: bool
    verdict: float | None = None  # from the network

    @property
    def rank(self) -> float:
        """Decides between the recodings of one pair of columns."""
        return self.odds + (self.verdict or 0)

    @functools.cached_property
    def n_values(self) -> int:
        return len(np.unique(self.cells[~np.isnan(self.cells)]))

    @property
    def total(self) -> float:
        """Decides whether the columns match. A fit of many values is less often chance, and may count more."""
        if self.is_guess and self.verdict is not None and self.verdict < SETTINGS.confirming_verdict:
            return -np.inf
        most = SETTINGS.max_verdict + np.log(min(self.n_values, 10) / 2)
        return self.odds + float(np.clip(self.verdict or 0, SETTINGS.min_verdict, most))

    def judge(self, outputs: np.ndarray) -> None:
        """`outputs` (rows, levels) are the network's for this column, given the other matched ones."""
        is_known = ~np.isnan(self.cells)
        cells, outputs = self.cells[is_known], outputs[is_known]
        if self.match.column.levels:
            log_densities = (outputs - logsumexp(outputs, axis=1, keepdims=True))[:, cells.astype(int)]
        else:
            log_densities = -((outputs[:, :1] - cells) ** 2) / (2 * max(1 - outputs[:, 0].var(), 0.2))
        self.verdict = SETTINGS.row_weight * len(cells) * information(log_densities)


def worded_levels(column: Column) -> set[str]:
    """A column's answers that tell what it is about, which yes, no and numbers do not."""
    texts = map(spelled_out, answers_of(column).values()) if len(column.levels) <= SETTINGS.max_levels else []
    return {text for text in texts if text not in ("yes", "no", "none") and not re.search(r"\d", text)}


def level_likeness(name: str, levels: set[str], meanings: Meanings) -> float:
    """How well a name such as "retired" stands for one level. In a longer list it has to single that level out."""
    best, second, *_ = [*sorted((meanings.likeness(name, level) for level in levels), reverse=True), 0, 0]
    return 0 if len(levels) > 2 and best - second < SETTINGS.level_lead else SETTINGS.level_likeness * best


def name_odds(ours: Column, known: Sequence[Column], levels: Sequence[set[str]], meanings: Meanings) -> np.ndarray:
    """The log-odds that its name gives the user's column of being each `known` one, whose worded `levels` are given."""
    likenesses = np.array([meanings.of_names(ours.name, theirs) for theirs in known])
    if flag_values(ours):  # only the name of a level can tie a flag to a longer list
        likenesses *= [len(answers_of(theirs)) == 2 or has_yes(theirs) for theirs in known]
    if len(answers_of(ours)) == 2:
        likenesses = np.maximum(likenesses, [level_likeness(gist(ours.name), words, meanings) for words in levels])
    if len(own := worded_levels(ours)) > 1:  # "Male" and "Female" tell enough under any name
        likenesses = np.maximum(likenesses, [SETTINGS.even_likeness * (own <= words) for words in levels])
    return SETTINGS.name_weight * (likenesses - SETTINGS.even_likeness)


def candidates_for(
    ours: Column, values: pd.Series, known: Sequence[Column], by_name: np.ndarray, meanings: Meanings
) -> Iterator[Candidate]:
    """Every recoding into one of the likeliest columns that places most cells and could still be accepted."""
    sample = values.sample(min(len(values), SETTINGS.n_rows), random_state=0)  # the same rows for every column
    n_answers = np.isin(ours.encode(sample), answer_places(ours)).sum() if ours.levels else sample.count()
    for place in np.argsort(-by_name)[: SETTINGS.n_candidates].tolist():
        if by_name[place] < SETTINGS.hopeless_odds - 1:
            return
        theirs = known[place]
        meanings.add(answers_of(ours).values())
        for recoding, value_odds, is_guess in proposals(ours, gist(ours.name), values, theirs, meanings.likeness):
            match = Match(theirs, recoding)
            cells = theirs.encode(match.recode(sample)).astype(np.float32)
            placed = cells[~np.isnan(cells)]
            if len(placed) < MIN_COVERED * n_answers or (n_kept := len(np.unique(placed))) < 2:
                continue
            odds = by_name[place] + value_odds - SETTINGS.distance_weight * distance(placed, theirs) ** 2
            odds += SETTINGS.detail_weight * np.log(min(n_kept, 30) / 2)
            if recoding is None and ours.name == theirs.name:  # these would match without "auto" too
                odds, is_guess = odds + SETTINGS.same_bonus, False
            if odds > SETTINGS.hopeless_odds and not misfits(values, match, strict=True):
                yield Candidate(ours.name, match, place, cells, odds, is_guess)
