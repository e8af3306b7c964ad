"""From a name, a Hugging Face id or a path to a model. Torch is imported only when weights are opened."""

import logging
import re
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from segaudit.errors import SegauditError, require_known
from segaudit.models import PRECISIONS, hub, onnx_files, sources
from segaudit.models.entries import CATALOGUE, FAMILIES, ON_SAM2, SAM2_SIDES, family_called
from segaudit.models.record import TrainingRecord, read_record
from segaudit.models.spec import ONNX, SCRIPT, ModelSpec, blaming

if TYPE_CHECKING:
    from segaudit.models.base import Model

log = logging.getLogger(__name__)


def _usable(family: str) -> None:
    """Check that a family's package is installed, and give its notice."""
    needs = family_called(family)
    if not all(find_spec(package) for package in needs.package.split()):
        raise SegauditError(f"{family} needs an optional package. Install it with: {needs.install}")
    if needs.notice:
        log.warning(needs.notice)


def _named(name: str) -> ModelSpec:
    entry = CATALOGUE[name]
    _usable(entry.family)
    family, files = family_called(entry.family), (hub.entry_file(name, entry),)
    return ModelSpec(
        name=name,
        family=entry.family,
        files=files,
        digest=sources.digest(files),
        prompts=family.prompts,
        differentiable=family.differentiable,
        preprocessings=family.preprocessings[:1] or (entry.family,),
        source=entry.source,
        licence=entry.licence,
    )


def _scripted(path: Path) -> ModelSpec:
    from segaudit.models import script

    variables = script.run(path, "cpu")
    model, digest = variables["model"], sources.digest([path])
    return ModelSpec(
        path.stem,
        SCRIPT,
        (path,),
        digest,
        model.prompts,
        model.differentiable,
        (SCRIPT,),
        path.name,
        precision=model.precision,
        held=script.digest(path, variables),
    )


def _checkpoint(name: str, source: str, files: tuple[Path, ...], base: str | Path | None) -> ModelSpec:
    digest = sources.digest(files)
    under: ModelSpec | None
    if sources.is_adapter(files):
        under = _base_of_adapter(files, base)
        key = under.family
    else:
        key, under = _family_and_base(files, base)
    _usable(key)
    family, record = family_called(key), read_record(files[0])
    stated = record and record.preprocessing in (*family.preprocessings, *family.on_request)
    preprocessings = (record.preprocessing,) if record and stated else _preprocessings(key, files[0], under)
    if record is None and under and under.record:
        record = TrainingRecord(images=under.record.images)
    return ModelSpec(
        name,
        key,
        files,
        digest,
        family.prompts,
        family.differentiable,
        preprocessings,
        source,
        is_checkpoint=True,
        base=under,
        record=record,
    )


def _base(base: str | Path) -> ModelSpec:
    """Refused before it is opened, so that no file can have a script run by naming it as its base."""
    path = Path(str(base).strip()).expanduser()
    if path.suffix == ".py" or sources.is_export(path):
        raise SegauditError(f"A base must be PyTorch weights, not a Python file or an export such as {base}.")
    return _resolve(base, None)


def _base_advice(family: str) -> str:
    example = next(name for name, entry in CATALOGUE.items() if entry.family == family)
    return f"Name the model that it came from, as in --base {example}, or base='{example}' in Python."


def _family_and_base(files: tuple[Path, ...], base: str | Path | None) -> tuple[str, ModelSpec | None]:
    """A checkpoint's family, by its tensors, and its base if it lacks some parts."""
    from segaudit.models.checkpoints import read_state

    with blaming(files[0]):
        state = read_state(files)
        lines = "\n".join(f"{key} {'x'.join(map(str, tensor.shape))}" for key, tensor in state.items())
        found = next((key for key, family in FAMILIES.items() if re.search(family.marker, lines)), None)
        parts = {key.split(".")[0].removeprefix("sam_") for key in state}
        decoder_alone = "mask_decoder" in parts and not {"image_encoder", "vision_encoder"} & parts
        advice = _base_advice(found or "sam")
        if decoder_alone and base is None:
            raise SegauditError(f"it holds a decoder but no image encoder. {advice}")
        if found is None and base is None:
            raise SegauditError(f"its tensors, such as {next(iter(state))}, belong to no known family.")
    # A base plays no part in a checkpoint that is whole.
    if found and (base is None or (not decoder_alone and {"prompt_encoder", "mask_decoder"} <= parts)):
        return found, None
    under = _base(base or "")
    if (found or decoder_alone) and (found in ON_SAM2) != (under.family in ON_SAM2):
        raise SegauditError(
            f"Cannot load {files[0]}: it is of the {found or 'sam'} family, and its base {under.name} of "
            f"{under.family}. {advice}"
        )
    return found or under.family, under


def _base_of_adapter(files: tuple[Path, ...], base: str | Path | None) -> ModelSpec:
    """The base that the user names, or else the one in the adapter's configuration."""
    from segaudit.models.adapters import read_config

    weights, config_file = files
    advice = "Name the model that it was tuned from with --base, or base= in Python."
    with blaming(weights):
        config = read_config(config_file)
    if base is not None:
        return _base(base)
    if not (named := config.base_model_name_or_path):
        raise SegauditError(f"Cannot load {weights}: its {config_file.name} names no base. {advice}")
    local = next((path for path in (Path(named), weights.parent / named) if path.exists()), None)
    try:
        if local and sources.is_adapter(sources.local_files(local)):
            raise SegauditError("It is an adapter too.")
        return _base(local or (f"{named}@{config.revision}" if config.revision else named))
    except SegauditError as error:
        raise SegauditError(
            f"Cannot load {weights} over {named}, which it names: {error} {advice}"
        ) from error


