"""Make the peers' features with PECOS's own vectoriser. This script runs in the peers' environment."""

import json
import sys
import time
from pathlib import Path

import scipy.sparse as sp
from pecos.utils.featurization.text.vectorizers import Tfidf

USUAL = {"min_df_cnt": 2, "sublinear_tf": True, "add_one_idf": True}


def main(folder, config):
    train, test = ((folder / f"{side}.txt").read_text("utf-8").split("\n")[:-1] for side in ("train", "test"))
    start = time.perf_counter()
    vectoriser = Tfidf.train(train, USUAL | config)
    matrices = {"train": vectoriser.predict(train, threads=config["threads"])}
    middle = time.perf_counter()
    matrices["test"] = vectoriser.predict(test, threads=config["threads"])
    print(json.dumps([middle - start, 1e6 * (time.perf_counter() - middle) / len(test)]))
    for side, matrix in matrices.items():
        sp.save_npz(folder / f"{side}.npz", matrix, compressed=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
