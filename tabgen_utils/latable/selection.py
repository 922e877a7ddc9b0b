"""Ours: generate more rows than are wanted, and drop those that hug a real row or spoil the table's moments."""

import math
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist

from tabgen_utils.latable.ranked_table import RankedTable

CLOSENESS_BANDS = np.array([0, 0.03, 0.08, 0.15, 0.25, 0.4, 1])  # quantiles among real rows; the last band is safe
MIN_DIRECTIONS, MAX_DIRECTIONS = 4, 128
ROWS_PER_DIRECTION = 4  # a small table's weaker directions are chance, and matching them would reveal its rows
RIDGE = 0.02  # keeps a direction that hardly varies from outweighing the rest
BIG_SPIKE = 0.1  # being at a value with this share of the rows is matched like a level
MEANS_WEIGHT = 3.0  # against second moments, which are many more
PACE = 0.15  # share of the remaining surplus that a round drops
TEMPERATURE = 10.0  # for each row that a round drops; under MEANS_WEIGHT^2, rounds overshoot


def closeness(table: RankedTable, rows: np.ndarray, made: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance to the nearest of the real `rows`, from generated ranks and from each of those rows to the others.

    A distance is the sum of the differences in rank, plus 1 for each unequal level.
    """
    scale = np.where(table.n_levels[table.field] > 0, 0.5, 12**-0.5)
    real, made = table.shown_design[rows] * scale, table.design_of(table.cells_at(made)) * scale
    among = cdist(real, real, "cityblock")
    np.fill_diagonal(among, np.inf)
    # Real rows are a rank apart at least and generated ones are not, which in a narrow table would look like hugging.
    floor = 3 / len(table)
    return cdist(made, real, "cityblock").min(1).clip(floor), among.min(1).clip(floor)


def drop_huggers(made: np.ndarray, real: np.ndarray, n_least: int, rng: np.random.Generator) -> np.ndarray:
    """Return which rows to keep, `n_least` or more, so that no band of closeness is fuller than among real rows.

    Bands are thinned and not emptied, since a hole around each real row would give it away as well.
    """
    real = np.sort(real)
    below, up_to = np.searchsorted(real, made), np.searchsorted(real, made, "right")
    quantile = (below + rng.random(len(made)) * (up_to - below + 1)) / (len(real) + 1)
    band = np.digitize(quantile, CLOSENESS_BANDS[1:-1])
    density = (np.bincount(band, minlength=len(CLOSENESS_BANDS) - 1) + 1) / np.diff(CLOSENESS_BANDS)
    lots = rng.random(len(made)) * (density / density[-1])[band]
    return lots.argsort()[: max(n_least, (lots < 1).sum())]


def moment_design(table: RankedTable, cells: np.ndarray) -> np.ndarray:
    """The design, with a flag for being at each number's big spike."""
    widths = table.high - table.low
    spikes = [
        cells[:, j] == table.cells[widths[:, j].argmax(), j] for j in table.numbers if widths[:, j].max() > BIG_SPIKE
    ]
    return np.column_stack([table.design_of(cells), *spikes])


def whitening(real: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The map from a design to the real one's principal directions, strongest first, with mean 0 and variance 1."""
    mean, spread = real.mean(0), np.sqrt(real.var(0) + 0.01)
    standardised = (real - mean) / spread
    variances, directions = np.linalg.eigh(standardised.T @ standardised / len(real))
    basis = np.flip(directions / np.sqrt(variances.clip(0) + RIDGE), 1)[:, : (variances > 1e-4).sum()]
    return lambda design: (design - mean) / spread @ basis


def drawn_in(z: np.ndarray) -> np.ndarray:
    """Shorten the rows that lie far out, so that one rare level does not decide what is kept."""
    return z / np.sqrt(np.maximum(1, (z**2).sum(1, keepdims=True) / (2 * z.shape[1] + 4)))


def match_moments(
    real: np.ndarray, made: np.ndarray, extra: np.ndarray, n_rows: int, rng: np.random.Generator
) -> np.ndarray:
    """Return which `n_rows` of the design `made` to keep, so that its means and covariances come near the real ones.

    A row's features are u = (z z' - the real rows' mean of that, MEANS_WEIGHT z, `extra`), for its whitened z.
    The real rows' mean of u is 0, and E is the kept rows' sum of it.
    Dropping a row lowers |E|^2 / 2 by u'E - |u|^2 / 2. Each round drops rows with odds exp(that / temperature): at
    random where the moments are right, and where they are not, about as selectively as will put them right.
    """
    real, made = map(whitening(real), (real, made))
    n_directions = min(MAX_DIRECTIONS, max(MIN_DIRECTIONS, len(real) // ROWS_PER_DIRECTION))
    real, z, means = (
        drawn_in(real[:, :n_directions]),
        drawn_in(made[:, :n_directions]),
        np.c_[MEANS_WEIGHT * made, extra],
    )
    target, kept = real.T @ real / len(real), np.arange(len(made))
    own = ((z**2).sum(1) ** 2 - 2 * (z @ target * z).sum(1) + (target**2).sum() + (means**2).sum(1)) / 2
    damping = np.maximum(1, own / (own.mean() + 1e-12))  # or a slight excess would cost a rare level all its rows
    while len(kept) > n_rows:
        n_dropped = math.ceil(PACE * (len(kept) - n_rows))
        excess = z.T @ z - len(kept) * target
        gain = ((z @ excess * z).sum(1) - (excess * target).sum() + means @ means.sum(0) - own[kept]) / damping[kept]
        stay = np.argpartition(-gain - TEMPERATURE * n_dropped * rng.gumbel(size=len(kept)), n_dropped)[n_dropped:]
        kept, z, means = kept[stay], z[stay], means[stay]
    return kept
