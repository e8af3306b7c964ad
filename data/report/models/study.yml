# The published report's table of models. Every table takes the best-scoring mask, so that they compare.
title: Every size of SAM and SAM 2.1 on GrabCut
# The first two are in the main study's order, which gives them the same colours.
models: [sam-vit-b, sam2.1-tiny, sam2.1-small, sam2.1-base-plus, sam2.1-large, sam-vit-l, sam-vit-h]
data: grabcut
tables: [primary, latency, attack, users]
objects: {primary: all, latency: 1, attack: all, users: all}
latency: {repeats: 2}
attack: {methods: [bounded], budgets: [0.5], enclosing: []}
users: {mask_choice: best_score}
