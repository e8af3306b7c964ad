# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Findings
#
# How far can a promptable segmentation model be trusted when the click, the box or the picture is not
# ideal?

# %%
from segaudit import analysis
from segaudit.report import front
from segaudit.report.parameters import open_study
from segaudit.report.render import note, show

# %% tags=["parameters"]
study_file = None
model = None
data = None
limit = None
out = None
device = None

# %% tags=["hide-input"]
study = open_study(globals())
card = analysis.scorecard(study)
front.opening(study, card) + front.scorecard_table(card) + front.leaders_table(card)

# %% tags=["hide-input"]
note(" ".join(front.remarks(study)))

# %% [markdown]
# Each heading of the scorecard leads to its evidence, dataset by dataset. A model is "better" or "worse"
# only where the interval of its difference leaves out zero. Each column is tested on its own.
#
# ## What the means hide

# %% tags=["hide-input"]
evidence = front.beyond_the_means(study)
show(list(evidence), "beyond", links=evidence, empty="The chapters have the rest.")

# %% [markdown]
# {doc}`method` gives the sample sizes, weights and hardware, and lists whatever was left out.
