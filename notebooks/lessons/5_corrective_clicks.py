# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lesson 5: Corrective clicks
#
# **Aims.** Write the simulated user with which interactive segmentation is benchmarked, count the clicks that
# a good mask needs, and see how much that count owes to a user who never misses.
#
# **Time.** Allow 45 minutes. The code takes under a minute on one core.

# %%
import numpy as np
from IPython.display import display
from matplotlib import pyplot as plt
from scipy.ndimage import distance_transform_edt

import segaudit as sa
from segaudit import metrics
from segaudit.answers import check
from segaudit.plots.pictures import overlays
from segaudit.plots.style import use_style
from segaudit.prompts import make_prompt

use_style()
model, data = sa.load_model("sam2.1-tiny"), sa.load_dataset("sample")
sample = data.by_id("voc#19")

# %% [markdown]
# ## A first mask, and its errors
#
# Nobody stops at a bad mask. They click again: a *positive* click on a part that is missing, or a *negative*
# one on a part that should go. The model gets all the clicks so far.

# %% mystnb={"image": {"alt": "The mask from one click, and the true outline."}}
first_click = make_prompt(sample, "deepest")
first_mask = model.predict(sample.image, [first_click])[0][0]
print(f"IoU {metrics.iou(first_mask, sample.mask):.3f}")
display(*overlays(sample.image, sample.mask, [(first_mask, first_click)]))

# %% [markdown]
# Benchmarks simulate the user by a rule. Take the missed pixels, and the extra ones. In each of the two,
# measure how far every pixel lies from the nearest pixel outside it. Click the deepest of all.
#
# **Exercise 1.** Write `next_click(mask, truth)`, which returns `x, y, positive`. `distance_transform_edt`
# gives the depths. Pad its input with one pixel, so that the image's edge counts as outside.


# %% tags=["solution"] answers=["next_click"]
def next_click(mask, truth):
    errors = (truth & ~mask, mask & ~truth)
    missed, extra = (distance_transform_edt(np.pad(error, 1))[1:-1, 1:-1] for error in errors)
    positive = missed.max() > extra.max()
    y, x = np.unravel_index((missed if positive else extra).argmax(), mask.shape)
    return int(x), int(y), bool(positive)


print(next_click(first_mask, sample.mask))

# %% tags=["check"]
large, small = np.zeros((2, 20, 30), bool)
large[0:7, 20:27], small[10:13, 3:6] = True, True
check(
    next_click,
    lambda rule: tuple(rule(small, large)) == (23, 3, True) and tuple(rule(large, small)) == (23, 3, False),
    "x is the column. A missed part gets a positive click, and the image's edge counts as outside.",
)

# %% [markdown]
# ## Click after click
#
# `sa.Prompts` holds several clicks, with the label 1 for a positive one and 0 for a negative. Here we add a
# positive click on one of the missed pixels.

# %%
missed = np.argwhere(sample.mask & ~first_mask)
row, column = missed[len(missed) // 2]
two_clicks = sa.Prompts(points=[[first_click, (column, row)]], labels=[[1, 1]])
masks, _ = model.predict(sample.image, two_clicks)
print(f"IoU {metrics.iou(masks[0], sample.mask):.3f}")

# %% [markdown]
# One more click need not help. `sa.interact` runs the whole loop, with the rule of Exercise 1. It also hands
# the model its own last mask, as SAM was trained to expect. We give it ten clicks on every fourth object.

# %% mystnb={"image": {"alt": "IoU against the number of clicks, a line an object."}}
objects = list(data)[::4]
curves = np.array([sa.interact(model, each, clicks=10).iou for each in objects])
plt.plot(range(1, 11), curves.T, color="grey", linewidth=0.8)
plt.plot(range(1, 11), curves.mean(0), linewidth=2.5, label="mean")
plt.gca().set(xlabel="clicks", ylabel="IoU")
plt.legend()
plt.show()

# %% [markdown]
# **Exercise 2.** Papers report *NoC@85*: the mean number of clicks until IoU first reaches 0.85. An object
# that never gets there counts as the limit, which is ten here and twenty in papers. Compute `noc` from
# `curves`, which has a row an object. What would a higher limit do to it?

# %% tags=["solution"] answers=["noc"]
reached = curves >= 0.85
noc = np.where(reached.any(1), reached.argmax(1) + 1, 10).mean()
print(f"NoC@85 {noc:.2f}; {(~reached.any(1)).sum()} of {len(curves)} objects never get there")
# It would raise it, by the objects that never get there. Two NoCs compare only under the same limit.

# %% tags=["check"]
expected = np.mean([1 + (np.maximum.accumulate(curve)[:-1] < 0.85).sum() for curve in curves])
check(noc, expected, "Clicks count from 1, and an object that never gets there counts as 10.")

# %% [markdown]
# ## A user who is not a rule
#
# People click somewhere in the error, and seldom on its deepest pixel. Here are twenty second clicks, each a
# fair correction of the first mask: (x, y) in `places`, and their labels in `signs`.

# %%
rows, columns = np.nonzero(first_mask != sample.mask)
drawn = np.random.default_rng(0).choice(len(rows), 20)
places = np.column_stack([columns[drawn], rows[drawn]])
signs = sample.mask[rows[drawn], columns[drawn]].astype(int)

# %% [markdown]
# **Exercise 3.** Give the model the first click with each of them, and keep the twenty masks' IoUs as
# `second_ious`. How far apart are the best and the worst? Does any correction make the mask worse?

# %% tags=["solution"] answers=["second_ious"]
pairs = sa.Prompts(
    points=[[first_click, place] for place in places],
    labels=[[1, sign] for sign in signs],
)
second_ious = [metrics.iou(mask, sample.mask) for mask in model.predict(sample.image, pairs)[0]]
worse = sum(iou < metrics.iou(first_mask, sample.mask) for iou in second_ious)
print(f"from {min(second_ious):.3f} to {max(second_ious):.3f}; {worse} of 20 make it worse")
# The benchmark reports one of these users. sa.attack_clicks searches for the worst and the best, at every
# click.

# %% tags=["check"]
last_pair = sa.Prompts(points=[[first_click, places[-1]]], labels=[[1, signs[-1]]])
expected = metrics.iou(model.predict(sample.image, last_pair)[0][0], sample.mask)
check(
    second_ious,
    lambda ious: len(ious) == 20 and abs(ious[-1] - expected) < 1e-3,
    "Each prompt has two clicks, of which the first is positive.",
)
