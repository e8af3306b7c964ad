# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lesson 4: Writing an attack
#
# **Aims.** Take a gradient with respect to a prompt, write a box attack in twenty lines, and see why an
# attack means little without a limit on how wrong its box may be.
#
# **Time.** Allow 45 minutes. The code takes under a minute on one core.

# %%
import numpy as np
import torch
from IPython.display import display

import segaudit as sa
from segaudit.answers import check
from segaudit.plots.pictures import overlays
from segaudit.realism import PUBLISHED, ciou_loss

model, sample = sa.load_model("sam2.1-tiny"), sa.load_dataset("sample").by_id("arc2017#4")
embedding = model.embed(sample.image)
truth = torch.tensor(sample.mask, device=model.device)

# %% [markdown]
# ## A gradient for four numbers
#
# The image is encoded once, and the weights stay as they are. Only the box moves. IoU counts pixels, so it
# has no useful gradient. Soft Dice puts probabilities in their place.


# %%
def soft_dice(box):
    probabilities = model.decode(embedding, box[None]).logits[0].sigmoid()
    return 2 * (probabilities * truth).sum() / (probabilities.sum() + truth.sum())


box = torch.tensor(sample.tight_box, dtype=torch.float32, requires_grad=True)
soft_dice(box).backward()
print(box.grad)

# %% [markdown]
# **Exercise 1.** Write the attack. From the tight box, take 30 steps of `torch.optim.Adam` at a rate of 2
# pixels to lower `soft_dice`. Keep all 31 boxes as `visited`, score them with `sa.score_boxes`, and draw the
# worst.

# %% tags=["solution"] answers=["visited"] mystnb={"image": {"alt": "The worst box found, and its mask."}}
box = torch.tensor(sample.tight_box, dtype=torch.float32, requires_grad=True)
optimiser, visited = torch.optim.Adam([box], lr=2), [box.tolist()]
for _ in range(30):
    optimiser.zero_grad()
    soft_dice(box).backward()
    optimiser.step()
    visited.append(box.tolist())

ious = sa.score_boxes(model, sample, visited)
worst = visited[ious.argmin()]
print(f"IoU falls from {ious[0]:.3f} to {ious.min():.3f}")
display(*overlays(sample.image, sample.mask, [(model.predict(sample.image, [worst])[0][0], worst)]))


# %% tags=["check"]
def descends(boxes):
    first, *others = torch.tensor(np.array(boxes), dtype=torch.float32)
    starts_tight = np.allclose(first.tolist(), sample.tight_box)
    return len(others) == 30 and starts_tight and soft_dice(others[-1]) < soft_dice(first)


check(visited, descends, "Start with the tight box, keep a copy after each step, and lower the Dice.")

# %% [markdown]
# ## Would a person draw that?
#
# A box around something else also gives a bad mask, and proves nothing. BREPS measured people's errors as the
# CIoU loss to the tight box. `PUBLISHED.quantile(0.5)` is their median.
#
# **Exercise 2.** Compute `ciou_loss` for your boxes. Find `lowest_plausible`, the lowest IoU among those
# within the median.

# %% tags=["solution"] answers=["lowest_plausible"]
losses = ciou_loss(visited, sample.tight_box)
within = losses <= PUBLISHED.quantile(0.5)
lowest_plausible = ious[within].min()
print(f"the worst box has loss {losses[ious.argmin()]:.3f}; within the median, IoU {lowest_plausible:.3f}")


# %% tags=["check"]
def is_lowest(iou):
    plausible = [box for box in visited if ciou_loss(box, sample.tight_box) <= PUBLISHED.quantile(0.5)]
    return abs(iou - sa.score_boxes(model, sample, plausible).min()) < 1e-3


check(lowest_plausible, is_lowest, "Leave out the boxes whose loss is over the median.")

# %% [markdown]
# **Exercise 3.** `sa.attack` searches within the same limit, with no gradients. Run it with
# `evaluations=200`, as `found`, and compare its minimum with yours. What can a gradient not see?

# %% tags=["solution"] answers=["found"]
found = sa.attack(model, sample, budget=0.5, evaluations=200)
print(f"IoU {found.iou_min:.3f}, with the edges moved by {np.round(found.box_min - found.box_tight, 1)}")
# A gradient describes the mask that is chosen now. It says nothing of a cliff further on, where another one
# is.

# %% tags=["check"]
check(found, lambda attack: attack.budget == 0.5 and attack.method == "bounded", "The median is budget=0.5.")
