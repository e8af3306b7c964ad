"""Merge a LoRA that PEFT saved into its base's tensors.

PEFT's own loader needs the very network that was trained, and imports modules that a configuration names.
The sum is taken here instead, so an adapter made on any library's network loads, and nothing is executed.
"""

import json
import math
import re
from collections.abc import Callable, Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import torch
from pydantic import BaseModel, ConfigDict, ValidationError

from segaudit.errors import SegauditError
from segaudit.models.checkpoints import MERGE_ADVICE, State, read_tensors, rename, without_wrappers

Translation = Callable[[State], State]

_PARTS = (
    "",
    "image_encoder.",
    "vision_encoder.",
    "mask_decoder.",
    "image_encoder.trunk.",
    "vision_encoder.backbone.",
)
"""What PEFT may have been given to adapt: the whole network, or one part."""
_KEEP_THE_BASE = (True, False, "gaussian", "eva", "orthogonal")
"""The initialisations that leave the base's weights as they were."""
_VARIANT = re.compile(
    r"use_.+|.+_config|alora_.+|layer_replication|target_parameters|trainable_token_indices"
)


class Config(BaseModel):
    """What matters of adapter_config.json."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)

    peft_type: str
    lora_alpha: float
    alpha_pattern: dict[re.Pattern, float] | None = None
    use_rslora: bool = False
    use_dora: bool = False
    init_lora_weights: bool | str = True
    eva_config: Any = None
    base_model_name_or_path: str | None = None
    revision: str | None = None
    auto_mapping: dict[str, str] | None = None

    def scale(self, module: str, rank: int) -> float:
        patterns = (self.alpha_pattern or {}).items()
        special = (alpha for name, alpha in patterns if re.fullmatch(rf"(.*\.)?({name.pattern})", module))
        return next(special, self.lora_alpha) / (math.sqrt(rank) if self.use_rslora else rank)

    @property
    def on_transformers(self) -> bool:
        library = (self.auto_mapping or {}).get("parent_library")
        return library.startswith("transformers") if library else bool(self.base_model_name_or_path)


class Changes(NamedTuple):
    """What an adapter does to its base, by the name of the tensor that it does it to."""

    replaced: State
    added: State
    row_norms: State
    """DoRA's: the length that each output's weights then have."""


def read_config(file: Path) -> Config:
    """The configuration, if it is of a LoRA that can be merged."""
    try:
        given = json.loads(file.read_bytes())
        if isinstance(given, dict) and given.get("peft_type", "LORA") != "LORA":
            raise SegauditError(f"it is a PEFT adapter of type {given['peft_type']}. {MERGE_ADVICE}")
        config = Config.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise SegauditError(f"in {file.name}, {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from error
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SegauditError(f"its {file.name} is not valid JSON.") from error
    variants = [key for key, value in (config.model_extra or {}).items() if value and _VARIANT.fullmatch(key)]
    if config.init_lora_weights not in _KEEP_THE_BASE:
        variants.append(f"init_lora_weights={config.init_lora_weights!r}")
    if variants:
        raise SegauditError(
            f"it is a variant of LoRA that only PEFT can apply ({variants[0]}). {MERGE_ADVICE}"
        )
    return config


def merge(weights: Path, config: Config, base: State, layouts: Mapping[str, Translation]) -> State:
    """`base`, adapted. `layouts` turn the names of "transformers" and of the "makers" into the base's."""
    changes = _placed(_changes(read_tensors(weights), config), config, base, layouts)
    merged = base | changes.replaced
    for key, update in changes.added.items():
        merged[key] = merged[key].float() + update
    for key, norms in changes.row_norms.items():
        rows = merged[key].flatten(1)
        merged[key] = (rows * (norms.flatten() / rows.norm(dim=1))[:, None]).view_as(merged[key])
    for key in changes.replaced:
        if "gaussian_matrix" in key and not torch.equal(merged[key].float(), base[key].float()):
            raise SegauditError("it encodes the positions of prompts otherwise than those of the image.")
    return merged


def _changes(saved: State, config: Config) -> Changes:
    tensors = rename(saved, [(r"^base_model\.model\.", ""), (r"\.base_layer\.", ".")])
    added: State = {}
    row_norms: State = {}
    for key in list(tensors):
        module, _, factor = key.rpartition(".lora_")
        if factor not in ("A.weight", "embedding_A"):
            continue
        down = tensors.pop(key).float()
        up = tensors.pop(f"{module}.lora_{factor.replace('A', 'B')}").float()
        if down.ndim < 2 or up.ndim < 2 or up.shape[1] != len(down):
            raise SegauditError(f"the two factors of {module} do not fit each other.")
        scale = config.scale(module, len(down))
        update = scale * (up.flatten(1) @ down.flatten(1)).view(-1, *down.shape[1:])
        added[f"{module}.weight"] = update.T if factor == "embedding_A" else update
        if f"{module}.lora_B.bias" in tensors:
            added[f"{module}.bias"] = scale * tensors.pop(f"{module}.lora_B.bias").float()
        if config.use_dora and factor == "A.weight":
            row_norms[f"{module}.weight"] = tensors.pop(f"{module}.lora_magnitude_vector").float()
    if unknown := [key for key in tensors if ".lora_" in key]:
        raise SegauditError(f"its tensor {unknown[0]} is not part of a plain LoRA. {MERGE_ADVICE}")
    return Changes(*map(without_wrappers, (tensors, added, row_norms)))


def _placed(changes: Changes, config: Config, base: State, layouts: Mapping[str, Translation]) -> Changes:
    """The changes under the base's names. Every one must meet a tensor of its own shape."""
    # A few names are in both layouts and mean different layers, so the configuration's goes first.
    order = sorted(layouts, key=lambda name: (name == "transformers") != config.on_transformers)
    faults = []
    for layout, part in product(order, _PARTS):
        placed = Changes(*(layouts[layout](rename(state, [("^", part)])) for state in changes))
        tensors = placed.replaced | placed.added
        absent = [f"it adapts {key}, which the base lacks" for key in tensors if key not in base]
        misshapen = [
            f"it adapts {key} as {tuple(tensor.shape)}, but the base's is {tuple(base[key].shape)}"
            for key, tensor in tensors.items()
            if key in base and tensor.shape != base[key].shape
        ]
        if not tensors:
            raise SegauditError("it adapts only layers that single images do not pass through.")
        if not absent and not misshapen:
            return placed
        faults.append((len(absent), (misshapen + absent)[0]))
    _, nearest = min(faults, key=lambda fault: fault[0])
    raise SegauditError(f"{nearest}. Name the model that it was tuned from with --base, or base= in Python.")
