"""A checkpoint under each setting that its file cannot tell. A study plans this for itself."""

from collections.abc import Collection, Iterator

from segaudit.models import MASK_CHOICES
from segaudit.tables.base import Request, Variant
from segaudit.tables.masks import MaskTable, prompt_kind
from segaudit.tables.sections import Section


class Trial(MaskTable[Section]):
    name = "trial"
    size = 8
    headline_rows = {"border": "ignored"}

    def variants(self, request: Request[Section]) -> Iterator[Variant]:
        return self.candidates(request.model.prompts, request.mask_choice)

    def candidates(self, prompts: Collection[str], mask_choice: str | None) -> Iterator[Variant]:
        """The tight box and the deepest point, with each mask choice unless one is given."""
        for prompt in ("box", "deepest"):
            if prompt_kind(prompt) in prompts:
                for choice in [mask_choice] if mask_choice else MASK_CHOICES:
                    yield {"prompt": prompt, "mask_choice": choice}