def _preprocessings(key: str, file: Path, base: ModelSpec | None) -> tuple[str, ...]:
    """The ways in which a checkpoint's images may have been prepared, the likeliest first."""
    if key == "sam2" and (side := sources.stated_side(file)):
        stated = tuple(name for name in SAM2_SIDES if SAM2_SIDES[name] == side)
        if not stated:
            raise SegauditError(
                f"Cannot load {file}: its config.json has an image_size of {side}, and SAM 2 runs at "
                f"{', '.join(map(str, sorted(SAM2_SIDES.values())))}."
            )
        return stated
    family = family_called(key)
    # A makers' file name, such as medsam_vit_b.pth, decides which is tried first.
    hints = [entry.family for entry in CATALOGUE.values() if entry.file == file.name]
    if file.name.lower().startswith("medsam2"):
        hints.append("sam2-512")
    if base:
        hints.append(base.preprocessing)
    likely = [hint for hint in hints if hint in (*family.preprocessings, *family.on_request)]
    return tuple(dict.fromkeys([*likely, *family.preprocessings] or [key]))


def _export(name: str, path: Path, base: str | Path | None) -> ModelSpec:
    """An ONNX decoder, with its exported encoder or else over the encoder of a base."""
    other_part = Path(base).expanduser().absolute() if str(base).endswith(".onnx") and base else None
    decoder, encoder = onnx_files.find_parts(path, other_part)
    under = None
    if encoder:
        files, preprocessings = decoder.files + encoder.files, decoder.preprocessings(encoder)
        if base and not other_part:
            log.warning(f"{name} runs behind its own {encoder.path.name}, and not the encoder of {base}.")
    elif decoder.is_sam2:
        # SAM 2's exporters move two layers of the decoder into the encoder's file.
        raise SegauditError(
            f"Cannot load {path}: it is SAM 2's decoder alone. Name its encoder's .onnx with --base."
        )
    else:
        under = _base(base) if base else None
        if under is None or under.family in (*ON_SAM2, "stt"):
            raise SegauditError(f"Cannot load {path}: it is SAM's decoder alone. {_base_advice('sam')}")
        files, preprocessings = decoder.files, _preprocessings(under.family, path, under)
    digest = sources.digest(files)
    return ModelSpec(
        name,
        ONNX,
        files,
        digest,
        decoder.prompts,
        False,
        preprocessings,
        path.name,
        is_checkpoint=True,
        base=under,
        record=TrainingRecord(images=under.record.images) if under and under.record else None,
    )


def _resolve(spec: str | Path, base: str | Path | None) -> ModelSpec:
    text, path = str(spec).strip(), Path(str(spec).strip()).expanduser().absolute()
    if not isinstance(spec, str | Path) or not text:
        raise SegauditError(f"A model is a catalogue name, a Hugging Face id or a path, not {spec!r}.")
    if isinstance(spec, str) and text.lower() in CATALOGUE:
        return _named(text.lower())
    if path.is_file() and path.suffix == ".py":
        return _scripted(path)
    if path.exists():
        name = path.resolve().name if path.is_dir() else path.stem
        if sources.is_export(path):
            return _export(name, path, base)
        return _checkpoint(name, path.name, tuple(sources.local_files(path)), base)
    if isinstance(spec, str) and "/" not in text and not text.endswith((*sources.SUFFIXES, ".py", ".onnx")):
        require_known("model", text, CATALOGUE)
    place = hub.address(text) if isinstance(spec, str) else None
    if place is None:
        raise SegauditError(f"No such model file or folder: {spec}.")
    known = [name for name, entry in CATALOGUE.items() if place.holds(entry)]
    if len(known) == 1:
        return replace(_named(known[0]), name=place.name)
    return _checkpoint(place.name, str(place), tuple(hub.files_at(place)), base)


def _settled(
    spec: str | Path, precision: str, preprocessing: str | None, base: str | Path | None, name: str | None
) -> ModelSpec:
    require_known("precision", precision, PRECISIONS)
    found = _resolve(spec, base)
    if found.family == ONNX and found.base is None and precision != "float32":
        raise SegauditError(
            f"{found.name} is an ONNX export, which runs at the precision that it was saved in."
        )
    if found.family != SCRIPT:
        found = replace(found, precision=precision)
    elif precision not in ("float32", found.precision):
        raise SegauditError(f"{found.name} is a Python file, which sets its own precision.")
    found = replace(found, name=name or found.name)
    return found.with_preprocessing(preprocessing) if preprocessing else found


def resolve_model(
    spec: str | Path,
    *,
    precision: str = "float32",
    preprocessing: str | None = None,
    base: str | Path | None = None,
    name: str | None = None,
) -> ModelSpec:
    """Find a model, download and check it, and describe it. The arguments are those of `load_model`."""
    found = _settled(spec, precision, preprocessing, base, name)
    found.check()
    return found


def load_model(
    spec: str | Path,
    *,
    device: Any = None,
    precision: str = "float32",
    preprocessing: str | None = None,
    base: str | Path | None = None,
    name: str | None = None,
) -> "Model":
    """Load a catalogue name, a Hugging Face id, a checkpoint's path, or a `.py` file that defines `model`.

    `precision` is the image encoder's. `preprocessing` says how a checkpoint's training images were prepared,
    such as "sam" or "medsam". `base` is a model that supplies the parts that a checkpoint lacks.
    """
    return _settled(spec, precision, preprocessing, base, name).load(device, share=False)


def catalogue_table() -> list[dict[str, str]]:
    """A row for each catalogue name."""
    return [
        {
            "name": name,
            "prompts": ", ".join(family_called(entry.family).prompts),
            "licence": entry.licence,
            "weights": entry.source,
            "verified": entry.verified,
        }
        for name, entry in CATALOGUE.items()
    ]
