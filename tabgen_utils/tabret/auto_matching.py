"""Ours: `columns="auto"`. The network checks each candidate match beside the others, and the sure ones are kept."""

import itertools
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
import torch

from tabgen_utils.tabret.autoencoder import Network
from tabgen_utils.tabret.match_candidates import SETTINGS, Candidate, candidates_for, name_odds, worded_levels
from tabgen_utils.tabret.matching import Matches, matches_by_name
from tabgen_utils.tabret.meanings import Meanings, gist
from tabgen_utils.tabret.retokenizing import encode_rows
from tabgen_utils.tabret.token_columns import Column
from tabgen_utils.tabret.value_matching import answers_of


def is_rival(one: Candidate, other: Candidate) -> bool:
    """Say whether two candidates give the same codes to different rows."""
    same_codes = np.array_equal(np.unique(one.cells), np.unique(other.cells), equal_nan=True)
    return same_codes and not np.array_equal(one.cells, other.cells, equal_nan=True)


def best_recodings(candidates: Sequence[Candidate]) -> list[Candidate]:
    """For each pair of columns, the likeliest recoding that could be accepted, unless a rival comes close."""
    winners = []
    for _, group in itertools.groupby(candidates, lambda candidate: (candidate.name, candidate.place)):
        best, *others = sorted(group, key=lambda c: (c.total <= SETTINGS.min_odds, -c.rank))
        if not any(other.rank > best.rank - SETTINGS.min_lead and is_rival(best, other) for other in others):
            winners.append(best)
    return winners


def assigned(candidates: Sequence[Candidate]) -> dict[Hashable, Candidate]:
    """Accept the likeliest matches first, and use each column of either table once."""
    chosen: dict[Hashable, Candidate] = {}
    for candidate in sorted(best_recodings(candidates), key=lambda candidate: -candidate.total):
        is_free = candidate.name not in chosen and all(other.place != candidate.place for other in chosen.values())
        if candidate.total > SETTINGS.min_odds and is_free:
            chosen[candidate.name] = candidate
    return chosen


@torch.no_grad()
def consult(network: Network, candidates: Sequence[Candidate], chosen: Mapping[Hashable, Candidate]) -> None:
    """Give the candidates for one of the user's columns their verdicts, from the columns chosen so far."""
    places = sorted({candidate.place for candidate in candidates})
    others = [other for name, other in chosen.items() if name != candidates[0].name]
    for candidate in candidates:
        candidate.verdict = 0.0
    if not others:
        return
    cells = torch.tensor(np.column_stack([other.cells for other in others]), device=network.device)
    encoded = encode_rows(network, cells, torch.tensor([other.place for other in others], device=network.device))
    outputs = network.predict(encoded, torch.tensor(places, device=network.device)).cpu().numpy()
    for candidate in candidates:
        if all(other.place != candidate.place for other in others):
            candidate.judge(outputs[:, places.index(candidate.place)])


def find_matches(table: pd.DataFrame, own: Sequence[Column], network: Network) -> Matches:
    """Match the table's `own` columns to the network's. A doubtful match is left out."""
    long = [column.name for column in own if len(column.levels) > SETTINGS.max_levels]
    own, known = [column for column in own if column.name not in long], network.columns
    texts = [text for column in known for text in answers_of(column).values()]
    names = [text for column in own for text in (str(column.name), gist(column.name))]
    meanings = Meanings([*texts, *names], known)
    levels, groups = [worded_levels(column) for column in known], []
    for column in own:
        by_name = name_odds(column, known, levels, meanings)
        groups.append(list(candidates_for(column, table[column.name], known, by_name, meanings)))
    groups = sorted(filter(None, groups), key=lambda group: -max(candidate.odds for candidate in group))
    candidates = [candidate for group in groups for candidate in group]
    for group in groups:
        consult(network, group, assigned(candidates))
    for group in groups:  # those that were in doubt may be clearer beside the later matches
        if group[0].name not in (chosen := assigned(candidates)):
            consult(network, group, chosen)
    matches = {name: candidate.match for name, candidate in assigned(candidates).items()}
    taken = [match.column.name for match in matches.values()]
    return matches | matches_by_name([table], [c for c in known if c.name in long and c.name not in taken])[0]
