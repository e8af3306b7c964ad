# The published report: what `segaudit book` builds, and `segaudit verify` measures again, when given no folder.

studies: [data/report/main, data/report/curves, data/report/models, data/report/clicks, data/report/sample]

# Each notebook with its parameters, the slowest first. _toc.yml gives their order in the book.
# `example` is pictured in place of a dataset that is absent.
pages:
  primary: &main
    out: bundled:data/report/main
    example: bundled:data/report/sample
  report/claims:
  attack:
    <<: *main
    curves: bundled:data/report/curves
  report/index:
  users: *main
  clicks:
    out: bundled:data/report/clicks
    example: bundled:data/report/sample
  calibration: *main
  report/models:
  heatmaps: *main
  stress: *main
  paired: *main
  hardening:
    out: bundled:data/report/hardening
  report/repairs:
  method: *main
