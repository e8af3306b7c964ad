# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lesson 3: Cliffs
#
# **Aims.** Read a heatmap of boxes, find where one pixel changes the mask, and see why a coarse grid is not
# enough.
#
# **Time.** Allow 30 minutes. The code takes under a minute on one core.

# %%
import numpy as np
from IPython.display import display
from matplotlib import pyplot as plt

import segaudit as sa
from segaudit.answers import check
from segaudit.plots.heatmaps import draw_grid
from segaudit.plots.pictures import overlays
from segaudit.plots.style import use_style

use_style()
model, sample = sa.load_model("sam2.1-tiny"), sa.load_dataset("sample").by_id("arc2017#4")

# %% [markdown]
# ## One edge at a time
#
# The *tight box* is the smallest that holds the object. We move its bottom edge a pixel at a time, and score
# each mask. Beside its three candidates the model has a fourth output, the *single* mask, which we take here.

# %% mystnb={"image": {"alt": "IoU against the move of one edge."}}
moves = np.arange(-30, 31)
boxes = sample.tight_box + moves[:, None] * [0, 0, 0, 1]
ious = sa.score_boxes(model, sample, boxes, "single")
plt.plot(moves, ious)
plt.gca().set(xlabel="move of the bottom edge, pixels", ylabel="IoU")
plt.show()

# %% [markdown]
# **Exercise 1.** Find the two neighbouring boxes whose IoUs differ most, as `pair`, and draw their masks with
# `model.predict` and `overlays`. A change of over 0.1 is called a cliff. Is this one?

# %% tags=["solution"] answers=["pair"] mystnb={"image": {"alt": "The mask on one side of the step."}}
steepest = np.abs(np.diff(ious)).argmax()
pair = boxes[steepest : steepest + 2]
print(pair, ious[steepest : steepest + 2].round(3))
masks, _ = model.predict(sample.image, pair, "single")
display(*overlays(sample.image, sample.mask, list(zip(masks, pair, strict=True))))

# %% tags=["check"]
place = max(range(len(ious) - 1), key=lambda at: abs(ious[at + 1] - ious[at]))
check(pair, boxes[place : place + 2], "Give two rows of `boxes`, in order. The step may be up or down.")

# %% [markdown]
# **Exercise 2.** A network is a continuous function of its box, so where does a jump come from? Score the
# same boxes with `mask_choice="best_score"`, which takes the candidate that the model scores highest, as
# `best_of_three`. Plot both sweeps. Where do the two lines meet?

# %% tags=["solution"] answers=["best_of_three"] mystnb={"image": {"alt": "The sweep under both choices."}}
best_of_three = sa.score_boxes(model, sample, boxes, "best_score")
plt.plot(moves, ious, label="single")
plt.plot(moves, best_of_three, "--", label="best of three")
plt.gca().set(xlabel="move of the bottom edge, pixels", ylabel="IoU")
plt.legend()
plt.show()
# Each mask changes smoothly, but the choice among them does not. SAM 2 swaps its single mask for the best
# candidate when the single one is unstable, and there the lines meet. The best of three can jump as well,
# wherever two scores cross.

# %% tags=["check"]
expected = sa.score_boxes(model, sample, boxes[::10])
check(best_of_three, lambda given: np.allclose(given[::10], expected, atol=1e-3), "Give an IoU for each box.")

# %% [markdown]
# ## Width and height together
#
# A heatmap holds the IoU of every box with the tight box's centre. This one takes every fourth width and
# height. The cross is the tight box.

# %% mystnb={"image": {"alt": "IoU by the box's width and height."}}
found = sa.heatmap(model, sample, window=21, step=4)
draw_grid(plt.gca(), found)
plt.show()

# %% [markdown]
# **Exercise 3.** The search evaluated only the cells in `found.evaluated`, and interpolated the others. What
# `share` was that? Describe a failure that it would miss, and say how you could be sure that there is none.

# %% tags=["solution"] answers=["share"]
share = found.evaluated.mean()
print(f"{share:.0%} of {found.iou.size} cells")
# It misses a small island of bad boxes that no evaluated box touches. Only method="exhaustive" at step=1
# rules that out, and even then only for boxes that share this centre.

# %% tags=["check"]
check(share, np.count_nonzero(found.evaluated) / found.iou.size, "Give a number from 0 to 1.", tolerance=0.01)
