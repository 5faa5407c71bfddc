"""Swinging limbs out of the shapes that they pass through: the humanoid is stouter than most."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from env import rotation
from env.retarget import geometry as g
from env.retarget.joint_names import LIMBS
from env.retarget.rig import Rig
from env.spec import Array

_PASSES = 4
_MAX_SWING = np.radians(6)  # in one pass
_BATCH = 2000  # frames


class _Beads:
    """Every shape as a row of spheres along its longest axis."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        beads = []
        for body, half in enumerate(rig.character.links["half_size"]):
            radius = np.median(half)
            reach = half.max() - radius
            for along in np.linspace(-reach, reach, int(np.ceil(1.5 * reach / radius)) + 1):
                beads.append((body, radius, along * np.eye(3)[half.argmax()]))
        self.bodies, self.radii, self.offsets = (
            np.array(each) for each in zip(*beads, strict=True)
        )
        self.collide = np.array(
            [[a != b and rig.character.can_collide(a, b) for a in self.bodies] for b in self.bodies]
        )

    def swings(self, poses: Array) -> tuple[Array, Array]:
        """(frames, limbs, 3) the turn that frees each limb, and (frames, limbs) how deep it is."""
        state = self.rig.place(poses)
        centres = rotation.rotate(state.body_rotations[:, self.bodies], self.offsets)
        centres += state.body_positions[:, self.bodies] - poses[:, None, :3]
        squares = g.dot(centres, centres)
        gaps = squares[:, :, None] + squares[:, None] - 2 * centres @ centres.transpose(0, 2, 1)
        depths = (self.radii[:, None] + self.radii - np.sqrt(np.abs(gaps))) * self.collide
        frames = np.arange(len(poses))
        swings, deepest = [], []
        for limb in LIMBS:
            joints = [self.rig.index[role] for role in limb]
            own = np.isin(self.bodies, joints)
            # Arms give way to legs, and not legs to arms.
            kept = [self.rig.index[role] for arm in LIMBS[2:] for role in arm if limb in LIMBS[:2]]
            mine, theirs = np.flatnonzero(own), np.flatnonzero(~own & ~np.isin(self.bodies, kept))
            among = depths[:, mine[:, None], theirs].reshape(len(poses), -1)
            a, b = np.divmod(among.argmax(axis=1), len(theirs))
            depth = np.maximum(among.max(axis=1), 0)
            bead = centres[frames, mine[a]]
            lever = bead + poses[:, :3] - state.joint_positions[:, joints[0]]
            torque = np.cross(lever, g.unit(bead - centres[frames, theirs[b]]))
            angle = np.minimum(depth / np.maximum(g.length(torque), 0.1), _MAX_SWING)
            swings.append(g.unit(torque) * angle[:, None])
            deepest.append(depth)
        return np.stack(swings, axis=1), np.stack(deepest, axis=1)


def separate_limbs(rig: Rig, poses: Array) -> tuple[Array, float]:
    """The poses with limbs turned at the hip or shoulder, and the deepest overlap found, in m."""
    beads, poses, found = _Beads(rig), poses.copy(), 0.0
    for _ in range(_PASSES):
        batches = [beads.swings(poses[at : at + _BATCH]) for at in range(0, len(poses), _BATCH)]
        swings, depths = (np.concatenate(each) for each in zip(*batches, strict=True))
        found = found or float(depths.max())
        turns = rig.place(poses).joint_rotations
        for at, limb in enumerate(LIMBS):
            share = 0.7 if limb in LIMBS[:2] else 1.3  # two legs both move; blurring loses some
            swing = Rotation.from_rotvec(share * g.blur(swings[:, at], 0.06))
            joint = rig.index[limb[0]]
            parent = turns[:, rig.character.joints[joint].parent]
            rig.turn(poses, limb[0], swing * g.rotations(turns[:, joint]), g.rotations(parent))
    return poses, found
