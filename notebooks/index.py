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
from segaudit.report import attack, calibration, heatmaps, open_study, paired, primary, stress, summary, users

# %% tags=["parameters"]
study_file = None
model = None
data = None
limit = None
out = None
device = None

# %%
results = open_study(globals())

# %%
summary.scope(results) + summary.glance(results)

# %% [markdown]
# ## How good is a mask from one prompt?
#
# Evidence and limits: {doc}`primary`.

# %%
primary.finding(results).leads()

# %% [markdown]
# ## Which model is better?
#
# Evidence and limits: {doc}`paired`.

# %%
paired.finding(results).leads()

# %% [markdown]
# ## What does a poor picture or click cost?
#
# Evidence and limits: {doc}`stress`.

# %%
stress.finding(results).leads()

# %% [markdown]
# ## Does the model know when it fails?
#
# Evidence and limits: {doc}`calibration`.

# %%
calibration.finding(results).leads()

# %% [markdown]
# ## Can a slightly different box change the mask?
#
# Evidence and limits: {doc}`heatmaps`.

# %%
heatmaps.finding(results).leads()

# %% [markdown]
# ## How bad can a plausible box be?
#
# Evidence and limits: {doc}`attack`.

# %%
attack.finding(results).leads()

# %% [markdown]
# ## What do ordinary boxes give?
#
# Evidence and limits: {doc}`users`.

# %%
users.finding(results).leads()

# %% [markdown]
# {doc}`method` gives the sample sizes, weights and hardware, and lists whatever was left out.
