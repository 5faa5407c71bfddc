"""Swinging limbs out of the shapes that they pass through: the humanoid is stouter than most."""

import numpy as np

from env.math import geometry as g
from env.math import rotation
from env.retarget.humanoid import Humanoid
from env.retarget.joint_names import LIMBS
from env.retarget.tracks import smooth
from env.spec import Array

_PASSES = 4
_MAX_SWING = np.radians(6)  # in one pass
_BATCH = 250  # frames: few enough to stay in the cache


class _Spheres:
    """Every shape as a row of spheres along its longest axis."""

    def __init__(self, model: Humanoid) -> None:
        self.model = model
        spheres = []
        for body, half in enumerate(model.character.links["half_size"]):
            radius = np.median(half)
            reach = half.max() - radius
            for along in np.linspace(-reach, reach, int(np.ceil(1.5 * reach / radius)) + 1):
                spheres.append((body, radius, along * np.eye(3)[half.argmax()]))
        self.bodies, self.radii, self.offsets = (
            np.array(each) for each in zip(*spheres, strict=True)
        )
        self.limbs = [self._pairs(limb) for limb in LIMBS]

    def _pairs(self, limb: tuple[str, ...]) -> tuple[Array, Array, Array]:
        """A limb's spheres, those that it must avoid, and the distance at which each pair meets."""
        own = np.isin(self.bodies, [self.model.index[role] for role in limb])
        # Arms give way to legs, and not legs to arms.
        arms = [self.model.index[role] for arm in LIMBS[2:] for role in arm if limb in LIMBS[:2]]
        mine, theirs = np.flatnonzero(own), np.flatnonzero(~own & ~np.isin(self.bodies, arms))
        collide = np.vectorize(self.model.character.can_collide)
        meets = collide(self.bodies[mine, None], self.bodies[theirs])
        return mine, theirs, ((self.radii[mine, None] + self.radii[theirs]) * meets).ravel()

    def swings(self, poses: Array) -> tuple[Array, Array]:
        """(frames, limbs, 3) the turn that frees each limb, and (frames, limbs) how deep it is."""
        state = self.model.forward(poses)
        centres = rotation.rotate(state.body_rotations[:, self.bodies], self.offsets)
        centres += state.body_positions[:, self.bodies] - poses[:, None, :3]
        squares = np.einsum("fbi,fbi->fb", centres, centres)
        frames = np.arange(len(poses))
        swings, deepest = [], []
        for limb, (mine, theirs, meeting) in zip(LIMBS, self.limbs, strict=True):
            gaps = -2 * centres[:, mine] @ centres[:, theirs].transpose(0, 2, 1)
            gaps += squares[:, mine, None] + squares[:, None, theirs]
            depths = meeting - np.sqrt(np.abs(gaps)).reshape(len(poses), -1)
            a, b = np.divmod(depths.argmax(axis=1), len(theirs))
            depth = np.maximum(depths.max(axis=1), 0)
            sphere = centres[frames, mine[a]]
            lever = sphere + poses[:, :3] - state.joint_positions[:, self.model.index[limb[0]]]
            torque = np.cross(lever, g.unit(sphere - centres[frames, theirs[b]]))
            angle = np.minimum(depth / np.maximum(g.length(torque), 0.1), _MAX_SWING)
            swings.append(g.unit(torque) * angle[:, None])
            deepest.append(depth)
        return np.stack(swings, axis=1), np.stack(deepest, axis=1)


def separate_limbs(model: Humanoid, poses: Array) -> tuple[Array, Array]:
    """The poses with limbs turned at the hip or shoulder, and (frames,) m of overlap before."""
    spheres, poses, found = _Spheres(model), poses.copy(), np.zeros(len(poses))
    for done in range(_PASSES):
        batches = [spheres.swings(poses[at : at + _BATCH]) for at in range(0, len(poses), _BATCH)]
        swings, depths = (np.concatenate(each) for each in zip(*batches, strict=True))
        found = found if done else depths.max(axis=1)
        if not depths.any():
            break
        turns = model.forward(poses).joint_rotations.copy()
        for at, limb in enumerate(LIMBS):
            share = 0.7 if limb in LIMBS[:2] else 1.3  # two legs both move; blurring loses some
            swing = rotation.from_rotvec(share * smooth(swings[:, at], 0.06))
            joint = model.index[limb[0]]
            parent = turns[:, model.character.joints[joint].parent]
            model.set_rotation(poses, limb[0], rotation.multiply(swing, turns[:, joint]), parent)
    return poses, found
