"""Observation layouts. A released layout never changes, since policies store only its name."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from env import kinematics, rotation
from env.kinematics import Kinematics
from env.spec import Array
from env.tasks.deepmimic_layouts import BODY_OBSERVATIONS
from env.tasks.reference import Reference

# (reference, the state of the characters `ids`, ids) -> (ids, observations)
Observation = Callable[[Reference, Kinematics, Array], Array]

_LOOK_AHEAD = 0.2  # s
_HARMONICS = 2 * np.pi * np.arange(1, 5)
_UP = np.array([0.0, 1.0, 0.0])


def tracking(reference: Reference, state: Kinematics, ids: Array) -> Array:
    """How the character differs from the reference, and what the reference is about to do.

    Vectors are in the axes of the reference's root. Like a heading frame, these turn with the
    clip; unlike one, they do not jump when the character lies down or flips.
    """
    character, ends = reference.character, reference.character.end_effectors
    now, soon = reference.state[ids], reference.at(ids, _LOOK_AHEAD)
    error = kinematics.difference(character, now.pose, state.pose)
    coming = kinematics.difference(character, now.pose, soon.pose)
    speed_error = state.velocity - now.velocity

    def reach(of: Kinematics) -> Array:
        return of.body_positions[:, ends] - of.com[:, None, :3]

    single = (
        np.broadcast_to(_UP, (len(ids), 3)),
        np.clip(error[:, :3], -0.5, 0.5),
        error[:, 3:6],
        speed_error[:, :3],
        speed_error[:, 3:6],
        state.com[:, 3:] - now.com[:, 3:],
        state.spin - now.spin,
        now.com[:, 3:],
        soon.com[:, 3:],
        now.velocity[:, 3:6],
        coming[:, 3:6],
    )
    wanted = reach(now)
    vectors = [np.stack(single, axis=1), reach(state) - wanted, wanted, reach(soon) - wanted]
    local = rotation.rotate(rotation.conjugate(now.pose[:, None, 3:7]), np.hstack(vectors))
    angles = reference.phases(ids)[:, None] * _HARMONICS
    return np.hstack([
        np.sin(angles),
        np.cos(angles),
        now.pose[:, 1:2],
        local.reshape(len(ids), -1),
        error[:, 6:],
        state.velocity[:, 6:],
        # Steep near the floor, so that touching and nearly touching look different.
        np.tanh(20.0 * state.clearances[:, ends]),
        np.tanh(10.0 * now.clearances[:, ends]),
    ])  # fmt: skip


def body(reference: Reference, state: Kinematics, ids: Array) -> Array:
    """The character alone, with no clock or reference. Vectors are in its heading frame."""
    character, ends = reference.character, reference.character.end_effectors
    rest = np.tile(character.rest_pose(), (len(ids), 1))
    root_axes = rotation.rotate(state.pose[:, None, 3:7], np.eye(3)[:2])
    single = state.velocity[:, :3], state.velocity[:, 3:6], state.com[:, 3:], state.spin
    reach = state.body_positions[:, ends] - state.com[:, None, :3]
    unturn = rotation.about_y(-rotation.heading(state.pose[:, None, 3:7]))
    local = rotation.rotate(unturn, np.hstack([root_axes, np.stack(single, axis=1), reach]))
    return np.hstack([
        state.pose[:, 1:2],
        local.reshape(len(ids), -1),
        kinematics.difference(character, rest, state.pose)[:, 6:],
        state.velocity[:, 6:],
        np.tanh(20.0 * state.clearances[:, ends]),
    ])  # fmt: skip


OBSERVATIONS: dict[str, Observation] = {"tracking": tracking, "body": body, **BODY_OBSERVATIONS}
