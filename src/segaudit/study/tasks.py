"""What a study asks for: a task for each model, object and setting, under a key that covers all three."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

from segaudit.models import MASK_CHOICES
from segaudit.realism import Realism
from segaudit.study.settings import Settings

VERSIONS = {"primary": 1, "stress": 1, "latency": 1, "attack": 1, "heatmap": 1, "users": 1, "trial": 1}
"""Raise a table's number when a change to the code changes its values. Its rows are then measured again."""
SIZES = {"primary": "all", "stress": 100, "latency": 20, "attack": 20, "heatmap": 1, "users": 20, "trial": 8}
CPU_LATENCY_OBJECTS = 2


@dataclass(frozen=True)
class ModelRecord:
    """A model as one study uses it."""

    name: str
    prompts: tuple[str, ...]
    differentiable: bool
    prompt: str
    """The strategy of the primary results and the corruptions."""
    mask_choice: str
    """That of the primary results."""
    mask_choices: dict[str, str]
    """That of each table."""
    preprocessing: str
    precision: str
    notes: list[str]
    source: str
    licence: str
    fingerprint: str
    is_checkpoint: bool


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


def key(table: str, weights: str, sample: str, id: str, settings: str) -> str:
    """From the fingerprints of a model and an object. The id counts, since it seeds random prompts."""
    return digest(table, VERSIONS[table], weights, sample, id, settings)


def as_json(settings: dict[str, Any]) -> str:
    return json.dumps(settings, sort_keys=True)


def kind(prompt: str) -> str:
    return "box" if prompt == "box" else "point"


def variants(
    table: str, model: ModelRecord, study: Settings, realism: Realism, both_choices: bool
) -> Iterator[dict[str, Any]]:
    """The settings of each task that one object gets in a table other than latency."""
    common = {"mask_choice": model.mask_choices[table], "seed": study.seed}
    if table == "primary":
        for choice in MASK_CHOICES if both_choices else (model.mask_choice,):
            yield common | {"prompt": model.prompt, "mask_choice": choice}
    elif table == "stress":
        for prompt in dict.fromkeys([model.prompt, *study.stress.prompts]):
            if kind(prompt) in model.prompts:
                yield common | {"prompt": prompt, "corruption": "original", "severity": 0}
        for name in study.stress.corruptions:
            for severity in study.stress.severities if name != "original" else ():
                yield common | {"prompt": model.prompt, "corruption": name, "severity": severity}
    elif "box" not in model.prompts:
        return
    elif table == "heatmap":
        window = None if study.heatmap.window == "all" else study.heatmap.window
        yield study.heatmap.model_dump() | {"window": window, "mask_choice": common["mask_choice"]}
    elif table == "users":
        yield common | {"users": study.users.simulated, "realism": astuple(realism)}
    else:
        attack, common = study.attack, common | {"realism": astuple(realism)}
        if "paper" in attack.methods and model.differentiable:
            yield common | {"method": "paper"}
        for enclosing, budgets in ((False, attack.budgets), (True, attack.enclosing)):
            if budgets and "bounded" in attack.methods:
                yield common | {
                    "budgets": sorted(budgets),
                    "enclosing": enclosing,
                    "evaluations": attack.evaluations,
                }
