"""Python runs this at the start of every process of the suite, which has it on PYTHONPATH.

Importing Snakemake or torch makes millions of objects that live until the end. Searching them
for garbage, as they come and again at exit, takes about a third of a short process's time.
"""

import atexit
import gc

gc.set_threshold(1_000_000)
atexit.register(gc.freeze)
