# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does the repair hold?
#
# {doc}`hardening` judges a repaired model with our own search and simulated users, on photographs. A model
# can learn to pass just that test. So here it meets a stronger attack, boxes that no simulation made, and
# medical images.

# %% tags=["hide-input"]
import pandas as pd

from segaudit import Study, analysis
from segaudit.analysis import repair
from segaudit.bundle import ROOT
from segaudit.report.hardening import TITLES
from segaudit.report.render import Finding, show
from segaudit.report.sentences import count, listing

STORED = ROOT / "data/report/repairs"
finding = Finding()

# %% [markdown]
# ## A stronger attack
#
# Each object is searched again, from another seed and with more boxes. The hardened models also meet the
# gradient attack of BREPS {cite:p}`moskalenko2026`, of whose boxes those within the budget count. The *gap*
# is how much lower all of that gets than the default search alone. A wide one would mean that the default
# flatters a model.

# %%
searched = pd.read_csv(STORED / "searches.csv", dtype={"id": str})
searched = searched.assign(group=searched.id, gap=searched.default - searched.lowest)
searches = analysis.means(searched, ["default", "lowest"], by=["evaluations"], each=False)
gaps = searched.groupby("model").gap.agg(gap="mean", largest_gap="max")
searches = searches.join(gaps, on="model").drop(columns="dataset")

titles = {"evaluations": "Boxes searched", "default": "Default search", "lowest": "All searches"}
caption = f"Mean IoU at the worst box, on {listing(searched.dataset.unique())}."
show(searches, "searches", caption, titles=titles, forms=dict.fromkeys(gaps, ".4f"))

# %% [markdown]
# ## A detector's boxes
#
# DETR {cite:p}`carion2020` finds the objects in the COCO images that were not trained on, and each box that
# matches a true object is a prompt. A detector's boxes are mostly good ones, so there is little to gain. The
# question is whether anything is lost.

# %%
detector = Study.open(out=STORED / "detector")
detected = analysis.headline(detector, "users")
show(analysis.means(detected, ["iou"]).drop(columns="dataset"), "detector", "Mean IoU from DETR's boxes.")

# %%
base_of = repair.bases(detector)
detector_changes = repair.against_bases(detected, base_of, ["iou"])
listed = detector_changes[["model", "difference", "wins", "losses"]]
caption = f"Each less its base. With {count(detected.group.nunique(), 'image')}, there is no interval."
show(listed, "detector-changes", caption, forms={"difference": "+z.3f"})

# %% [markdown]
# A mean does not show whether all objects lose a little, or a few lose much. These lose most. A box around
# one object often holds others, and a forgiving model may take it for a careless box around one of those.

# %%
by_object = detected.pivot(index=["id", "label"], columns="model", values="iou")
before = by_object[list(base_of.values())].set_axis(list(base_of), axis="columns")
after = by_object[list(base_of)].set_axis(list(base_of), axis="columns")
losses = pd.DataFrame({"base": before.stack(), "hardened": after.stack()}).eval("loss = base - hardened")
losses = losses.rename_axis(["id", "label", "model"]).reset_index()
largest = losses.nlargest(6, "loss")[["model", "label", "base", "hardened"]]
caption = f"IoU before and after. The median loss of all objects is {losses.loss.median():z.3f}."
show(largest, "detector-losses", caption, titles={"label": "Object"})

# %% [markdown]
# ## Medical images
#
# A forgiving model must guess which object a box means, and it learns that from its training set. So the
# model that photographs hardened is set beside one that was hardened on the dataset itself. All are scored
# on other patients' images, with the best of three masks. BUID names no patients, so there each image stands
# for one.

# %%
studies = [Study.open(out=STORED / name) for name in ("buid", "acdc")]
medical = [analysis.headline(study, "repair") for study in studies]
means = pd.concat(analysis.means(rows, [*repair.BOXES, "iou_at_1"]) for rows in medical)
show(means, "medical", "Mean IoU.", titles=TITLES)

# %%
medical_changes = pd.concat(analysis.differences(rows, ["iou_tight", "iou_min"]) for rows in medical)
listed = medical_changes.drop(columns=["baseline", "ties", "p"])
show(listed, "medical-changes", "Each model less its base.", titles=TITLES, forms={"difference": "+z.3f"})

# %% [markdown]
# ## The time that it took

# %%
times = pd.read_csv(STORED / "training.csv")[["model", "images", "objects", "threads", "processor_seconds"]]
show(times, "training", "Hardening on COCO and Pet, after encoding, on an AMD EPYC.")

# %% [markdown]
# ## Limits
#
# - The detector's and the medical samples are small, and each model is one training run.
# - The medical models are SAM 2.1 tiny alone.
# - No person drew a box.
# - {doc}`The manual <manual/hardening>` has the commands that repeat this page.

# %% tags=["hide-input"]
hardened = searches[searches.model.str.endswith("-hardened")]
gaps_said = listing(f"{row.gap:.4f} for {row.model}" for row in hardened.itertuples())
detector_said = listing(f"{row.difference:+.3f} for {row.model}" for row in detector_changes.itertuples())
stronger = f"The worst box's IoU falls by a further {gaps_said}."
images = count(detected.group.nunique(), "crowded image")
on_boxes = f"On {images}, too few for an interval, mean IoU changes by {detector_said}."
said = {stronger: "#table-searches", on_boxes: "#table-detector-changes"}


def outcome(loss):
    return "holds" if loss <= repair.TOLERANCE else "loses"


leads = {
    stronger: f"Under a stronger attack it {outcome(hardened.gap.max())}.",
    on_boxes: f"On a detector's boxes it {outcome(-detector_changes.difference.min())}.",
}
changed = medical_changes.pivot(index=["dataset", "model"], columns="measure", values="difference")
for (dataset, model), row in changed.iterrows():
    sentence = (
        f"On {dataset}, {model} changes IoU by {row.iou_min:+.3f} at the worst box, "
        f"and by {row.iou_tight:+.3f} at the tight one."
    )
    said[sentence] = "#table-medical-changes"
finding.write(said, leads)
