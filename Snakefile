from primezeta.workflow import SNAKEFILE
from primezeta.files.config import read_config
from primezeta.workflow.snakefile_support import plain_errors

# Read here, not by `configfile:`, so that a mistake in it gets a one-line message.
if not workflow.overwrite_configfiles:
    with plain_errors():
        config.update(read_config(f"{workflow.basedir}/config.yaml") | config)


include: SNAKEFILE


# Not `default_target` on the rule, which would take over a workflow that uses ours as a module.
workflow.default_target = "all"
