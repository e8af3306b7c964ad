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
      - glob: manual/*
  - caption: About this study
    chapters:
      - file: method
