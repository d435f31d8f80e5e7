from primezeta.files.config import read_config
from primezeta.workflow import SNAKEFILE
from primezeta.workflow.snakefile_support import plain_errors
from primezeta.workflow.snakemake_internals import Internals

# Not `configfile:`. Our reader names a mistake in one line, and refuses what YAML would misread.
internals = Internals(workflow)
config.clear()
with plain_errors():
    for file in internals.config_files or [f"{workflow.basedir}/config.yaml"]:
        config.update(read_config(file))
config.update(internals.config_overrides)


include: SNAKEFILE


internals.set_default_target("all")
