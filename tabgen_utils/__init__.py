"""Pre-trained models for small tables: LaTable generates rows, and TabRet predicts from few labels."""

import importlib
from typing import Any

# Each name loads on first use, so that generating rows does not wait for CatBoost or scikit-learn.
HOMES = {
    "LaTable": "latable.generator",
    "TabRet": "tabret.checkpoint",
    "TabRetClassifier": "tabret.estimators",
    "TabRetRegressor": "tabret.estimators",
    "quality_report": "evaluation.report",
    "read_table": "data.reading",
    "write_table": "data.writing",
}
__all__ = list(HOMES)


def __getattr__(name: str) -> Any:
    if name not in HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *HOMES])
