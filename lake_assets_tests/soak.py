"""`make soak`: kills `lake run` hundreds of times, checking the tables after each."""

import os
import sys
import tempfile

from lake_assets.offline import OFFLINE_ENVIRONMENT
from lake_assets_tests.pipeline.interruptions import kill_repeatedly
from lake_assets_tests.sandbox import Sandbox

KILLS_PER_PROJECT = 25

if __name__ == "__main__":
    os.environ.update(OFFLINE_ENVIRONMENT)
    kills = int(sys.argv[1])
    for done in range(0, kills, KILLS_PER_PROJECT):
        with tempfile.TemporaryDirectory() as folder:
            some = min(KILLS_PER_PROJECT, kills - done)
            kill_repeatedly(Sandbox(folder), some, seed=done)
        print(f"{done + some} kills: every row is there once", flush=True)
