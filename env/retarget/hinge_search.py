"""A first guess for a hip or a shoulder that is made of hinges.

Three hinges can point a bone in two ways, and their ranges may allow only one at a time. So the
cheapest path through a grid of their angles is found for the whole motion, as by Viterbi.
"""

import numpy as np

from env.math import geometry as g
from env.math import rotation
from env.retarget.humanoid import Humanoid
from env.retarget.landmarks import frame_of
from env.retarget.limbs import Limb
from env.retarget.tracks import RATE, smooth
from env.spec import Array

_GRID, _STRIDE = 0.35, RATE // 10  # radians, and frames
_TRAVEL_COST, _STRAIN_COST = 0.05, 0.004  # per square radian, beside one less the bone's cosine


def search_hinges(model: Humanoid, limb: Limb, aims: dict[str, Array], poses: Array) -> None:
    """Turns them in `poses`, from their default angles, until the limb is near its `aims`."""
    top, hinge, _ = limb.roles
    tops = [at for at in limb.joints if at in model.hinges and at <= model.index[top]][-3:]
    if not tops:
        return
    columns, standing = model.character.links["pose_start"][tops], model.landmarks(model.standing)
    grids, turns, strain = [], rotation.IDENTITY, np.zeros(())
    for joint, default in zip(tops, model.default_pose[columns], strict=True):
        low, high = (model.limits[:, joint] - default).clip(-4.0, 4.0)
        grids.append(grid := np.linspace(low, high, int((high - low) / _GRID) + 2))
        turn = rotation.from_rotvec(grid[:, None] * model.axes[joint])
        turns = rotation.multiply(turns[..., None, :], turn)
        strain = strain[..., None] + _STRAIN_COST * grid**2
    frames = np.unique(np.append(np.arange(0, len(poses), _STRIDE), len(poses) - 1))
    trunk = frame_of(aims, "root" if limb.is_leg else "chest")[frames]
    weights = {f"{top}.bone": np.ones(len(frames))}
    if limb.hinge and len(tops) == 3:  # fewer cannot twist the bone, but by turning it over
        sines = g.length(np.cross(aims[f"{top}.bone"][frames], aims[f"{hinge}.bone"][frames]))
        weights[f"{hinge}.axis"] = 0.05 + sines**2 / 2  # a straight limb shows no plane
    costs = np.tile(strain.astype(np.float32), (len(frames), *[1] * len(tops)))
    for name, weight in weights.items():
        wanted = weight[:, None] * rotation.unrotate(trunk, aims[name][frames])
        costs -= np.tensordot(wanted, rotation.rotate(turns, standing[name][0]), (1, -1))
    for column, angles in zip(columns, _cheapest_path(costs, grids).T, strict=True):
        poses[:, column] += smooth(np.interp(np.arange(len(poses)), frames, angles), 0.05)


def _cheapest_path(costs: Array, grids: list[Array]) -> Array:
    """(frames, hinges) angles. It spends `costs`, which are (frames, *the grids' sizes)."""
    travels = [(_TRAVEL_COST * (grid[:, None] - grid) ** 2).astype(np.float32) for grid in grids]
    for cost, best in zip(costs[1:], costs, strict=False):
        for travel in travels:  # one hinge at a time, whose axis then goes last
            best = (best.reshape(len(travel), 1, -1) + travel[..., None]).min(axis=0).T
        cost += best.reshape(cost.shape)
    path, onward = [], np.zeros(())
    for cost in costs[::-1]:
        cell = np.unravel_index((cost + onward).argmin(), cost.shape)
        rows = (travel[at] for travel, at in zip(travels, cell, strict=True))
        onward = sum(np.ix_(*rows), np.zeros(()))
        path.append([grid[at] for grid, at in zip(grids, cell, strict=True)])
    return np.array(path[::-1])
