# The published report's robustness curves and enclosing boxes. They take seven searches an object, so the
# sample is smaller than the main study's.
title: Robustness curves on GrabCut
models: [sam-vit-b, sam2.1-tiny]
data: grabcut
tables: [attack]
objects: {attack: 12}
attack: {methods: [bounded]}
