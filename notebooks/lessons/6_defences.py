# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Lesson 6: Defences, and attacking them
#
# **Aims.** Defend a model by a vote over jittered boxes, see the defence beat a stored attack, and learn why
# that proves little until the defence itself has been attacked.
#
# **Time.** Allow 45 minutes. The code takes under a minute on one core.

# %%
import numpy as np
from IPython.display import display

import segaudit as sa
from segaudit import metrics
from segaudit.answers import check
from segaudit.bundle import ROOT
from segaudit.plots.pictures import overlays

model, data = sa.load_model("sam2.1-tiny"), sa.load_dataset("sample")

# %% [markdown]
# ## The attack on file
#
# segaudit comes with a finished study of these photographs. For some objects it has the worst box found among
# those as accurate as a median person's. We take the object that lost most.

# %% mystnb={"image": {"alt": "The stored worst box, and its mask."}}
attacks = sa.Study.open(out=ROOT / "data/report/sample").table("attack")
attacks = attacks.query("model == 'sam2.1-tiny' and budget == 0.5 and not enclosing")
stored = attacks.loc[(attacks.iou_tight - attacks.iou_min).idxmax()]
sample, worst_box = data.by_id(stored.id), np.array(stored.box_min)

masks, _ = model.predict(sample.image, [sample.tight_box, worst_box])
plain_tight, plain_worst = (metrics.iou(mask, sample.mask) for mask in masks)
print(f"IoU {plain_tight:.3f} with the tight box, and {plain_worst:.3f} with the worst")
display(*overlays(sample.image, sample.mask, [(masks[1], worst_box)]))

# %% [markdown]
# ## A vote
#
# A worst box often sits in a narrow pit, with better boxes all around it. So ask the model about several
# boxes near the given one, and keep the pixels that most of their masks have. `jittered` moves each edge by
# up to a tenth of the box's side. Its moves are fixed, so the same box always gives the same mask.

# %%
MOVES = np.random.default_rng(0).uniform(-0.1, 0.1, (7, 4))


def jittered(box):
    sides = np.tile(box[2:] - box[:2], 2)
    return box + MOVES * sides


# %% [markdown]
# **Exercise 1.** Write `vote(image, box)`, which returns the majority's mask for the boxes of `jittered`.


# %% tags=["solution"] answers=["vote"]
def vote(image, box):
    masks, _ = model.predict(image, jittered(box))
    return masks.mean(0) > 0.5


# %% tags=["check"]
votes = model.predict(sample.image, jittered(worst_box))[0].sum(0)
check(
    vote,
    lambda vote: metrics.iou(vote(sample.image, worst_box), votes >= 4) > 0.999,
    "Return a boolean mask of the pixels that at least four of the seven masks have.",
)

# %% [markdown]
# **Exercise 2.** Score your vote at the tight box and at the stored worst box, as `voted_ious`. What has the
# defence gained, and what does it cost?

# %% tags=["solution"] answers=["voted_ious"]
voted_ious = [metrics.iou(vote(sample.image, box), sample.mask) for box in (sample.tight_box, worst_box)]
print(f"tight box: {plain_tight:.3f} plain, {voted_ious[0]:.3f} voted")
print(f"stored worst box: {plain_worst:.3f} plain, {voted_ious[1]:.3f} voted")
# It costs seven decodings in place of one, and whatever the first line shows. The second line is how many
# defences have been reported, and it flatters them: that box was chosen to hurt another model.

# %% tags=["check"]
check(
    voted_ious,
    lambda ious: len(ious) == 2 and abs(ious[1] - metrics.iou(votes >= 4, sample.mask)) < 1e-3,
    "Give two IoUs, the tight box's first.",
)

# %% [markdown]
# ## Attack the defence
#
# An attack is *adaptive* if it is aimed at the defended model. `sa.wrap` makes a model of any function of an
# image and a box, and `sa.attack` needs no gradients, so it can search for the vote's own worst box.
#
# **Exercise 3.** Attack the vote with `budget=0.5` and `evaluations=80`, as `adaptive`. How much of the gain
# is left?

# %% tags=["solution"] answers=["adaptive"] mystnb={"image": {"alt": "The vote's own worst box and mask."}}
adaptive = sa.attack(sa.wrap(vote), sample, budget=0.5, evaluations=80)
print(f"plain model, its worst box: {plain_worst:.3f}")
print(f"vote, the plain model's worst box: {voted_ious[1]:.3f}")
print(f"vote, its own worst box: {adaptive.iou_min:.3f}")
display(*overlays(sample.image, sample.mask, [(vote(sample.image, adaptive.box_min), adaptive.box_min)]))
# Only the last line measures the defence, and a longer search can only lower it. One object decides nothing,
# either: a defence is judged on many, by an attack that is aimed at it.


# %% tags=["check"]
def is_aimed_at_the_vote(attack):
    voted = metrics.iou(vote(sample.image, attack.box_min), sample.mask, sample.ignore)
    return attack.budget == 0.5 and abs(attack.iou_min - voted) < 1e-3


check(adaptive, is_aimed_at_the_vote, "Attack sa.wrap(vote), and not the plain model.")
