# Python and the compiled libraries. `make env` builds .venv/ from this file, then installs the project,
# whose pyproject.toml holds the tested version ranges and adds what conda-forge lacks.
name: joganic
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12  # wikipedia2vec's wheels stop here
  - pip
  - pytorch-cpu=2.13
  - torchvision=0.28
  - transformers=5.17
  - spacy=3.8
  - spacy-model-en_core_web_sm
  - spacy-model-en_core_web_lg
  - gensim=4.4
  - luigi=3.8
  - dask
  - distributed
  - pyarrow
  - h5py
  - python-lmdb=2.1
  - matplotlib-base
  - exiftool  # embeds captions
