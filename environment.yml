# From a checkout: conda env create -f environment.yml && conda activate segaudit
name: segaudit
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pytorch>=2.6
  - torchvision
  - pip
  - pip:
      - --editable .
