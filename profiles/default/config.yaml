cores: all
# The default scheduler starts a solver for each round, which takes longer than most jobs here.
scheduler: greedy
quiet: [rules, host]

# The workflow takes locks of its own, which end with the process that holds them.
nolock: true
rerun-incomplete: true
# Each rule's settings are kept beside its outputs, and compared there.
rerun-triggers: mtime
