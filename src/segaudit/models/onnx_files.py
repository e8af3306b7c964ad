"""What an ONNX file holds, told from its inputs and outputs, and which encoder goes with which decoder."""

import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from segaudit.errors import SegauditError

Shape = tuple[int | None, ...]
"""None stands for a size that the export leaves open."""

ROLES = {
    "point_coords": "points",
    "input_points": "points",
    "point_labels": "labels",
    "input_labels": "labels",
    "mask_input": "mask",
    "input_masks": "mask",
    "has_mask_input": "has_mask",
    "has_input_masks": "has_mask",
    "orig_im_size": "size",
    "original_image_size": "size",
    "image_embeddings": "embedding",
    "image_embed": "embedding",
    "image_positional_embeddings": "positions",
    "high_res_feats_0": "finest",
    "image_features_0": "finest",
    "high_res_feats_1": "fine",
    "image_features_1": "fine",
}
"""A decoder's inputs, as segment-anything, samexporter, onnxruntime and Optimum name them."""
IMAGE_ROLES = ("embedding", "positions", "fine", "finest")
SCORES = ("iou_predictions", "iou_scores")
_PART_WORDS = {"encoder", "decoder", "image", "vision", "prompt", "mask", "onnx"}
_PRECISION_WORD = re.compile(r"quant\w*|dynamic|static|half|(q?u?int|b?fp?|q|bnb)(4|8|16)(f16)?")


@dataclass(frozen=True)
class Graph:
    """One ONNX file."""

    files: tuple[Path, ...]
    """The file itself, then any that hold its larger tensors."""
    inputs: dict[str, Shape]
    outputs: tuple[str, ...]

    @property
    def path(self) -> Path:
        return self.files[0]

    @property
    def roles(self) -> dict[str, str]:
        """The name of each known input, by its role."""
        return {ROLES[name]: name for name in self.inputs if name in ROLES}

    @property
    def is_decoder(self) -> bool:
        return "points" in self.roles

    @property
    def is_encoder(self) -> bool:
        """It takes one image, as (1, 3, side, side) or as (height, width, 3)."""
        shapes = list(self.inputs.values())
        return len(shapes) == 1 and ((len(shapes[0]) == 4 and shapes[0][1] == 3) or self.takes_raw_image)

    @property
    def takes_raw_image(self) -> bool:
        """Whether an encoder normalises and pads its image itself."""
        return next(iter(self.inputs.values()))[2:] == (3,)

    @property
    def is_sam2(self) -> bool:
        return "finest" in self.roles

    @property
    def side(self) -> int:
        """Of the image that a decoder's embedding is made from."""
        return 16 * (self.inputs[self.roles["embedding"]][-1] or 64)

    def preprocessings(self, encoder: "Graph") -> tuple[str, ...]:
        """How the images of this decoder's encoder may have been prepared."""
        if self.is_sam2:
            return ("sam2",)
        return ("sam", "medsam") if "box" in self.prompts and not encoder.takes_raw_image else ("sam",)

    @property
    def prompts(self) -> tuple[str, ...]:
        """A decoder with no input for masks is Optimum's, which has none for boxes either."""
        return ("point", "box", "clicks", "mask") if "mask" in self.roles else ("point", "clicks")


def read_graph(path: Path) -> Graph:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise SegauditError(f"{path} needs the `onnx` extra. Install it with: pip install onnx onnxruntime")
    import onnx
    from google.protobuf.message import DecodeError

    try:
        graph = onnx.load(path, "protobuf", load_external_data=False).graph
    except (OSError, DecodeError) as error:
        raise SegauditError(f"Cannot load {path}: it is cut short, or not an ONNX file.") from error
    tensors = [*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)]
    stores = {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}
    files = [path.parent / name for name in sorted(stores)]
    for file in files:
        if not file.is_file():
            raise SegauditError(f"Cannot load {path}: its tensors are in {file}, which is missing.")
    constants = {tensor.name for tensor in graph.initializer}
    inputs = {
        given.name: tuple(size.dim_value or None for size in given.type.tensor_type.shape.dim)
        for given in graph.input
        if given.name not in constants
    }
    return Graph((path, *files), inputs, tuple(output.name for output in graph.output))


def files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.onnx"))


def partner(graph: Graph) -> Graph | None:
    """A decoder's encoder, or an encoder's decoder: the neighbour whose name says the same.

    A quantised part that has none takes the plain one, as `b.encoder.quant.onnx` takes `b.decoder.onnx`.
    """
    words = _words(graph.path)
    for wanted in (words, [word for word in words if not _PRECISION_WORD.fullmatch(word)]):
        named = [read_graph(path) for path in files_in(graph.path.parent) if _words(path) == wanted]
        fitting = [other for other in named if (other.is_encoder if graph.is_decoder else other.is_decoder)]
        if len(fitting) == 1:
            return fitting[0]
    return None


def _words(path: Path) -> list[str]:
    return [word for word in re.findall(r"[^\W_]+", path.stem.lower()) if word not in _PART_WORDS]


def exports_in(folder: Path) -> list[Path]:
    """A file for each model in a folder: each decoder, and each encoder that no decoder would choose."""
    graphs = list(map(read_graph, files_in(folder)))
    decoders = [graph for graph in graphs if graph.is_decoder]
    chosen = list(map(partner, decoders))
    variants = [graph for graph in graphs if graph.is_encoder and graph not in chosen and partner(graph)]
    return [graph.path for graph in (*decoders, *variants)]


def _check_decoder(decoder: Graph) -> None:
    if unknown := [name for name in decoder.inputs if name not in ROLES]:
        fault = f"takes {unknown[0]}"
    elif not {"labels", "embedding"} <= set(decoder.roles):
        fault = f"takes only {', '.join(decoder.inputs)}"
    elif not set(SCORES) & set(decoder.outputs):
        fault = f"gives only {', '.join(decoder.outputs)}"
    else:
        return
    raise SegauditError(
        f"Cannot load {decoder.path}: it {fault}, unlike the known exports of SAM's and SAM 2's decoders. "
        "Run it from a Python file, with segaudit.wrap."
    )


def find_parts(path: Path, other_part: Path | None) -> tuple[Graph, Graph | None]:
    """The decoder and any encoder of the export at `path`, which is either of them or their folder."""
    graphs = list(map(read_graph, files_in(path) if path.is_dir() else [path]))
    decoders = [graph for graph in graphs if graph.is_decoder]
    encoders = [graph for graph in graphs if graph.is_encoder]
    if not decoders and not encoders:
        raise SegauditError(f"Cannot load {path}: it holds no encoder or decoder of SAM or SAM 2.")
    if len(decoders) > 1 or len(encoders) > 1:
        raise SegauditError(
            f"{path} holds several exports. Name one, such as {(decoders or encoders)[0].path}."
        )
    if not (decoders and encoders):
        (graph,) = decoders or encoders
        other = read_graph(other_part) if other_part else partner(graph)
        if other:
            (encoders if decoders else decoders).append(other)
    if not (decoders and decoders[0].is_decoder):
        raise SegauditError(
            f"Cannot load {path}: it is an encoder alone. Name its decoder's file with --base."
        )
    if encoders and not encoders[0].is_encoder:
        raise SegauditError(f"Cannot load {path}: its base, {other_part}, is not an image encoder.")
    _check_decoder(decoders[0])
    return decoders[0], next(iter(encoders), None)
