# conda env create && conda activate tabgen
name: tabgen
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pytorch # conda picks the CUDA build only where there is a GPU
  - pip:
      - -e .[notebooks,baselines,test] # every other dependency is listed in pyproject.toml
