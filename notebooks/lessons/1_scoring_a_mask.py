# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lesson 1: Scoring a mask, and trusting a mean
#
# **Aims.** Compute IoU by hand, see what it misses at the boundary, and learn why 27 objects in two
# photographs are not 27 independent observations.
#
# **Time.** Allow 40 minutes. The code takes under a minute on one core, after a download of 150 MB.
#
# ## What SAM is
#
# The Segment Anything Model, SAM, takes a photograph and a *prompt*, which is a click or a box, and returns
# a *mask*: a yes or no for every pixel. It has no list of classes. It outlines whatever you point at.
#
# It works in two steps. A large *encoder* turns the photograph into a grid of features, which takes seconds
# and is done once. A small *decoder* then turns those features and a prompt into a mask, in milliseconds.
#
# A click on a shirt may mean the shirt or the person. So the decoder makes three candidate masks, with a
# *score* for each, which is its own guess at how good that mask is. We take the one that it scores highest.
#
# These lessons use SAM 2.1 tiny, the smallest of its successors, on two photographs that come with segaudit.
# People have outlined their objects, and we call those outlines the *true* masks.
#
# Under each exercise is a folded cell. Run it, and it says whether your answer is right.

# %%
import numpy as np
from IPython.display import display

import segaudit as sa
from segaudit import metrics
from segaudit.answers import check
from segaudit.plots.pictures import overlays
from segaudit.prompts import make_prompt

model, data = sa.load_model("sam2.1-tiny"), sa.load_dataset("sample")

# %% [markdown]
# ## One click, one mask
#
# We click on the pixel that lies deepest inside an object. The prediction is blue, and the true outline
# yellow.

# %% mystnb={"image": {"alt": "A click, its mask and the true outline."}}
sample = data.by_id("voc#17")
click = make_prompt(sample, "deepest")
masks, scores = model.predict(sample.image, [click])
display(*overlays(sample.image, sample.mask, [(masks[0], click)]))

# %% [markdown]
# **Exercise 1.** IoU is the number of pixels in both masks over the number in either. Compute it for
# `masks[0]` and `sample.mask`, as `by_hand`.

# %% tags=["solution"] answers=["by_hand"]
by_hand = (masks[0] & sample.mask).sum() / (masks[0] | sample.mask).sum()
print(f"IoU {by_hand:.4f}")

# %% tags=["check"]
check(by_hand, metrics.iou(masks[0], sample.mask), "For boolean arrays, & is both and | is either.")

# %% [markdown]
# ## The same error, on objects of two sizes
#
# Boundary F1 asks how much of each outline lies within 2 pixels of the other.
#
# **Exercise 2.** Move the true mask of the largest object, and of the smallest, 4 pixels down and to the
# right with `np.roll`. Score each against its original with `metrics.all_metrics`. Keep the two IoUs, the
# large object's first, as `shifted_ious`. Which measure depends more on size?

# %%
by_size = sorted((each.mask for each in data), key=np.sum)
largest, smallest = by_size[-1], by_size[0]

# %% tags=["solution"] answers=["shifted_ious"]
shifted_ious = []
for mask in (largest, smallest):
    found = metrics.all_metrics(np.roll(mask, (4, 4), (0, 1)), mask)
    shifted_ious.append(found["iou"])
    print(f"{mask.sum():6} pixels: IoU {found['iou']:.2f}, boundary F1 {found['boundary_f1']:.2f}")
# The error is a strip along the outline. The strip grows with an object's width, and the area with its
# square, so IoU forgives a large object.

# %% tags=["check"]
expected = [metrics.iou(np.roll(mask, (4, 4), (0, 1)), mask) for mask in (largest, smallest)]
check(shifted_ious, expected, "np.roll needs both axes, or it moves the flattened array.")

# %% [markdown]
# ## From one mask to a mean

# %%
table = sa.evaluate(model, data)
table.groupby("group").iou.agg(["mean", "size"]).round(3)

# %% [markdown]
# A bootstrap draws the observations again, with replacement, and watches how the mean moves. Objects in one
# photograph share its light, its clutter and its labeller, so what we drew was photographs.
#
# **Exercise 3.** Bootstrap the mean IoU 2,000 times by drawing objects, then by drawing whole groups. Keep
# the second's means as `by_group`. How many different ones are there? Would you publish either interval?

# %% tags=["solution"] answers=["by_group"]
rng = np.random.default_rng(0)
groups = [part.to_numpy() for _, part in table.groupby("group").iou]
by_object = rng.choice(table.iou, (2000, len(table))).mean(1)
by_group = [np.concatenate([groups[i] for i in draw]).mean() for draw in rng.integers(2, size=(2000, 2))]
print("drawing objects:", np.percentile(by_object, [2.5, 97.5]).round(3))
print("drawing groups gives only:", np.unique(np.round(by_group, 3)))
# Neither. The first describes these two photographs alone, and the second has too few outcomes to be an
# interval. That is why the report gives none under ten groups.

# %% tags=["check"]
possible = np.sort([*table.groupby("group").iou.mean(), table.iou.mean()])
check(
    by_group,
    lambda means: np.allclose(np.unique(np.round(means, 6)), possible, atol=1e-3),
    "Draw two groups with replacement, and take the mean over all their objects.",
)
