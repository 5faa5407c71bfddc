"""The action layout `reflex_offset`."""

import hashlib
from dataclasses import replace

import numpy as np
import pytest

from env.character.roles import legs
from env.environment import CharacterEnv
from env.mdp.reflexes import Reflexes
from env.motion.clips import Clip
from env.motion.mirror import mirrored
from env.scene import Scene
from env.settings import EpisodeSettings, PhysicsSettings
from env.spec import Done, InputError
from env.tasks.tracking import TrackingSettings
from tests.characters import odd_creature


def env_of(character, clip, layout="reflex_offset", engine="simd", count=1):
    physics = PhysicsSettings(engine=engine, late_contacts=True)
    falls, task = (
        EpisodeSettings(fall_contact_bodies=(0, 1, 2)),
        TrackingSettings(action_layout=layout),
    )
    scene = Scene(character, (clip,), physics, falls, task)
    return CharacterEnv(scene, count, "test", 0)


def with_reflexes(task, actions, state):
    with task.context.state.showing(np.arange(1), state):
        task.targets(actions)
    return np.array(task.context["actions"], float)


def steps_up(env, most, **start):
    env.reset(**start)
    for count in range(most):
        if (env.step(np.zeros((env.num_envs, 28))).done == Done.FAILED).any():
            return count
    return most


def test_they_are_found_on_two_legs_only(humanoid):
    names = [[humanoid.names[joint] for joint in leg] for leg in legs(humanoid)]
    assert names == [
        [f"{side}_{j}" for j in ("hip", "knee", "ankle")] for side in ("right", "left")
    ]
    with pytest.raises(InputError, match="needs two legs"):
        Reflexes(odd_creature())


def test_alone_they_keep_up_a_walk_on_pybullet_that_falls_without_them(humanoid, stock_clip):
    pytest.importorskip("pybullet")
    bare, helped = (
        steps_up(env_of(humanoid, stock_clip("walk"), layout, "pybullet"), 150, start_time=0.0)
        for layout in ("reference_offset", "reflex_offset")
    )
    assert bare < 60 and helped == 150


def test_a_mirror_image_gets_the_mirrored_reflexes_at_any_heading(humanoid, stock_clip):
    clip, seen = replace(stock_clip("walk"), loops=False), []
    for each, heading in (clip, 0.0), (mirrored(humanoid, [clip])[0], 2.0):
        env = env_of(humanoid, each)
        reference, everyone = env.task.reference, np.arange(1)
        reference.restart(everyone, everyone, np.array([0.3]), np.array([heading]))
        late = reference.at(everyone, -0.06)
        seen.append(with_reflexes(env.task, np.zeros((1, 28)), late)[0])
    right, left = (humanoid.links["dof_start"][leg[0]] - 6 + np.arange(7) for leg in legs(humanoid))
    signs = np.array([-1, -1, 1, 1, -1, -1, 1])
    assert np.abs(seen[0][right]).max() > 0.05
    assert seen[1][left] == pytest.approx(signs * seen[0][right], abs=1e-5)
    assert seen[1][right] == pytest.approx(signs * seen[0][left], abs=1e-5)
    assert not np.delete(seen[0], np.r_[right, left]).any()


def test_they_rest_while_the_reference_is_upside_down(humanoid):
    poses = np.tile(humanoid.rest_pose(), (2, 1))
    poses[:, 1], poses[:, 3:7] = 2.0, (0, 1, 0, 0)
    env, actions = env_of(humanoid, Clip("over", np.ones(2), poses, True)), np.ones((1, 28))
    env.reset(spread=0.2)
    assert np.array_equal(with_reflexes(env.task, actions, env.state), actions)


def test_the_gains_that_stored_policies_rely_on_have_not_changed(humanoid):
    gains = Reflexes(humanoid).describe()["gains"]
    milliradians = np.round(1000 * np.array(list(gains.values()))).astype("<i4")
    assert hashlib.sha256(milliradians.tobytes()).hexdigest()[:12] == "7ee168a25d13"
