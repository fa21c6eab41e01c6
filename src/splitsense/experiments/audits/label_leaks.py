"""How well labels can be guessed from some evidence. The method never depends on what the evidence is."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from threadpoolctl import threadpool_limits

from splitsense.errors import extra
from splitsense.learning.objective import Values
from splitsense.protocol.codecs import Matrix

KNOWN_A_CLASS = 5
KNOWN_NUMBERS = 20
DRAWS = 5
COMPONENTS = 32
MOST_CLASSES = 50
FEWEST_A_CLASS = 4
FEWEST_NUMBERS = 10

Scores = dict[str, float]
Mask = NDArray[np.bool_]


def sklearn(module: str) -> Any:
    return extra(f"sklearn.{module}", "audit", "An audit", package="scikit-learn")


def scorable(labels: Values, classes: bool) -> Mask:
    """The samples of the commonest classes that have enough to guess from and to score on; or all numbers."""
    if not classes:
        return np.full(len(labels), len(labels) >= FEWEST_NUMBERS and np.ptp(labels) > 0)
    names, counts = np.unique(labels, return_counts=True)
    common = np.argsort(-counts, kind="stable")[:MOST_CLASSES]
    names = names[common[counts[common] >= FEWEST_A_CLASS]]
    return np.isin(labels, names if len(names) > 1 else [])


def score(guesses: Values, truth: Values, classes: bool) -> float:
    """The mean recall, which one common class cannot carry; or R²."""
    if classes:
        return float(np.mean([np.mean(guesses[truth == name] == name) for name in np.unique(truth)]))
    return float(1 - np.mean((guesses - truth) ** 2) / truth.var()) if np.ptp(truth) else 0.0


def recover(evidence: Matrix, labels: Values, classes: bool, seed: int) -> Scores:
    """The score with no labels known and with a few, from samples x values.

    A gradient's direction tells the class and its length only the error, while in other evidence the length
    may be all there is. So both are tried, and the better counts.
    """
    lengths = np.linalg.norm(evidence, axis=1, keepdims=True)
    tries = []
    # These fits are so small that threads would only wait for each other.
    with warnings.catch_warnings(), threadpool_limits(1):
        # Evidence that tells nothing has fewer distinct points than classes, which is a result.
        warnings.simplefilter("ignore", sklearn("exceptions").ConvergenceWarning)
        for values in (evidence, evidence / lengths.clip(1e-30)):
            points, rng = _components(values), np.random.default_rng(seed)
            unaided = _by_clusters if classes else _by_main_direction
            aided = [_from_known(points, labels, classes, rng) for _ in range(DRAWS)]
            tries.append((unaided(points, labels, rng), float(np.mean(aided))))
    return dict(zip(("no_labels", "few_labels"), np.max(tries, axis=0).tolist(), strict=True))


def _components(values: Matrix) -> Values:
    centred = values - values.mean(0)
    centred /= np.abs(centred).max() or 1
    left, sizes, _ = sklearn("utils.extmath").randomized_svd(centred, COMPONENTS, n_iter=2, random_state=0)
    points: Values = (left * sizes).astype(np.float64)
    return points / (float(points[:, 0].std()) or 1.0)


def _draw(strata: Values, most: int, rng: np.random.Generator) -> Mask:
    """So many samples of each stratum, and never more than half."""
    drawn = np.zeros(len(strata), bool)
    for name in np.unique(strata):
        members = rng.permutation(np.flatnonzero(strata == name))
        drawn[members[: min(most, len(members) // 2)]] = True
    return drawn


def _by_clusters(points: Values, labels: Values, rng: np.random.Generator) -> float:
    """Clusters get their names on half the samples, so that a lucky match earns nothing on the others."""
    names, truth = np.unique(labels, return_inverse=True)
    clusters = sklearn("cluster").KMeans(len(names), n_init=10, random_state=0).fit_predict(points)
    naming, shares = _draw(labels, len(labels), rng), np.zeros((len(names), len(names)))
    np.add.at(shares, (clusters[naming], truth[naming]), 1 / np.bincount(truth[naming])[truth[naming]])
    _, matched = linear_sum_assignment(shares, maximize=True)
    return score(names[matched[clusters[~naming]]], labels[~naming], classes=True)


def _by_main_direction(points: Values, labels: Values, rng: np.random.Generator) -> float:
    """What clustering is to classes: the numbers up to their scale and offset."""
    naming = _draw(np.zeros_like(labels), len(labels), rng)
    line = sklearn("linear_model").LinearRegression().fit(points[naming, :1], labels[naming])
    return score(line.predict(points[~naming, :1]), labels[~naming], classes=False)


def _from_known(points: Values, labels: Values, classes: bool, rng: np.random.Generator) -> float:
    models = sklearn("linear_model")
    if classes:
        known = _draw(labels, KNOWN_A_CLASS, rng)
        model = models.LogisticRegression(C=10, class_weight="balanced")
    else:
        known = _draw(np.zeros_like(labels), KNOWN_NUMBERS, rng)
        model = models.RidgeCV(np.logspace(-2, 4, 7))
    return score(model.fit(points[known], labels[known]).predict(points[~known]), labels[~known], classes)
