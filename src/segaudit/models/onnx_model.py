"""ONNX exports of SAM and SAM 2, run by onnxruntime between the makers' own resizing of image and logits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from segaudit.errors import SegauditError
from segaudit.models import sam, sam2
from segaudit.models.base import Decoded, Embedding, Model, Round
from segaudit.models.families import medsam
from segaudit.models.frame import Frame, Size
from segaudit.models.onnx_files import IMAGE_ROLES, SCORES, Graph, read_graph
from segaudit.models.prompts import Prompts
from segaudit.models.twoway import Encoding, TwoWayModel, check_earlier_logits

Maps = dict[str, np.ndarray]
"""What a decoder takes of an image, by `IMAGE_ROLES`."""

_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}
_BY_CHANNELS = {256: "embedding", 64: "fine", 32: "finest"}
_PADDING, _CORNERS = -1, (2, 3)
"""The labels of a point that only fills a place, and of a box's two corners."""


class Session:
    """A graph, ready to run on arrays of any type."""

    def __init__(self, graph: Graph, device: torch.device) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        on_gpu = (
            [("CUDAExecutionProvider", {"device_id": device.index or 0})] if device.type == "cuda" else []
        )
        self.graph = graph
        try:
            self.session = onnxruntime.InferenceSession(
                graph.path, options, [*on_gpu, "CPUExecutionProvider"]
            )
        except Exception as error:  # its errors have no base class of their own
            raise self._failure(error) from error
        self.types = {
            given.name: _TYPES.get(given.type, given.type.removeprefix("tensor(").rstrip(")"))
            for given in self.session.get_inputs()
        }

    def __call__(self, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        arrays = {name: np.ascontiguousarray(array, self.types[name]) for name, array in inputs.items()}
        try:
            return dict(zip(self.graph.outputs, self.session.run(None, arrays), strict=True))
        except Exception as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> SegauditError:
        return SegauditError(f"onnxruntime cannot run {self.graph.path}: {' '.join(str(error).split())}")


class OnnxModel(Model):
    """An exported prompt encoder and mask decoder. A subclass's `_encode` gives it its `Maps`."""

    differentiable = False

    def __init__(self, decoder: Graph, **settings: Any) -> None:
        super().__init__(**settings)
        if self.device.type != "cuda" or "CUDAExecutionProvider" not in onnxruntime.get_available_providers():
            self.device = torch.device("cpu")
        self.decoder, self.side, self.prompts = Session(decoder, self.device), decoder.side, decoder.prompts

    def _decode(self, embedding: Embedding, prompts: Tensor, mask_choice: str) -> Decoded:
        logits, scores, _ = self._decode_prompts(embedding, Prompts.of(prompts), mask_choice, False)
        return Decoded(logits, scores)

    def _decode_prompts(
        self, embedding: Embedding, prompts: Prompts, mask_choice: str, feedback: bool
    ) -> Round:
        cells = self.side // 4
        check_earlier_logits(self.name, prompts, cells)
        logits, scores = torch.empty(len(prompts), cells, cells), torch.empty(len(prompts))
        # One at a time: most exports take no more, and a quantised one would let each affect the others.
        for row in range(len(prompts)):
            candidates, their_scores = self._candidates(embedding, prompts[row : row + 1])
            chosen = _choose(their_scores, mask_choice)
            logits[row], scores[row] = torch.from_numpy(candidates[chosen]), float(their_scores[chosen])
        logits, scores = logits.to(self.device), scores.to(self.device)
        return Round(embedding.frame.upscale(logits, cells), scores, logits if feedback else None)

    def _candidates(self, embedding: Embedding, prompt: Prompts) -> tuple[np.ndarray, np.ndarray]:
        """One prompt's low-resolution logits (M, h, w) and scores (M,)."""
        graph, cells = self.decoder.graph, self.side // 4
        points, labels = self._points(embedding.frame, prompt)
        leading = (None,) * (len(graph.inputs[graph.roles["points"]]) - 2)
        values = embedding.features | {
            "points": points[leading],
            "labels": labels[leading],
            "mask": np.zeros((1, 1, cells, cells))
            if prompt.masks is None
            else prompt.masks[None].cpu().numpy(),
            "has_mask": [prompt.masks is not None],
            # Some exports resize their masks as they did while being traced, so none is asked to.
            "size": [cells, cells],
        }
        outputs = self.decoder({name: values[role] for role, name in graph.roles.items()})
        scores = next(outputs[name] for name in SCORES if name in outputs).ravel()
        # The low-resolution logits come last. With its extra metrics, the makers' script misnames them.
        maps = [array for array in outputs.values() if array.shape[-2:] == (cells, cells)]
        if not maps or maps[-1].dtype.kind != "f" or maps[-1].size != len(scores) * cells**2:
            raise SegauditError(f"{graph.path} does not give a map of logits for each of its scores.")
        return maps[-1].reshape(-1, cells, cells), scores

    def _points(self, frame: Frame, prompt: Prompts) -> tuple[np.ndarray, np.ndarray]:
        """One prompt as labelled points (K, 2) of the input, in the order that the makers' predictor has."""
        graph = self.decoder.graph
        clicks, corners = [], []
        if prompt.points is not None and prompt.labels is not None:
            clicks = list(
                zip(frame.to_input(prompt.points)[0].tolist(), prompt.labels[0].tolist(), strict=True)
            )
        if prompt.boxes is not None:
            corners = list(zip(frame.to_input(prompt.boxes).view(2, 2).tolist(), _CORNERS, strict=True))
        if not clicks and not corners:
            raise SegauditError(f"{self.name} needs a point or a box beside earlier logits.")
        if graph.is_sam2 or "box" not in graph.prompts:  # these add the padding themselves
            ordered = corners + clicks
        else:
            ordered = clicks + (corners or [([0, 0], _PADDING)])
        points, labels = zip(*ordered, strict=True)
        return np.array(points), np.array(labels)


def _choose(scores: np.ndarray, mask_choice: str) -> int:
    """Of four masks the first is the single one. An export with fewer has made that choice already."""
    if len(scores) < 4:
        return int(scores.argmax())
    return 0 if mask_choice == "single" else 1 + int(scores[1:].argmax())


class OnnxPair(OnnxModel):
    """An exported encoder and its decoder."""

    implementation = "onnxruntime"

    def __init__(self, decoder: Graph, encoder: Graph, preprocessing: str, **settings: Any) -> None:
        super().__init__(decoder, **settings)
        self.encoder, self.preprocessing = Session(encoder, self.device), preprocessing
        (self._input, shape), *_ = encoder.inputs.items()
        if self.encoder.types[self._input] not in ("float32", "float16"):
            raise SegauditError(
                f"{encoder.path} takes whole numbers, so how it wants its image is not known."
            )
        outputs = {given.name: given.shape for given in self.encoder.session.get_outputs()}
        needed = [role for role in decoder.roles if role in IMAGE_ROLES]
        if len(outputs) < len(needed) or (not encoder.takes_raw_image and shape[-1] not in (None, self.side)):
            raise self._mismatch()

    def _mismatch(self) -> SegauditError:
        return SegauditError(f"{self.encoder.graph.path} is not an encoder for {self.decoder.graph.path}.")

    def frame(self, size: Size) -> Frame:
        kinds = {"sam": Frame.padded, "medsam": medsam.ProbabilityFrame.stretched, "sam2": Frame.stretched}
        return kinds[self.preprocessing](size, self.side)

    def _encode(self, image: np.ndarray, frame: Frame) -> Maps:
        if self.encoder.graph.takes_raw_image:
            pixels = sam.resized(image, frame)
        else:
            family = {"sam": sam, "medsam": medsam, "sam2": sam2}[self.preprocessing]
            pixels = family.encoder_input(image, frame, torch.device("cpu")).numpy()
        outputs = self.encoder({self._input: pixels})
        maps: Maps = {}
        for name, array in outputs.items():
            role = "positions" if "position" in name else _BY_CHANNELS.get(array.shape[1], "")
            maps.setdefault(role, array)
        if any(role in IMAGE_ROLES and role not in maps for role in self.decoder.graph.roles):
            raise self._mismatch()
        return maps


class OnnxDecoder(OnnxModel):
    """An exported decoder of SAM's, behind the PyTorch encoder of a base."""

    implementation = "segaudit's encoder, and the exported decoder on onnxruntime"

    def __init__(self, decoder: Graph, base: TwoWayModel, **settings: Any) -> None:
        super().__init__(decoder, **settings)
        if base.side != self.side:
            raise SegauditError(f"{decoder.path} is for {self.side} pixels, and its base for {base.side}.")
        self.base, self.device, self.encoder_identity = base, base.device, base.encoder_identity

    def frame(self, size: Size) -> Frame:
        return self.base.frame(size)

    def _encode(self, image: np.ndarray, frame: Frame) -> Maps:
        return self._maps(self.base._run_encoder(self.base._pixels(image, frame)))

    def _recall(self, image: np.ndarray, frame: Frame) -> Maps:
        self.base.encodings = self.encodings
        return self._maps(self.base.encoding(image))

    def _maps(self, encoding: Encoding) -> Maps:
        features, positions, _ = self.base.decoder_inputs(encoding)
        maps = {"embedding": features, "positions": positions}
        return {role: tensor.float().contiguous().cpu().numpy() for role, tensor in maps.items()}


def build(files: Sequence[Path], base: Any, *, preprocessing: str, **settings: Any) -> Model:
    """`files` are the decoder's, then the encoder's unless a `base` model stands in for it."""
    decoder = read_graph(files[0])
    if base is not None:
        return OnnxDecoder(decoder, base, **settings)
    return OnnxPair(decoder, read_graph(files[len(decoder.files)]), preprocessing, **settings)
