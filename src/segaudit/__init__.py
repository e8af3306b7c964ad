"""Measure how far promptable segmentation models can be trusted."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so `segaudit --help` and finished reports never load torch.
_HOMES = {
    "Model": "models.base",
    "Sample": "datasets.sample",
    "SegauditError": "errors",
    "Study": "study",
    "attack": "measurements.attack",
    "evaluate": "measurements.evaluate",
    "heatmap": "measurements.heatmap",
    "load_dataset": "datasets",
    "load_model": "models.catalogue",
    "robustness_curve": "measurements.attack",
    "score_boxes": "measurements.boxes",
    "simulate_users": "measurements.users",
    "wrap": "models.function",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'segaudit' has no attribute {name!r}")
    return getattr(import_module(f"segaudit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
