# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The models side by side
#
# Does a larger model buy robustness, or only accuracy? Here the sizes of SAM {cite:p}`kirillov2023` and
# SAM 2.1 {cite:p}`ravi2024` meet the same objects and prompts, and each returns its best-scoring mask.

# %% tags=["hide-input"]
import pandas as pd

from segaudit import Study, analysis, statistics
from segaudit.bundle import ROOT
from segaudit.plots import charts
from segaudit.report.render import Finding, show
from segaudit.report.sentences import change, count, listing

study = Study.open(out=ROOT / "data/report/models")
finding = Finding()

# %% [markdown]
# ## The ranking
#
# Each model and object has an IoU under four prompts. The *tight* box is the perfect one. *Simulated users*
# make errors of all the sizes that people do. The *worst* box is the worst that a search finds among boxes as
# accurate as a median person's, and the table is ranked by it. Under that figure stands the model's paired
# difference from the first. Where that is *unclear*, these objects do not settle which of the two leads.

# %%
OBJECT = ["model", "dataset", "id", "group"]
PROMPTS = {"click": "One click", "iou_tight": "Tight box", "users": "Simulated users", "iou_min": "Worst box"}

clicks = analysis.objects(study).set_index(OBJECT).iou
users = analysis.headline(study, "users").groupby(OBJECT, observed=True).iou.mean()
boxes = analysis.headline(study, "attack")[[*OBJECT, "iou_tight", "iou_min"]]
objects = boxes.join(clicks.rename("click"), on=OBJECT).join(users.rename("users"), on=OBJECT)

timings = analysis.table(study, "latency")
costs = timings.groupby("model", observed=True).agg({"seconds": "median", "peak_memory_mb": "max"})
ranking = analysis.means(objects, list(PROMPTS)).join(costs.seconds, on="model")
ranking = ranking.sort_values("iou_min", ascending=False).drop(columns=["dataset", "objects"])
ranking.insert(1, "place", range(1, len(ranking) + 1))

behind = analysis.differences(objects, ["iou_min"], baseline=ranking.model.iloc[0])
in_cell = {name: name.replace("difference", "iou_min_change") for name in behind.filter(like="difference")}
in_cell["verdict"] = "iou_min_verdict"
ranking = ranking.join(behind.set_index("model")[list(in_cell)].rename(columns=in_cell), on="model")

extent = f"{count(objects.id.nunique(), 'object')} of {listing(objects.dataset.unique())}"
caption = f"Mean IoU on {extent}. Time is from image to mask, on {listing(timings.hardware.unique())}."
show(ranking, "ranking", caption, titles=PROMPTS)

# %%
by_prompt = objects.rename(columns=PROMPTS).melt(
    OBJECT, list(PROMPTS.values()), var_name="kind", value_name="iou"
)
chart = charts.bars(analysis.means(by_prompt, ["iou"], by=["kind"]), "kind", "iou", xlabel="Mean IoU")
show(chart, "ranking", "The same means. Bars are 95% intervals.")

# %% [markdown]
# ## What size buys
#
# Objects differ more than models do, so those intervals overlap. Comparing object by object is sharper. In
# each family, every larger model is set against the smallest. Those are fewer comparisons than the ranking
# makes, so their correction is milder, and a difference that is unclear there can be clear here.

# %%
FAMILIES = {
    "SAM": ["sam-vit-b", "sam-vit-l", "sam-vit-h"],
    "SAM 2.1": ["sam2.1-tiny", "sam2.1-small", "sam2.1-base-plus", "sam2.1-large"],
}
sizes = pd.concat(
    analysis.differences(objects[objects.model.isin(models)], list(PROMPTS), baseline=models[0])
    for models in FAMILIES.values()
)
parts = {"difference": "", "difference_low": "_low", "difference_high": "_high", "verdict": "_verdict"}
cells = {
    prompt + ending: rows.set_index("model")[column]
    for prompt, rows in sizes.groupby("measure", sort=False)
    for column, ending in parts.items()
}
caption = "IoU less that of the smallest model of the family. Holm's correction is within the family."
show(pd.DataFrame(cells), "sizes", caption, titles=PROMPTS, forms=dict.fromkeys(PROMPTS, "+.3f"))

# %% [markdown]
# ## Does the order survive imperfect boxes?
#
# Kendall's tau compares two rankings of the models: 1 is the same order, 0 no relation, and -1 the reverse.
# Its interval draws the objects again, and ranks the models afresh each time.

# %%
wide = objects.pivot(index=["group", "id"], columns="model")
groups = wide.index.get_level_values("group")
agreements = []
for prompt in ("users", "iou_min"):
    tau = statistics.rank_agreement(wide["iou_tight"], wide[prompt], groups)
    order = {"better": "tends to hold", "worse": "tends to reverse"}.get(analysis.verdict(tau), "unclear")
    row = {"prompt": PROMPTS[prompt], "tau": tau.value, "tau_low": tau.low, "tau_high": tau.high}
    agreements.append(row | {"order": order})
agreements = pd.DataFrame(agreements)
show(agreements, "order", "Each ranking against that from the tight box.", forms={"tau": "z.2f"})

# %% [markdown]
# ## The weights

# %%
weights = pd.DataFrame(study.models)[["name", "source", "licence"]].join(costs.peak_memory_mb, on="name")
show(weights, "weights", "All are their makers' published weights. Memory is the whole process's.")

# %% [markdown]
# ## Limits
#
# - Each size is one set of weights, so what its training did cannot be told from what its size does.
# - One dataset of large, clear objects says little about small ones, or about medical images.
# - A found minimum is only an upper bound on the true one. The search and its effort are those of
#   {doc}`attack`.
# - Holm's correction is among the models, and not among the four prompts.
# - Times are from a CPU. A GPU can order the models differently.
# - The other {doc}`families <manual/families>` are absent, since their weights were not to be had.

# %% tags=["hide-input"]
first = ranking.iloc[0]
rivals = {verdict: listing(models) for verdict, models in behind.groupby("verdict").model}
relations = {"worse": "is clearly ahead of", "unclear": "cannot be told apart from"}
standing = ", and ".join(
    f"{words} {rivals[verdict]}" for verdict, words in relations.items() if verdict in rivals
)
sentence = f"On {extent}, it {standing}."
said, leads = {sentence: "#table-ranking"}, {sentence: f"{first.model} ranks first under the worst box."}

for family, (smallest, *_, largest) in FAMILIES.items():
    click, tight, _, worst = (row for _, row in sizes[sizes.model == largest].iterrows())
    answers = {"better": "is more robust than", "worse": "is less robust than"}
    answer = answers.get(worst.verdict, "is not clearly more robust than")
    sentence = (
        f"From {smallest} to {largest}, IoU changes by {change(worst)} with the worst box, "
        f"{change(tight)} with the tight one, and {change(click)} with one click."
    )
    needed = statistics.groups_needed(analysis.estimate(worst, "difference"), groups.nunique())
    if worst.verdict == "unclear" and needed:
        needed = round(needed, 2 - len(str(needed)))  # to two digits
        sentence += f" The worst box's difference would need about {count(needed, 'image')} to show."
    said[sentence] = "#table-sizes"
    leads[sentence] = f"The largest {family} {answer} the smallest."

falls = ranking.iou_tight - ranking.iou_min
sentence = (
    f"From the tight box to the worst, mean IoU falls by between {falls.min():.2f} and {falls.max():.2f}."
)
said[sentence], leads[sentence] = "#table-ranking", "What every size loses."
finding.write(said, leads)
