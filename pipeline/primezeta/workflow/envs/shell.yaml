# `snakemake --lint` wants an environment for every rule. Jobs run on the interpreter that has
# primezeta installed, named by its full path, so a shell is all that this one has to provide.
channels:
  - conda-forge
dependencies:
  - bash
