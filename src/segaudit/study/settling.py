"""How a study runs each model, from what its settings say and what a checkpoint's trial found."""

from typing import NamedTuple

import pandas as pd

from segaudit.models.catalogue import ModelSpec
from segaudit.study import trial
from segaudit.study.settings import Settings
from segaudit.tables import TABLES, ModelRecord, Table


class Settled(NamedTuple):
    """A model after its trial, if it had one."""

    spec: ModelSpec
    mask_choice: str | None
    notes: list[str]

    @property
    def needs_boxes(self) -> bool:
        return "point" not in self.spec.prompts or self.spec.preprocessing in trial.TUNED_ON_BOXES


def after_trial(spec: ModelSpec, rows: pd.DataFrame, held_out: int) -> Settled:
    """`rows` are its trial's, each with its `preprocessing`. `held_out` counts the groups that they took."""
    if len(rows):
        preprocessing, choice, notes = trial.decide(rows, spec.preprocessings)
        if held_out:
            notes.append(
                f"The trial's {held_out} images or patients are scored for no model. "
                "Give `preprocessing` and `mask_choice` to skip the trial."
            )
        return Settled(spec.with_preprocessing(preprocessing), choice, notes)
    if len(spec.preprocessings) > 1:
        note = f"The preprocessing is assumed to be {spec.preprocessing}: no trial was made."
        return Settled(spec.with_preprocessing(spec.preprocessing), None, [note])
    return Settled(spec, None, [])


def records(study: Settings, models: list[Settled], trained: int) -> list[ModelRecord]:
    """`trained` counts the groups that are left out because they trained one of the models."""
    # Where one model must have boxes, all get them if they can, so that the comparison stays paired.
    all_boxed = any(model.needs_boxes for model in models)
    all_boxed = all_boxed and all("box" in model.spec.prompts for model in models)
    return [
        _record(study, model, entry.mask_choice, all_boxed, trained)
        for model, entry in zip(models, study.models, strict=True)
    ]


def _record(
    study: Settings, model: Settled, own_choice: str | None, all_boxed: bool, trained: int
) -> ModelRecord:
    spec, notes = model.spec, list(model.notes)
    prompt = study.prompt or ("box" if all_boxed or model.needs_boxes else "deepest")
    if prompt == "box" and not study.prompt:
        tuned = "it" if model.needs_boxes else "another model"
        notes.append(f"Its prompt is the tight box, since {tuned} was tuned on boxes alone.")
    if spec.record and study.score_trained:
        notes.append("It is scored even on images that trained it, as `score_trained` asks.")
    elif spec.record and trained:
        notes.append(f"Images or patients that trained a model, and so are scored for none: {trained}.")

    def mask_choice(of_section: str | None, default: str) -> str:
        return own_choice or of_section or study.mask_choice or model.mask_choice or default

    return ModelRecord(
        name=spec.name,
        prompts=spec.prompts,
        differentiable=spec.differentiable,
        prompt=prompt,
        mask_choice=mask_choice(None, Table.mask_choice),
        mask_choices={
            name: mask_choice(getattr(study.section(table), "mask_choice", None), table.mask_choice)
            for name, table in TABLES.items()
        },
        preprocessing=spec.preprocessing,
        precision=spec.precision,
        notes=notes,
        source=spec.source,
        licence=spec.licence,
        fingerprint=spec.fingerprint,
        is_checkpoint=spec.is_checkpoint,
        hardened_from=spec.record.base if spec.record else "",
    )
