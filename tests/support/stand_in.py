"""A quick model with gradients and cliffs: it keeps what has the colour found under the prompt's centre."""

import numpy as np
import torch

from segaudit.datasets.sample import Sample
from segaudit.models.base import Decoded, Model, Round


class StandIn(Model):
    implementation = "a colour threshold"

    def __init__(self, tolerance=0.2, name="stand-in", device="cpu"):
        super().__init__(name=name, device=device)
        self.tolerance, self.encoded = tolerance, 0

    def _encode(self, image, frame):
        self.encoded += 1
        return torch.tensor(image, device=self.device) / 255

    def _decode(self, embedding, prompts, mask_choice):
        pixels, (height, width) = embedding.features, embedding.frame.size
        if prompts.shape[1] == 2:
            prompts = torch.cat([prompts - max(height, width) / 3, prompts + max(height, width) / 3], 1)
        x1, y1, x2, y2 = prompts.T[..., None, None]
        xs, ys = torch.arange(width, device=self.device), torch.arange(height, device=self.device)[:, None]
        inside = torch.minimum(torch.minimum(xs - x1, x2 - xs), torch.minimum(ys - y1, y2 - ys)) + 0.5
        row, column = ((y1 + y2) / 2).long().clamp(0, height - 1), ((x1 + x2) / 2).long().clamp(0, width - 1)
        tolerance = self.tolerance * (0.5 if mask_choice == "single" else 1)
        logits = torch.minimum(inside, 40 * (tolerance - (pixels - pixels[row, column]).norm(dim=-1)))
        return Decoded(logits, (logits > 2).sum((1, 2)) / (logits > -2).sum((1, 2)).clamp(min=1))

    def _decode_prompts(self, embedding, prompts, mask_choice, feedback):
        """For a subclass that lists "clicks": after the box, each click adds its own mask or removes it."""
        logits = torch.full((len(prompts), *embedding.frame.size), -1.0, device=self.device)
        if prompts.boxes is not None:
            logits, _ = self._decode(embedding, prompts.boxes, mask_choice)
        for points, labels in zip(prompts.points.unbind(1), prompts.labels.unbind(1), strict=True):
            clicked, scores = self._decode(embedding, points, mask_choice)
            logits = torch.where(labels[:, None, None] > 0, logits.maximum(clicked), logits.minimum(-clicked))
        return Round(logits, scores, None)


def ellipse(size=(60, 80), centre=(38, 28), radii=(20, 14), id="ellipse"):
    """An orange ellipse on blue. `centre` and `radii` are (x, y)."""
    ys, xs = np.indices(size)
    mask = ((xs - centre[0]) / radii[0]) ** 2 + ((ys - centre[1]) / radii[1]) ** 2 <= 1
    image = np.where(mask[..., None], np.uint8([230, 140, 30]), np.uint8([30, 60, 160]))
    return Sample(id, image, mask, np.zeros(size, bool), group=id)


model = StandIn()
