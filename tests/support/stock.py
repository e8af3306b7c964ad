"""The stock predictors behind one interface, as the tests' reference and the benchmarks' baseline."""

import numpy as np
import torch
from segment_anything import SamPredictor

from segaudit.models.devices import true_float32
from segaudit.models.prompts import Prompts
from segaudit.models.sam2 import Sam2


class Stock:
    def decode(self, prompts, mask_choice):
        """Full-size logits and scores. Gradients flow unless the caller turns them off."""
        return self.decode_round(prompts, mask_choice)[:2]

    def in_input(self, prompts):
        """Points, labels, boxes and masks, with coordinates in the network's input."""
        prompts = Prompts.of(prompts)
        points, labels, boxes, masks = prompts.points, prompts.labels, prompts.boxes, prompts.masks
        scale = np.divide(self.input_size, self.size)[::-1].tolist()
        return (
            None if points is None else points * points.new_tensor(scale),
            None if labels is None else labels.long(),
            None if boxes is None else boxes * boxes.new_tensor(scale * 2),
            None if masks is None else masks[:, None],
        )


class StockSam(Stock):
    """segment-anything's `SamPredictor`."""

    def __init__(self, network):
        self.predictor = SamPredictor(network)

    def set_image(self, image):
        self.predictor.set_image(image)
        self.size, self.input_size = image.shape[:2], self.predictor.input_size

    def borrow_image(self, model, image):
        """`set_image` with the model's encoding, for timings of the decoder alone."""
        self.size, self.input_size = image.shape[:2], model.frame(image.shape[:2]).resized
        known = {"original_size": self.size, "input_size": self.input_size, "is_image_set": True}
        vars(self.predictor).update(known, features=model.encoding(image)[0])

    def decode_round(self, prompts, mask_choice):
        """Full-size logits, scores and low-resolution logits."""
        logits, scores, low = SamPredictor.predict_torch.__wrapped__(
            self.predictor,
            *self.in_input(prompts),
            multimask_output=mask_choice == "best_score",
            return_logits=True,
        )
        scores, best = scores.max(1)
        rows = torch.arange(len(prompts))
        return logits[rows, best], scores, low[rows, best]


class StockSam2(Stock):
    """transformers' `Sam2Model` and its image processor."""

    def __init__(self, network):
        from transformers import Sam2ImageProcessor

        side = network.prompt_encoder.input_image_size
        self.network, self.input_size = network, (side, side)
        self.processor = Sam2ImageProcessor(size={"height": side, "width": side})

    def set_image(self, image):
        inputs = self.processor(image, input_data_format="channels_last", return_tensors="pt")
        self.embeddings = self.network.get_image_embeddings(inputs["pixel_values"].to(self.network.device))
        self.size = image.shape[:2]

    def borrow_image(self, model, image):
        features, _, skips = model.decoder_inputs(model.encoding(image))
        self.embeddings, self.size = [*skips[::-1], features], image.shape[:2]

    def decode_round(self, prompts, mask_choice):
        """It takes one earlier mask for all the prompts of a call."""
        points, labels, boxes, masks = self.in_input(prompts)
        given = {"input_points": points, "input_labels": labels, "input_boxes": boxes}
        out = self.network(
            image_embeddings=self.embeddings,
            multimask_output=mask_choice == "best_score",
            input_masks=masks,
            **{name: part[None] for name, part in given.items() if part is not None},
        )
        scores, best = out.iou_scores[0].max(1)
        low = out.pred_masks[0][torch.arange(len(prompts)), best]
        logits = self.processor.post_process_masks(low[None, :, None], [self.size], binarize=False)[0][:, 0]
        return logits, scores, low


def stock_of(model):
    return (StockSam2 if isinstance(model, Sam2) else StockSam)(model.network)


TOLERANCES = {"logits": 1e-3, "scores": 1e-4, "low-resolution logits": 1e-3, "gradients": 0.01}


def differences(model, stock, image, parts, choice):
    """The largest of each of `TOLERANCES`, for the `parts` of `Prompts`. That of gradients is relative."""
    moving = {name: part.clone().requires_grad_() for name, part in parts.items() if name != "labels"}
    prompts = Prompts(**parts | moving)
    ours = model.decode_round(model.embed(image), prompts, choice)
    with true_float32:
        theirs = stock.decode_round(prompts, choice)
        gradients = [
            torch.autograd.grad(out[0].sigmoid().mean(), [*moving.values()]) for out in (ours, theirs)
        ]
    assert [part.shape for part in ours] == [part.shape for part in theirs]
    largest = [
        (found.cpu() - expected.cpu()).abs().max() for found, expected in zip(ours, theirs, strict=True)
    ]
    shares = [(found - expected).norm() / expected.norm() for found, expected in zip(*gradients, strict=True)]
    return dict(
        zip(TOLERANCES, (value.item() for value in (*largest, torch.stack(shares).max())), strict=True)
    )


def stock_iou(logits, sample):
    mask, counted = (torch.from_numpy(array).to(logits.device) for array in (sample.mask, ~sample.ignore))
    predicted = (logits > 0) & counted
    return (predicted & mask).sum((1, 2)) / (predicted | mask).sum((1, 2))


def stock_attack(stock, sample, sign, steps, device="cpu"):
    """One run of the paper's attack, a box at a time, as its authors describe it: boxes and IoUs."""
    from torchvision.ops import complete_box_iou_loss

    scale = torch.tensor(
        np.tile(np.divide(stock.input_size, stock.size)[::-1], 2), dtype=torch.float32, device=device
    )
    tight = torch.tensor(sample.tight_box[None], device=device) * scale
    box = torch.nn.Parameter(tight.clone())
    optimiser = torch.optim.Adam([box], lr=9 * np.hypot(*stock.size) / (1024 * np.sqrt(2)))
    people = torch.distributions.Gamma(*tight.new_tensor([1.7891955953866256, 1 / 0.12104836378138935]))
    mask, counted = (torch.from_numpy(array).to(device) for array in (sample.mask, ~sample.ignore))
    boxes, ious = [], []
    for step in range(steps + 1):
        logits, _ = stock.decode(box / scale, "best_score")
        boxes.append((box / scale)[0].tolist())
        ious.append(stock_iou(logits, sample).item())
        if step == steps:
            break
        soft = logits[0].sigmoid() * counted
        loss = sign * (1 - 2 * (soft * mask).sum() / (soft.sum() + mask.sum()))
        ciou = complete_box_iou_loss(box.relu(), tight)[0]
        if ciou > 0:
            loss = loss - 0.1 * people.log_prob(ciou)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return np.array(boxes), np.array(ious)
