# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lesson 2: Does the model know when it is wrong?
#
# **Aims.** Tell calibration from ranking, draw a risk and coverage curve, and try a signal of failure that
# needs neither a score nor a true mask.
#
# **Time.** Allow 30 minutes. The code takes under a minute on one core.

# %%
import numpy as np
from matplotlib import pyplot as plt

import segaudit as sa
from segaudit.answers import check
from segaudit.plots.style import use_style

use_style()
table = sa.evaluate(sa.load_model("sam2.1-tiny"), sa.load_dataset("sample"), full=True)

# %% [markdown]
# With each mask the model gives a score, its own estimate of the mask's IoU. Points under the diagonal
# promised more than they gave.

# %% mystnb={"image": {"alt": "Actual IoU against predicted IoU, a dot an object."}}
axes = table.plot.scatter("score", "iou", xlabel="predicted IoU", ylabel="actual IoU", figsize=(4, 4))
axes.axline((0, 0), slope=1, color="grey")
axes.set_title(f"{len(table)} objects")
plt.show()

# %% [markdown]
# **Exercise 1.** A score is *calibrated* if it is right on average, and *ranks* well if it puts bad masks
# below good ones. Compute `bias`, the mean of score less IoU, and `spearman`, their rank correlation. Then
# halve every score. Which of the two changes?

# %% tags=["solution"] answers=["bias", "spearman"]
bias, spearman = (table.score - table.iou).mean(), table.score.corr(table.iou, "spearman")
halved = table.score / 2
print(f"as given: bias {bias:+.3f}, Spearman {spearman:.3f}")
print(f"halved: bias {(halved - table.iou).mean():+.3f}, Spearman {halved.corr(table.iou, 'spearman'):.3f}")
# Only the bias. Rescaling can mend calibration, but never a ranking.

# %% tags=["check"]
check(bias, table.score.mean() - table.iou.mean(), "A model that promises too much has a positive bias.")
check(spearman, np.corrcoef(table.score.rank(), table.iou.rank())[0, 1], "Correlate the ranks.")

# %% [markdown]
# ## Sending the doubtful masks to a person
#
# Suppose that we keep only the most confident masks. *Coverage* is the share that we keep, and *risk* their
# mean of 1 - IoU. The column `agreement` is another kind of confidence: the mean IoU between a mask and those
# from a few nearby clicks.
#
# **Exercise 2.** Write `risks(column)`: the risk of the 1, 2, 3, ... masks that are highest in that column.
# Plot it against coverage for `score`, for `agreement`, and for `iou` itself. Why can no curve lie below the
# last?


# %% tags=["solution"] answers=["risks"] mystnb={"image": {"alt": "Risk against coverage, by signal."}}
def risks(column):
    errors = 1 - table.sort_values(column, ascending=False).iou
    return errors.expanding().mean()


coverage = np.arange(1, len(table) + 1) / len(table)
for column, line in {"score": "-", "agreement": "--", "iou": ":"}.items():
    plt.plot(coverage, risks(column), line, label=f"by {column}")
plt.gca().set(xlabel="coverage", ylabel="risk")
plt.legend()
plt.show()
# Sorting by IoU keeps the best masks that there are, at every coverage.

# %% tags=["check"]
expected = [1 - table.iou.nlargest(kept).mean() for kept in range(1, len(table) + 1)]
check(risks, lambda risks: np.allclose(risks("iou"), expected), "Sort, highest first, and average so far.")

# %% [markdown]
# **Exercise 3.** Find the worst mask among those whose agreement is at least the median, and keep its `id` as
# `steadily_wrong`. What kind of mistake would give the same wrong mask for every nearby click?

# %% tags=["solution"] answers=["steadily_wrong"]
steady = table[table.agreement >= table.agreement.median()]
steadily_wrong = steady.id[steady.iou.idxmin()]
print(steady.nsmallest(1, "iou")[["id", "label", "iou", "precision", "recall", "score", "agreement"]])
# Taking a part for the whole (low recall), or the whole for a part (low precision). The click is ambiguous,
# and the model is steady in its reading. Two photographs cannot show which signal is better in general.

# %% tags=["check"]
worst_first = table.sort_values("iou").query("agreement >= agreement.median()")
check(steadily_wrong, lambda name: name == worst_first.id.iloc[0], "Filter first, then take the lowest IoU.")
