# Paths are within book/, to which the build adds the executed notebooks.
format: jb-book
root: index
parts:
  - caption: Clicks and pictures
    chapters:
      - file: primary
      - file: paired
      - file: stress
      - file: calibration
  - caption: Boxes
    chapters:
      - file: heatmaps
      - file: attack
      - file: users
  - caption: Manual
    chapters:
      - file: manual/studies
      - file: manual/checkpoints
      - file: manual/models
      - file: manual/families
      - file: manual/data
      - file: manual/collect
      - file: manual/boxes
      - file: manual/metrics
      - file: manual/notebooks
      - file: manual/lessons
      - file: manual/results
      - file: manual/clusters
      - file: manual/api
      - file: manual/speed
      - file: manual/architecture
  - caption: About this study
    chapters:
      - file: method
