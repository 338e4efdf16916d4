import os

# Tests count compilations, also when they are started by hand.
os.environ.setdefault("FUSEWRIGHT_CACHE_MIB", "0")
