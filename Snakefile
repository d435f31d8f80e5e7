from primezeta._util.yaml_files import read_config
from primezeta.workflow import SNAKEFILE
from primezeta.workflow.job import plain_errors
from primezeta.workflow.snakemake_internals import Internals

# Not `configfile:`. Our reader names a mistake in one line, and refuses what YAML would misread.
internals = Internals(workflow)
with plain_errors():
    if not internals.config_files:
        config.update(read_config(f"{workflow.basedir}/config.yaml") | config)
    elif not internals.is_module:
        for file in internals.config_files:
            config.update(read_config(file))
        config.update(internals.config_overrides)


include: SNAKEFILE


internals.set_default_target("all")
