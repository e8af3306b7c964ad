"""SAM's own tensors, behind whichever preprocessing they were trained with."""

from typing import Any

from segaudit.models import sam_weights
from segaudit.models.base import Model
from segaudit.models.checkpoints import State
from segaudit.models.families.medsam import MedSam
from segaudit.models.families.scribbleprompt import ScribblePrompt
from segaudit.models.sam import SamModel

canonical, LAYOUTS = sam_weights.canonical, sam_weights.LAYOUTS


def build(state: State, *, preprocessing: str = "sam", **settings: Any) -> Model:
    kinds = {"sam": SamModel, "medsam": MedSam, "scribbleprompt": ScribblePrompt}
    return kinds[preprocessing](sam_weights.network(state), **settings)
