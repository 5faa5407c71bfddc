"""The captured motion of the joints that are not simulated, in step with a clip of the take."""

from dataclasses import dataclass, replace

import numpy as np

from env.formats.skeleton import Take
from env.math import geometry as g
from env.math import rotation
from env.motion.clips import Clip, Motions
from env.retarget.joint_names import LIMBS
from env.rigs.retargeter import Retargeter
from env.spec import Array

_MOST_SHIFT_M = 0.05
_DETAIL_ANGLES = np.radians((25, 50))  # a wider gap is a fault of the take, which import repaired


@dataclass(frozen=True, eq=False)
class Captured:
    """`clip` was imported from `take`. Times are seconds from the start of its first cycle."""

    take: Take
    clip: Clip

    def rotations(self, retargeter: Retargeter, times: Array) -> Array:
        """(frames, nodes, 4) local rotations: the neutral ones where the humanoid decides."""
        skeleton, calibration = retargeter.skeleton, retargeter.calibration
        captured = self._rotations_at(self._within(times))
        if self.clip.loops:  # the gap between the cycle's ends is spread over it, as the body's is
            first, last = self._rotations_at(np.array([0, self.clip.seconds]))
            phases = self._within(times)[:, None, None] / self.clip.seconds
            gap = rotation.to_rotvec(rotation.relative(last, first))
            captured = rotation.multiply(captured, rotation.from_rotvec(phases * gap))
        turns, body = captured.copy(), list(calibration.body(skeleton))
        turns[:, body] = skeleton.neutral[body]
        rest = skeleton.rest
        for arm in calibration.limbs[2:]:  # the humanoid's forearm cannot twist
            _, elbow, wrist = arm.nodes
            chain = skeleton.chains[wrist]
            for node in chain[chain.index(elbow) : -1]:
                bone = g.unit(rest.positions[0, wrist] - rest.positions[0, elbow])
                bone = rotation.unrotate(rest.rotations[0, node], bone)
                change = rotation.relative(skeleton.neutral[node], captured[:, node])
                twist = np.column_stack([change[:, 0], np.outer(change[:, 1:] @ bone, bone)])
                turns[:, node] = rotation.multiply(skeleton.neutral[node], g.unit(twist))
        return turns

    def trunk_details(self, retargeter: Retargeter, times: Array) -> dict[int, Array]:
        """(frames, 4) by node: how the take's spine curves beyond what three joints can show."""
        if self.clip.loops:  # its cycle was turned and blended, so it is not the take's
            return {}
        times, model = self._within(times), retargeter.model
        motions = Motions(model.character, [replace(self.clip, weight=1.0)])
        poses, _ = motions.sample(np.zeros(len(times), int), times)
        taken = retargeter.skeleton.forward(self._rotations_at(times), {}).rotations
        details = {}
        for node, turns in retargeter.trunk_rotations(
            model.landmarks(model.forward(poses))
        ).items():
            gaps = rotation.to_rotvec(rotation.relative(turns, taken[:, node]))
            trust = np.interp(g.length(gaps), _DETAIL_ANGLES, (1, 0))
            details[node] = rotation.from_rotvec(trust[:, None] * gaps)
        return details

    def translations(self, retargeter: Retargeter, times: Array) -> dict[int, Array]:
        """(frames, 3) by joint, for those that slide, as a face's do, and carry no limb."""
        skeleton, take = retargeter.skeleton, self.take
        carriers = {above for node in retargeter.roles.values() for above in skeleton.chains[node]}
        sliding = np.flatnonzero(np.ptp(take.translations, axis=0).any(axis=1)).tolist()
        before, share = self._frames(self._within(times))
        return {
            joint: (1 - share) * take.translations[before, joint]
            + share * take.translations[before + 1, joint]
            for joint in sliding
            if joint not in carriers
        }

    def shift(self, retargeter: Retargeter) -> Array:
        """(3,) how far the import's repairs typically moved the hips and ankles from the take's."""
        clip, source, model = self.clip, self.clip.source, retargeter.model
        assert source
        some = slice(None, None, 1 + len(clip.poses) // 600)
        roles, times = [role for leg in LIMBS[:2] for role in leg[::2]], clip.times[some]
        nodes, (before, share) = [retargeter.roles[role] for role in roles], self._frames(times)
        first, second = (self.take.forward(nodes, frames)[0] for frames in (before, before + 1))
        taken = np.array([(1 - share) * first[node] + share * second[node] for node in nodes])
        taken = source["scale"] * rotation.rotate(np.array(source["rotation"]), taken)
        taken += source["translation"] + np.outer(times, source["travel"])
        ours = model.landmarks(model.forward(clip.poses[some]))
        gaps = np.array([ours[role] for role in roles]) - taken
        return np.median(gaps, axis=(0, 1)).clip(-_MOST_SHIFT_M, _MOST_SHIFT_M)

    def _within(self, times: Array) -> Array:
        seconds = self.clip.seconds
        return times % seconds if self.clip.loops else np.minimum(times, seconds)

    def _frames(self, times: Array) -> tuple[Array, Array]:
        """The take's frame before each time, and (frames, 1) the share of the way to the next."""
        source, last = self.clip.source, self.take.frame_count - 1
        assert source
        places = np.clip(
            (source["start"] + source["speed"] * times) / self.take.frame_time, 0, last
        )
        before = np.minimum(places.astype(int), last - 1)
        return before, (places - before)[:, None]

    def _rotations_at(self, times: Array) -> Array:
        before, share = self._frames(times)
        ends = (self.take.local_rotations(frames) for frames in (before, before + 1))
        return rotation.slerp(next(ends), next(ends), share[..., None])
