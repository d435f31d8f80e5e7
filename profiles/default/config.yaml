cores: all
# The default scheduler starts a solver for each round, which takes longer than most jobs here.
scheduler: greedy
quiet: [rules, host]

# The workflow takes locks of its own, which end with the process that holds them.
nolock: true
rerun-incomplete: true
# It also notices changed settings and code by itself, from any working folder.
rerun-triggers: mtime
