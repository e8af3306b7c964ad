"""The same objects under other clicks, and in corrupted images."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import pandas as pd
from pydantic import Field

from segaudit.corruptions import CORRUPTIONS
from segaudit.datasets.sample import Sample
from segaudit.prompts import POINT_STRATEGIES
from segaudit.tables.base import UNCORRUPTED, ModelRecord, Request, Rows, Subject, Variant
from segaudit.tables.masks import MaskTable, prompt_kind
from segaudit.tables.sections import Count, Distinct, Listed, MaskChoice, Prompt, Section, one_of

if TYPE_CHECKING:
    from segaudit.models.base import Model

Corruption = Annotated[str, one_of("corruption", *CORRUPTIONS)]
Severity = Annotated[Count, Field(le=3)]


class StressSettings(Section):
    prompts: Annotated[list[Prompt], Listed, Distinct] = list(POINT_STRATEGIES)
    corruptions: Annotated[list[Corruption], Listed, Distinct] = ["blur", "bright", "dark", "low_resolution"]
    severities: Annotated[list[Severity], Listed, Distinct, Field(min_length=1)] = [2]
    corrupted: Count | None = None
    """How many of the objects are corrupted too. Each corruption costs an encoding, and a prompt none."""
    mask_choice: MaskChoice | None = None


class Stress(MaskTable[StressSettings]):
    name = "stress"
    section = StressSettings
    size = 100
    headline_rows = {"border": "ignored"}
    conditions = ("prompt", "corruption", "severity")
    filters = ("border", *conditions)
    scorecard = {"iou": "Corrupted"}
    chapter = "stress"

    def variants(self, request: Request[StressSettings]) -> Iterator[Variant]:
        model, settings = request.model, request.settings
        common = {"mask_choice": request.mask_choice, "seed": request.seed}
        for prompt in dict.fromkeys([model.prompt, *settings.prompts]):
            if prompt_kind(prompt) in model.prompts:
                yield common | {"prompt": prompt, "corruption": "original", "severity": 0}
        for corruption in settings.corruptions:
            if corruption == "original":
                continue
            for severity in settings.severities:
                yield common | {"prompt": model.prompt, "corruption": corruption, "severity": severity}

    def for_object(
        self, variant: Variant, request: Request[StressSettings], subject: Subject
    ) -> Variant | None:
        spared = request.settings.corrupted is not None and subject.rank >= request.settings.corrupted
        return None if spared and self.corruption(variant) != UNCORRUPTED else variant

    def corruption(self, variant: Variant) -> tuple[str, int]:
        return variant["corruption"], variant["severity"]

    def run(self, model: "Model", sample: Sample, variant: Variant, progress: Path | None = None) -> Rows:
        condition = {"corruption": variant["corruption"], "severity": variant["severity"]}
        return [row | condition for row in super().run(model, sample, variant)]

    def annotate(self, rows: pd.DataFrame, models: Sequence[ModelRecord]) -> pd.DataFrame:
        prompts = {model.name: model.prompt for model in models}
        baseline = (rows.corruption == "original") & (rows.prompt == rows.model.map(prompts))
        return super().annotate(rows, models).assign(baseline=baseline)

    def scorecard_rows(self, headline: pd.DataFrame) -> pd.DataFrame:
        return headline if headline.empty else headline[headline.corruption != "original"]
