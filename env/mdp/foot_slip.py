"""What the eye minds and DeepMimic's reward does not: feet that slide or drag."""

from env.character import kinematics as k
from env.character.kinematics import States
from env.character.model import MAX_BALLS
from env.compiling import inline, stage
from env.math import vectors as v
from env.math.lanes import Index, Lanes, where_less
from env.mdp import rewards
from env.mdp.context import remember
from env.mdp.pushes import RECOVERY_SECONDS
from env.mdp.terms import reward
from env.spec import Array

_TOUCHING_M = 0.01  # as `import` measures slide
_LIFTED_M = 0.06  # any higher is as good as this
_WRONG_CONTACT = 0.2  # m/s of slide that a foot down, where it should be up, counts as


@reward()
def foot_slip(
    n: Index,
    reward: Array,
    state: States,
    reference: States,
    links: Array,
    feet: Array,
    corners: Array,
    travel: Array,
    age: Array,
    since_push: Array,
    is_pushed: float,
    step_seconds: float,
    planting_weight: float,
    progress: Array,
) -> Lanes:
    """The feet's speed on the floor beyond the reference's, and those that are down and should be
    up, or the reverse. It rests while a push is recovered from."""
    total, moved = 0.0, v.vector_at(travel[n], 0)
    for f in range(len(feet)):
        link, own, other = links[feet[f]], state.rows[n][feet[f]], reference.rows[n][feet[f]]
        slip = _slip(link, own, corners[n][0, f], moved)
        slip -= _slip(link, other, corners[n][1, f], moved)
        wrong = _lift(own) - _lift(other)
        total += where_less(0.0, age[n], max(slip, 0.0) / step_seconds, 0.0)
        total += _WRONG_CONTACT * wrong * wrong
    share = rewards.ramp(progress, rewards.SETTLING, (is_pushed, 1.0))
    total *= where_less(since_push[n], RECOVERY_SECONDS, 0.0, share * planting_weight)
    return reward[n] / (1 + total)


@stage
def _slip(link: Array, row: Array, corners: Array, moved: v.Vector) -> Lanes:
    """Metres by which the middle of the touching corners has moved. Updates `corners`, whose
    origin has `moved` since."""
    centre, turn = v.vector_at(row, k.BODY_POSITION), v.quaternion_at(row, k.BODY_ROTATION)
    floor = centre[1] - k.depth(link, turn) - row[k.CLEARANCE]  # the ground's height there
    x = z = count = 0.0
    for i in range(link["ball_count"]):
        ball = link["balls"][i]
        corner = v.add(centre, v.rotate(turn, v.vector_at(ball, 0)))
        height = max(corner[1] - ball[3] - floor, row[k.CLEARANCE])
        touches = where_less(max(height, corners[i, 1]), _TOUCHING_M, 1.0, 0.0)
        x += where_less(0.0, touches, corner[0] + moved[0] - corners[i, 0], 0.0)
        z += where_less(0.0, touches, corner[2] + moved[2] - corners[i, 2], 0.0)
        count += touches
        v.put(corners[i], 0, (corner[0], height, corner[2]))
    return v.length((x, 0.0, z)) / max(count, 1.0)


@inline
def _lift(row: Array) -> Lanes:
    return v.clip(row[k.CLEARANCE] / _LIFTED_M, 0.0, 1.0)


# The character's and the reference's feet: the bottoms of each one's balls, at the last step.
remember(corners=lambda c: c.batch(2, len(c["feet"]), MAX_BALLS, 3))
