"""References that go from skill to skill. The character is put on them, with no physics."""

from itertools import permutations

import numpy as np
import pytest

import kinemimic
from env.character import kinematics
from env.tasks import make_task
from env.tasks.sequencer import ScriptStep

WALK, RUN, SPINKICK, BACKFLIP, FACE_UP, FACE_DOWN = range(6)
ONE = np.arange(1)


@pytest.fixture(scope="module")
def scene():
    keys = {"motion_file": "data/datasets/humanoid3d_skills.txt", "change_seconds": 2}
    return kinemimic.make_env(1, engine="simd", **keys).scene


def begin(scene, *acts):
    task = make_task(scene, 1, "play")
    task.sequencer.acts = acts
    task.start(ONE, np.random.default_rng(0), 0.0)
    return task


def follow(task, steps):
    """The clips, and the bodies' places, at each step."""
    clips, places = [], []
    for _ in range(steps):
        task.advance(task.reference.at(ONE, 1 / 30), np.array([False]))
        clips.append(int(task.reference.clip_ids[0]))
        places.append(task.reference.state.body_positions[0].copy())
    return np.array(clips), np.array(places)


def test_gaits_and_get_ups_are_recognised(scene):
    skills = begin(scene).sequencer.graph.skills
    assert [skill.is_gait for skill in skills] == [True, True, False, False, False, False]
    assert [skill.is_get_up for skill in skills] == [False, False, False, False, True, True]


@pytest.mark.parametrize(("first", "second"), [*permutations(range(4), 2), (FACE_UP, WALK)])
def test_a_change_arrives_and_moves_no_body_faster_than_the_clips_do(scene, first, second):
    def fastest(places):
        return np.linalg.norm(np.diff(places, axis=0), axis=2).max()

    clips, places = follow(begin(scene, ScriptStep(first), ScriptStep(second)), 240)
    assert (clips[0], clips[-1]) == (first, second)
    assert len(set(clips)) == 3
    alone = max(fastest(follow(begin(scene, ScriptStep(each)), 120)[1]) for each in (first, second))
    assert fastest(places) < 1.15 * alone


def test_a_gait_keeps_its_course_through_other_skills(scene):
    task = begin(
        scene, ScriptStep(WALK), ScriptStep(BACKFLIP), ScriptStep(RUN), ScriptStep(WALK, 60)
    )
    clips, places = follow(task, 600)
    x, _, z = places[-1, 0] - places[-77, 0]
    assert clips[-77] == WALK and abs(z) < 0.05 * x


def test_acts_last_as_asked_and_a_flip_is_done_once(scene):
    task = begin(scene, ScriptStep(WALK, 5), ScriptStep(BACKFLIP), ScriptStep(WALK, 1))
    clips = []
    while not task.sequencer.is_finished[0]:
        clips += follow(task, 1)[0].tolist()
    walk, flip = scene.clips[WALK].seconds, scene.clips[BACKFLIP].seconds
    assert np.argmax(np.array(clips) != WALK) / 30 == pytest.approx(5, abs=walk / 2 + 0.05)
    assert clips.count(BACKFLIP) / 30 == pytest.approx(flip, abs=0.05)
    assert np.argmax(np.array(clips[::-1]) != WALK) / 30 == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("get_up", [FACE_UP, FACE_DOWN])
@pytest.mark.parametrize("yaw", [0.0, 2.0, -3.0])
def test_a_fallen_character_gets_the_nearest_get_up_laid_under_it(scene, get_up, yaw):
    task, change = begin(scene, ScriptStep(RUN, 60)), np.zeros((1, scene.character.dof_count))
    change[0, [0, 2, 4]] = 3.0, -1.0, yaw
    lying = kinematics.displace(scene.character, scene.clips[get_up].poses[:1], change)
    state = kinematics.forward(scene.character, lying)
    task.advance(state, np.array([True]))
    assert task.sequencer.is_down[0] and task.reference.clip_ids[0] == get_up
    assert task.reference.state.body_positions == pytest.approx(state.body_positions, abs=1e-6)
    assert follow(task, 200)[0][-1] == RUN


def test_a_score_has_no_changes_and_training_plays_every_transition(scene):
    assert make_task(scene, 1, "test").sequencer is None
    env = kinemimic.CharacterEnv(scene, 512, "train", 0)
    env.reset()
    assert set(env.task.reference.clip_ids) == set(range(6 + 4 * 3 + 2 * 4))
    assert 0.1 < env.task.sequencer.is_down.mean() < 0.2
