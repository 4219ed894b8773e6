"""Estimates of a fixed policy's mean reward, each as the mean of a term for every row of a log.

A policy is a (row, arm) array of probabilities, with one row if all are the same.
"""

from typing import NamedTuple

import numpy as np

from ..core.log import Log

_FOLDS = 5
_RIDGE = 1.0  # on contexts scaled to unit variance


class Terms(NamedTuple):
    """The mean of `values` is the estimate, and their spread gives its error.

    Attributes:
        slopes: How fast each value rises with its row's reward.
    """

    values: np.ndarray
    slopes: np.ndarray

    def less(self, other: "Terms") -> "Terms":
        return Terms(self.values - other.values, self.slopes - other.slopes)


def inverse_propensity(log: Log, weights: np.ndarray) -> Terms:
    return Terms(weights * log.reward, weights)


def self_normalised(log: Log, weights: np.ndarray) -> Terms:
    ratio, slopes = weights @ log.reward / weights.sum(), weights / weights.mean()
    return Terms(ratio + slopes * (log.reward - ratio), slopes)


def direct(log: Log, policy: np.ndarray) -> Terms:
    features = _features(log)
    coefficients = np.zeros((len(log.arms), features.shape[1]))
    slopes = np.zeros(len(features))
    demand = policy.T @ (features if len(policy) > 1 else features.sum(axis=0, keepdims=True))
    for arm, rows in enumerate(_rows_of_arms(log)):
        if len(rows):
            own = features[rows]
            coefficients[arm] = _solve(own, own.T @ log.reward[rows])
            slopes[rows] = own @ _solve(own, demand[arm])  # through the fit
    noise = slopes * (log.reward - (features * coefficients[log.action]).sum(axis=1))
    return Terms((features * (policy @ coefficients)).sum(axis=1) + noise - noise.mean(), slopes)


def doubly_robust(log: Log, policy: np.ndarray, weights: np.ndarray) -> Terms:
    features = _features(log)
    terms, rows_of_arms = np.empty(len(features)), _rows_of_arms(log)
    folds = np.arange(len(features)) % _FOLDS
    for fold in range(_FOLDS):
        coefficients = np.zeros((len(log.arms), features.shape[1]))
        coefficients[:, 0] = log.reward[folds != fold].mean()  # for an arm with no other rows
        for arm, rows in enumerate(rows_of_arms):
            if len(others := rows[folds[rows] != fold]):
                own = features[others]
                coefficients[arm] = _solve(own, own.T @ log.reward[others])
        held = slice(fold, None, _FOLDS)
        mixed = (policy[held] if len(policy) > 1 else policy) @ coefficients
        residuals = log.reward[held] - (features[held] * coefficients[log.action[held]]).sum(axis=1)
        terms[held] = (features[held] * mixed).sum(axis=1) + weights[held] * residuals
    return Terms(terms, weights)


def _features(log: Log) -> np.ndarray:
    """Give a constant, and the context in units that make the ridge mean the same for any log."""
    constant = np.ones((len(log.action), 1))
    if log.context is None:
        return constant
    varying = log.context[:, np.ptp(log.context, axis=0) > 0]
    return np.hstack([constant, (varying - varying.mean(axis=0)) / varying.std(axis=0)])


def _rows_of_arms(log: Log) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(log.action, minlength=len(log.arms)))
    return np.split(np.argsort(log.action, kind="stable"), ends[:-1])


def _solve(features: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Solve the ridge regression's normal equations. The constant is not shrunk."""
    penalty = np.diag([0] + [_RIDGE] * (features.shape[1] - 1))
    return np.linalg.solve(features.T @ features + penalty, right)
