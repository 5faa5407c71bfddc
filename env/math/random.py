"""Random numbers in kernels. Each character has a generator of its own (SplitMix64), so its draws
do not depend on the order in which characters are stepped, and are restored with it."""

import math

import numpy as np

from env.compiling import inline
from env.spec import Array

_STEP = np.uint64(0x9E3779B97F4A7C15)
_MIXERS = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@inline
def uniform(seeds: Array, env: int, low: float, high: float) -> float:
    """`seeds` is (envs,) uint64."""
    seeds[env] = bits = seeds[env] + _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * _MIXERS[0]
    bits = (bits ^ (bits >> np.uint64(27))) * _MIXERS[1]
    share = np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53
    return float(low + (high - low) * share)


@inline
def chance(seeds: Array, env: int, share: float) -> bool:
    return uniform(seeds, env, 0.0, 1.0) < share


@inline
def exponential(seeds: Array, env: int) -> float:
    return -math.log1p(-uniform(seeds, env, 0.0, 1.0))


@inline
def normal(seeds: Array, env: int) -> float:
    """By the Box-Muller transform."""
    return math.sqrt(2 * exponential(seeds, env)) * math.cos(uniform(seeds, env, 0.0, math.tau))


@inline
def choice(seeds: Array, env: int, cumulative: Array) -> int:
    """An index, by the running sum of the weights."""
    drawn, low, high = uniform(seeds, env, 0.0, cumulative[-1]), 0, len(cumulative) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if cumulative[middle] <= drawn else (low, middle)
    return low
