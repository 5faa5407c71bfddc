"""Where a take needs more than a flat, empty floor: a step to stand on, or a seat."""

import numpy as np
from scipy import ndimage

from env.character.kinematics import Kinematics
from env.math import geometry as g
from env.retarget.balance import SQUAT, beyond_soles, clearance_but_for_feet
from env.retarget.ground import find_stances
from env.retarget.humanoid import Humanoid
from env.retarget.repairs import Repair, between
from env.retarget.tracks import RATE, smooth, velocity
from env.spec import Array

_STEP_M = 0.2  # a flat floor wavers by less under standing feet, even in inertial capture
_BEHIND_M = 0.06  # past the soles, where no one at rest can keep their centre of mass
_NEAR_M = 0.1  # a body this near the floor may bear weight
_STILL = 0.15  # m/s, of hips that rest
_STANDING_FRAMES, _SITTING_FRAMES = RATE // 4, RATE // 2


def find_props(model: Humanoid, poses: Array, floor: Array, times: Array) -> list[Repair]:
    """`poses` stand on a level floor, and `floor` (frames,) is the height that it had."""
    state = model.forward(poses)
    is_on_feet = find_stances(model, poses).any(axis=1) & (
        clearance_but_for_feet(model, state) > _NEAR_M
    )
    found = _climb(floor, times, is_on_feet), _seat(model, state, times, is_on_feet)
    return [each for each in found if each]


def _climb(floor: Array, times: Array, is_on_feet: Array) -> Repair | None:
    # On a flight of stairs the level never rests, but it changes by more than any capture drifts.
    is_level = (np.abs(velocity(floor)) < _STILL) | (np.ptp(floor) > 2 * _STEP_M)
    stands = ndimage.binary_opening(is_on_feet & is_level, np.ones(_STANDING_FRAMES))
    floor, times = floor[stands], times[stands]
    if not stands.any() or (height := np.ptp(floor)) < _STEP_M:
        return None
    # From the last stance at the level that comes first, to the first at the other.
    is_low, is_high = floor < floor.min() + _STEP_M / 4, floor > floor.max() - _STEP_M / 4
    rises = is_low.argmax() < is_high.argmax()
    before, after = (is_low, is_high) if rises else (is_high, is_low)
    end = after.argmax()
    start = np.flatnonzero(before[:end])[-1]
    what = f"what the feet stand on {'rises' if rises else 'falls'} by {100 * height:.0f} cm"
    advice = "the floor here is flat, so that is levelled out. If it is a step, cut it off with"
    return between("climb", what, times[start], times[end], f"{advice} --start or --end")


def _seat(model: Humanoid, state: Kinematics, times: Array, is_on_feet: Array) -> Repair | None:
    hips = state.pose[:, :3]
    gaps = beyond_soles(model, state, state.com[:, :3], state.clearances[:, model.feet] < _NEAR_M)
    sits = is_on_feet & (gaps.max(axis=1) > _BEHIND_M) & (hips[:, 1] < SQUAT * model.leg_length)
    sits &= g.length(velocity(smooth(hips, 0.1))) < _STILL
    if not (frames := np.flatnonzero(ndimage.binary_opening(sits, np.ones(_SITTING_FRAMES)))).size:
        return None
    what = "the body rests on something, such as a seat, since its feet are not under its weight"
    advice = "the floor here is empty, so it will fall there. Cut that off with --start or --end"
    return between("seat", what, times[frames[0]], times[frames[-1]], advice)
