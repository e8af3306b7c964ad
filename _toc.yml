# Paths are within book/, to which the build adds the executed notebooks. It drops the pages that a book lacks.
format: jb-book
root: index
parts:
  - caption: The report
    chapters:
      - file: claims
      - file: models
  - caption: Clicks and pictures
    chapters:
      - file: primary
      - file: paired
      - file: stress
      - file: calibration
      - file: clicks
  - caption: Boxes
    chapters:
      - file: heatmaps
      - file: attack
      - file: users
      - file: hardening
      - file: repairs
  - caption: Lessons
    chapters:
      - file: 1_scoring_a_mask
      - file: 2_confidence
      - file: 3_cliffs
      - file: 4_writing_an_attack
      - file: 5_corrective_clicks
      - file: 6_defences
  - caption: Manual
    chapters:
      - file: install
      - file: manual/studies
      - file: manual/checkpoints
      - file: manual/models
      - file: manual/families
      - file: manual/data
      - file: manual/collect
      - file: manual/clicks
      - file: manual/boxes
      - file: manual/hardening
      - file: manual/metrics
      - file: manual/analysis
      - file: manual/notebooks
      - file: manual/lessons
      - file: manual/report
      - file: manual/results
      - file: manual/clusters
      - file: manual/api
      - file: manual/speed
      - file: manual/architecture
  - caption: About this study
    chapters:
      - file: method
      - file: credits
