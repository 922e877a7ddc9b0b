"""Where the table is among a file's rows: below titles and a header, and above footnotes.

Only what stands above the header is left out in silence. Any other row that seems to be no record is named.
"""

import collections
import itertools
import re
import statistics
import warnings
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tabgen_utils.files.parsing import tidy
from tabgen_utils.files.row_likeness import N_COMPARED, N_SEARCHED, Row, cell, compare, filled, kind_of
from tabgen_utils.files.writing import unguarded
from tabgen_utils.tables.gate import listing

N_TOP = 200  # rows in which the header is looked for
REMARK = r"^\W|:( |$)| = |\w\w\.$|(\S+ +){3}"


class Layout(NamedTuple):
    names: list[str]
    cells: np.ndarray  # (records, names) of text
    numbers: list[int]  # each record's row, counted from 1 as a spreadsheet does


def no_record(numbers: Sequence[int], what: str) -> ValueError:
    more = f" (the first of {len(numbers):,} rows)" if len(numbers) > 1 else ""
    shown = ", ".join([*map(str, numbers[:100]), *["..."] * (len(numbers) > 100)])
    return ValueError(
        f"row {numbers[0]} looks like {what}{more}. Pass skip_rows=[{shown}] to leave that out, "
        "or check_rows=False if every row below the header is a record."
    )


def is_title(rows: Sequence[Row], numbers: Sequence[int], used: set[int], width: float) -> bool:
    """Say whether the first of `rows` stands above the header. Records fill about `width` of the columns `used`."""
    row, below = rows[0], rows[1:]
    counts = collections.Counter(cell(row, j) for j in filled(row))
    unnamed = {j for j in used if counts[cell(row, j)] != 1}
    is_dated = len(counts) <= 2 and any(kind_of(text) == "date" for text in counts)
    if not unnamed:
        return is_dated and not compare(row, below).measured
    if unnamed == {min(used)} and not cell(row, min(used)):  # above the labels of rows
        return False
    names_a_year = len(counts) <= 2 and any(re.search(r"\w\W+(19|20)\d\d\b", text) for text in counts)
    if counts.total() <= width / 2 or is_dated or names_a_year:
        return True
    # A title may be wide too. Then the first row that fills its gaps must clearly be a header.
    for k, other in enumerate(below[:N_COMPARED]):
        likeness = compare(other, below[k + 1 :])
        if all(cell(other, j) for j in unnamed):
            is_set_off = numbers[k + 1] > numbers[k] + 1 and not likeness.measured and not likeness.repeated
            return is_set_off or likeness.oddness >= 2 or (likeness.oddness > 0 and len(likeness.unusual) >= 2)
        if len(likeness.measured) > 1:
            break
    return False


def find_header(rows: Sequence[Row], numbers: Sequence[int]) -> int:
    """Return the header's place among the rows."""
    cells = [filled(row) for row in rows[:N_TOP]]
    wide = [columns for columns in cells if len(columns) > 1]
    if len(wide) < len(cells) / 4:
        return 0
    used = {j for j, count in collections.Counter(itertools.chain(*wide)).items() if count > 1} or {*wide[0]}
    width = statistics.median_high(map(len, wide))
    titled = (i for i in range(len(cells)) if not is_title(rows[i : i + N_SEARCHED], numbers[i:], used, width))
    return next(titled, 0)


def is_headless(header: Row, records: Sequence[Row]) -> bool:
    """Numbers are names only where they count up, as the items of a test or the bands of a spectrum do."""
    likeness = compare(header, records)
    if likeness.alien or len(likeness.unusual) >= max(1, len(likeness.measured)):
        return False
    counted = [float(text) for j in likeness.measured if re.fullmatch(r"\d+(\.\d+)?", text := cell(header, j))]
    steps = np.diff(counted)
    if counted[:1] == [0] * len(filled(header)) or (counted[:1] in ([0], [1]) and {*steps} == {1}):
        return False
    return not (len(steps) > 3 and steps.min() > 0) if likeness.measured else len(likeness.repeated) >= 2


def column_names(header: Row, above: Row) -> list[str]:
    """Where a header has gaps or repeats, the row above it holds the names of groups: "Weight" over "before"."""
    names = [unguarded(tidy(name)) for name in header]
    groups = [cell(above, j) for j in range(len(names))]
    given = [name for name in names if name]
    is_short = len(set(given)) < len(given) or any(g and not name for g, name in zip(groups, names, strict=True))
    if not is_short or filled(above) in ([], [0]) or "date" in map(kind_of, groups):
        return names
    spread = [next(filter(None, groups[j::-1]), "") for j in range(len(groups))]
    parts = ([group, name] if name else [own] for group, own, name in zip(spread, groups, names, strict=True))
    return [" ".join(dict.fromkeys(words)).strip() for words in parts]


