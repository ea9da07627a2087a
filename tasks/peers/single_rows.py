"""Train PECOS, and then for each line of standard input print its median seconds for one test row.

This script runs in the peers' environment.
"""

import sys
import time
from pathlib import Path
from statistics import median

from trial import BEAM, TOP, Trial, trained_pecos

if __name__ == "__main__":
    matrices = Path(sys.argv[1])
    (scratch := matrices / "pecos").mkdir()
    trial = Trial(matrices, scratch, threads=-1, memory_limit=None)
    model = trained_pecos(trial)
    rows = [trial.test[number] for number in range(int(sys.argv[2]))]
    for _ in sys.stdin:
        times = []
        for row in rows:
            start = time.perf_counter()
            model.predict(row, beam_size=BEAM, only_topk=TOP)
            times.append(time.perf_counter() - start)
        print(median(times), flush=True)
