"""The corrective-click protocol as a plain loop on the stock predictors: a reference, and a baseline."""

import cv2
import numpy as np
import torch
from scipy import ndimage
from stock import StockSam

_TRANSFORMS = {
    "scipy": ndimage.distance_transform_edt,
    "opencv": lambda pixels: cv2.distanceTransform(pixels.astype(np.uint8), cv2.DIST_L2, 0),
}
"""The papers use OpenCV's, which is the quicker."""


def plain_click(sample, prediction, clicked, transform="opencv"):
    """(x, y, positive), from two transforms of the whole image."""
    depths = []
    for wrong in (sample.mask & ~prediction, prediction & ~sample.mask):
        depth = _TRANSFORMS[transform](np.pad(wrong & ~sample.ignore, 1))[1:-1, 1:-1]
        for x, y, _ in clicked:
            depth[y, x] = 0
        depths.append(depth)
    positive = bool(depths[0].max() > depths[1].max())
    y, x = np.unravel_index(depths[0 if positive else 1].argmax(), prediction.shape)
    return int(x), int(y), positive


def _sam(stock, points, labels, box, earlier, several):
    masks, scores, logits = stock.predictor.predict(points, labels, box, earlier, multimask_output=several)
    best = scores.argmax()
    return masks[best], logits[[best]]


def _sam2(stock, points, labels, box, earlier, several):
    scale, given = np.divide(stock.input_size, stock.size)[::-1], {}
    if points is not None:
        given["input_points"] = torch.tensor(points * scale, dtype=torch.float32)[None, None]
        given["input_labels"] = torch.tensor(labels)[None, None]
    if box is not None:
        given["input_boxes"] = torch.tensor(box * np.tile(scale, 2), dtype=torch.float32)[None, None]
    given = {name: value.to(stock.network.device) for name, value in given.items()}
    out = stock.network(
        image_embeddings=stock.embeddings, input_masks=earlier, multimask_output=several, **given
    )
    logits = out.pred_masks[0, :, [int(out.iou_scores.argmax())]]
    return stock.processor.post_process_masks([logits], [stock.size])[0][0, 0].cpu().numpy(), logits


@torch.no_grad()
def plain_loop(stock, sample, rounds=20, box=None, mask_choice="best_score", feedback=True):
    """Each round's click (None for the box), mask and IoU. `stock` has been given the image."""
    predict = _sam if isinstance(stock, StockSam) else _sam2
    prediction, logits, clicked, found = np.zeros_like(sample.mask), None, [], []
    for done in range(rounds):
        click = points = labels = None
        if done or box is None:
            clicked.append(click := plain_click(sample, prediction, clicked))
            points, labels = np.array(clicked)[:, :2], np.array(clicked)[:, 2]
        earlier = logits if feedback else None
        prediction, logits = predict(stock, points, labels, box, earlier, mask_choice == "best_score")
        counted = prediction & ~sample.ignore
        found.append((click, prediction, (counted & sample.mask).sum() / (counted | sample.mask).sum()))
    return found