def count_footnotes(rows: Sequence[Row], numbers: Sequence[int], width: int) -> int:
    """Count the last rows that are set off and read as remarks. Where only one of the two holds, raise."""
    records = [row for row in rows[:N_SEARCHED] if len(filled(row)) > width / 2]
    if not records or width < 2:
        return 0
    first = min(filled(record)[0] for record in records)
    is_prose = np.mean([bool(re.search(REMARK, cell(record, first))) for record in records]) > 0.3
    start = remark = set_off = len(rows)
    for i in range(len(rows) - 1, max(0, len(rows) - N_COMPARED), -1):
        likeness, text = compare(rows[i], records[: min(i, len(records))]), cell(rows[i], first)
        is_thin = len(filled(rows[i])) <= width / 2
        is_labelled = text.endswith(":") and len(filled(rows[i])) < width
        if not (is_labelled or (not likeness.measured and not likeness.repeated and (is_thin or likeness.alien))):
            break
        counts_records = len(filled(rows[i])) == 1 and re.findall(r"\b\d+\b", re.sub("[,.]", "", text)) == [str(i)]
        if kind_of(text) == "word" and (
            (re.search(REMARK, text) and not is_prose) or (is_thin and first in likeness.alien) or counts_records
        ):
            start = remark = i
        if numbers[i] > numbers[i - 1] + 1 and kind_of(text) == "word":
            start = set_off = i
    if start < len(rows) and not set_off <= remark < len(rows):
        raise no_record(numbers[start:], f"a footnote ({cell(rows[start], first)!r})")
    if start < len(rows):
        message = f"From row {numbers[start]} on, the file is left out as footnotes: {cell(rows[start], first)!r}."
        warnings.warn(f"{message} To read them as records, pass check_rows=False.", stacklevel=4)
    return len(rows) - start


def refuse_more_headers(names: Sequence[str], header: Row, rows: Sequence[Row], numbers: Sequence[int]) -> None:
    likeness = compare(rows[0], rows[1:N_SEARCHED])
    if likeness.oddness >= 1 and (j := (likeness.alien + likeness.unusual)[0]) < len(names):
        kind = "other values" if j in likeness.unusual else "numbers"
        cause = f"column {names[j]!r} holds {kind}, but also {cell(rows[0], j)!r}"
        error = no_record(numbers[:1], f"a second header or a row of units ({cause})")
        raise ValueError(f"{error} If it is the header, below a title, pass header_row={numbers[0]}.")
    again = [number for number, row in zip(numbers, rows, strict=True) if row == header]
    if again and len(filled(header)) > 1 and "number" not in map(kind_of, header):
        raise no_record(again, "the header again")
    for i in (np.flatnonzero(np.diff(numbers) > 1) + 1)[:N_COMPARED]:
        if len(filled(rows[i])) > 1 and (likeness := compare(rows[i], rows[:i])).alien and likeness.oddness >= 1:
            raise no_record(numbers[i:], "the header of a second table")


def as_grid(names: Sequence[str], rows: Sequence[Row], numbers: list[int]) -> Layout:
    """Bring the rows to the header's length, and leave out columns that have neither a name nor a value."""
    n_named = max(filled(names), default=-1) + 1
    even = list(rows)
    for i, row in enumerate(rows):
        if len(row) != len(names):
            if len(row) < n_named or filled(row[len(names) :]):
                raise ValueError(
                    f"row {numbers[i]} has {len(row)} cells where the header has {len(names)}: {list(row[:3])}. "
                    f"Mend it, pass skip_rows=[{numbers[i]}], or pass separator= if the cells are split wrongly."
                )
            even[i] = [*row, *[""] * len(names)][: len(names)]
    cells = np.array(even, dtype=object)
    kept = [j for j, name in enumerate(names) if name or any(map(str.strip, cells[:, j]))]
    names = [names[j] or f"column {j + 1}" for j in kept]
    if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise ValueError(f"the header repeats {listing(repeated)}. Rename them, or pass header_row= and names=.")
    return Layout(names, cells[:, kept], numbers)


def find_table(
    rows: Sequence[Row], names: Sequence[str] | None, header_row: int | None, skip_rows: Collection[int], check: bool
) -> Layout:
    numbers = [n for n, row in enumerate(rows, 1) if any(map(str.strip, row)) and n not in skip_rows]
    if not numbers:
        raise ValueError("it is empty.")
    if header_row is not None and header_row not in numbers:
        raise ValueError(f"header_row={header_row} names a row that is empty or left out. Rows count from 1.")
    header: Row = ()
    records = [rows[n - 1] for n in numbers]
    if header_row or names is None:
        start = numbers.index(header_row) if header_row else find_header(records, numbers)
        header, number, records = records[start], numbers[start], records[start + 1 :]
        names = names or column_names(header, rows[number - 2] if number - 1 in numbers[:start] else ())
        numbers = numbers[start + 1 :]
    if not records:
        raise ValueError("it has a header but no rows.")
    if check:
        n_records = len(records) - count_footnotes(records, numbers, len(filled(names)))
        records, numbers = records[:n_records], numbers[:n_records]
        refuse_more_headers(names, header, records, numbers)
    if header and not header_row and is_headless(header, records):
        raise ValueError(
            f"row {number} looks like a record, not a header: {list(header[:3])}. "
            f"Pass names=[...] if the file has no header, or header_row={number} if this is it."
        )
    return as_grid(names, records, numbers)
