# The published report's robustness curves and enclosing boxes. They take seven searches an object, so they
# are of one dataset.
title: Robustness curves on GrabCut
models: [sam-vit-b, sam2.1-tiny]
data: grabcut
tables: [attack]
objects: {attack: all}
attack: {methods: [bounded]}
