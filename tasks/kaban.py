"""Reproduce both result tables of Kaban 2018: the Fisher ensemble on gene data, the bound minimiser on UCI data.

The folder holds NAME.csv.gz for each set: a header, then a row for each sample, with its label (0 or 1) first.
docs/learners.md lists the sets and their sources.
"""

import warnings
from pathlib import Path

import click
import numpy as np
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import SVC, LinearSVC
from threadpoolctl import threadpool_limits

from dask_ecoc import bounds
from dask_ecoc.learners import BoundMinimiser, CompressiveFisher, FisherEnsemble
from dask_ecoc.learners.bound_minimiser import unit_rows
from tasks.measure import print_table

# name: published error in percent (100 members, 1,000 members, SVM), and our target for 100
GENES = {
    "colon-logged": ("13.58 ± 0.89", "13.08", "16.58", 15.5),
    "colon": ("13.58 ± 0.89", "13.08", "16.58", 18.5),
    "leukemia": ("1.83 ± 0.36", "1.83", "1.67", 3.5),
    "leukemia_large": ("4.91 ± 0.70", "3.25", "3.50", 6.5),
    "prostate": ("8.00 ± 0.76", "8.00", "8.00", 11.5),
    "duke": ("17.41 ± 1.27", "16.58", "13.50", 20.5),
}
LOGGED = "-logged"  # the same file after taking logs and standardising each row, as is usual for that set
GENE_SPLITS, GENE_TEST_ROWS, LEAST_GAIN_OVER_ONE_MEMBER = 100, 12, 10

# name: published error (minimiser, SVM), our target, and how far the minimiser may trail our tuned SVM
UCI = {
    "australian": ("0.137 ± 0.015", "0.148", 0.155, 0.02),
    "german": ("0.260 ± 0.018", "0.280", 0.26, 0.02),
    "haberman": ("0.265 ± 0.025", "0.285", 0.275, 0.02),
    "parkinsons": ("0.141 ± 0.032", "0.221", 0.185, 0.02),
    "planning_relax": ("0.285 ± 0.029", "0.361", 0.36, 0.05),
    "sonar": ("0.256 ± 0.045", "0.271", 0.27, 0.02),
}
UCI_SPLITS, FOLDS, SVM_COSTS, BOUND_DIMENSIONS = 50, 5, [0.01, 0.1, 1, 10], [2, 4, 8, 16, 32, 64]


def path(folder, name):
    return folder / f"{name.removesuffix(LOGGED)}.csv.gz"


def read(folder, name):
    table = np.loadtxt(path(folder, name), delimiter=",", skiprows=1)
    return table[:, 1:], table[:, 0].astype(int)


def error(learner, rows, labels, train, test):
    return np.mean(learner.fit(rows[train], labels[train]).predict(rows[test]) != labels[test])


def gene_errors(rows, labels, splits):
    """Errors in percent, splits by (one member, 100 members, 1,000 members, SVM)."""
    # A Gaussian projection has the same law in any orthonormal basis, and one of the rows' span is far shorter.
    left, lengths, _ = np.linalg.svd(scale(rows), full_matrices=False)
    rows, random, errors = left * lengths, np.random.default_rng(0), []
    for split in range(splits):
        test, train = np.split(random.permutation(len(labels)), [GENE_TEST_ROWS])
        options = {"dimension": (len(train) - 2) // 2, "random_state": split}
        ensembles = [FisherEnsemble(members=members, **options) for members in (100, 1000)]
        learners = [CompressiveFisher(**options), *ensembles, SVC(kernel="linear", C=1)]
        errors.append([100 * error(learner, rows, labels, train, test) for learner in learners])
    return np.array(errors)


def uci_errors(rows, labels, splits):
    """Splits by (minimiser's error, tuned SVM's error, majority class's error, the minimiser's bound)."""
    random, results = np.random.default_rng(0), []
    for _ in range(splits):
        train, test = np.split(random.permutation(len(labels)), [len(labels) // 2])
        scaled = StandardScaler().fit(rows[train]).transform(rows)
        folds = PredefinedSplit(np.arange(len(train)) % FOLDS)
        svm = GridSearchCV(LinearSVC(loss="hinge", max_iter=3000, random_state=0), {"C": SVM_COSTS}, cv=folds)
        minimiser = BoundMinimiser()
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            errors = [error(learner, scaled, labels, train, test) for learner in (minimiser, svm)]
        weights = np.append(minimiser.coef_, minimiser.intercept_)
        cosines = bounds.margin_cosines(unit_rows(scaled[train]), 2 * labels[train] - 1, weights)
        majority = np.mean(labels[test] != np.bincount(labels[train]).argmax())
        results.append([*errors, majority, bounds.data_space_error(cosines, dimension=BOUND_DIMENSIONS).value])
    return np.array(results)


def gene_line(folder, name):
    """The cells of one set's line, the last of which says whether it meets its targets."""
    hundred, thousand, svm, target = GENES[name]
    rows, labels = read(folder, name)
    errors = gene_errors(scale(np.log(rows), axis=1) if name.endswith(LOGGED) else rows, labels, GENE_SPLITS)
    one, ours, more, rival = errors.mean(axis=0)
    cells = [name, hundred, f"{ours:.2f} ± {stats.sem(errors[:, 1]):.2f}", thousand, f"{more:.2f}", svm, f"{rival:.2f}"]
    return [*cells, f"{one:.1f}", target, "yes" if ours <= min(target, one - LEAST_GAIN_OVER_ONE_MEMBER) else "NO"]


def uci_line(folder, name):
    published, svm, target, slack = UCI[name]
    results = uci_errors(*read(folder, name), UCI_SPLITS)
    ours, rival, majority, bound = results.mean(axis=0)
    chance = stats.ttest_rel(results[:, 0], results[:, 1]).pvalue
    cells = [name, published, f"{ours:.3f} ± {results[:, 0].std(ddof=1):.3f}", svm, f"{rival:.3f}", f"{chance:.3f}"]
    return [*cells, f"{majority:.3f}", f"{bound:.2f}", target, "yes" if ours <= min(target, rival + slack) else "NO"]


@click.command(help=__doc__)
@click.option("--data", type=Path, default="data/kaban", show_default=True, help="The folder of data sets.")
@click.argument("names", nargs=-1, type=click.Choice([*GENES, *UCI]), metavar="[SET]...")
def main(data, names):
    names = names or [*GENES, *UCI]
    if missing := sorted({path(data, name).name for name in names if not path(data, name).is_file()}):
        raise click.UsageError(f"{data} lacks {', '.join(missing)}")
    svm = ["SVM: published", "measured"]
    gene_header = ["100 members: published", "measured", "1,000: published", "measured", *svm, "One member"]
    uci_header = ["Minimiser: published", "measured", *svm, "Paired p", "Majority class", "Bound"]
    for sets, line, header in ((GENES, gene_line, gene_header), (UCI, uci_line, uci_header)):
        if lines := [line(data, name) for name in sets if name in names]:
            print_table(["Data", *header, "Target", "Met"], lines)


if __name__ == "__main__":
    with threadpool_limits(1):  # the matrices are tiny
        main()
