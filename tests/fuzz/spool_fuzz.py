"""spool_fuzz.py BUILD SECONDS [FIRST_SEED]: looks for spool files that make a running ingest fail, use too much
memory, or keep another user waiting. To repeat a seed, give it with 0 seconds. It needs root.
"""

import itertools
import sys
import time
from pathlib import Path

from pipeline import pipeline
from spool_speed import MEMORY_MAX_MB, WAIT_MAX, measure

from support.random_files import files_of

MOST_BYTES = 6_000_000
SECONDS_EACH = 6
EMPTY = """
    TRUNCATE observation, event, chunk, segment, unsettled, set_aside CASCADE;
    UPDATE compaction SET merged_to = 0"""


def try_seed(p, seed):
    files = files_of(seed, MOST_BYTES)
    cost = measure(p, files, SECONDS_EACH)
    failure = p.site.sql("SELECT min(failure) FROM unsettled")
    bad = cost.wait >= WAIT_MAX or cost.peak_mb >= MEMORY_MAX_MB or cost.died or failure
    print(f"seed {seed}: {len(files)} files, {cost}{f' FAILED {failure}' if bad else ''}", flush=True)
    p.site.sql(EMPTY)
    for path in p.site.spool.iterdir():
        path.unlink()
    return not bad


def main(build, seconds, first_seed):
    until, passed = time.monotonic() + seconds, True
    with pipeline(build) as p:
        for seed in itertools.count(first_seed):
            passed &= try_seed(p, seed)
            if time.monotonic() >= until:
                return passed


if __name__ == "__main__":
    sys.exit(not main(Path(sys.argv[1]).resolve(), int(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 0))
