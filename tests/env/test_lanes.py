"""The kernels' maths, for a character in float64 and for a block in float32; and programs."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

from env.character import kinematics
from env.character.kinematics import States
from env.math import lanes, random, vectors
from env.program import Call, Program
from tests.characters import odd_creature, random_states

RNG = np.random.default_rng(0)


def on_lanes(values):
    made = lanes.batch(*np.shape(values))
    made[:] = values
    return made


def there_and_back(n, turns, quaternions, shortest):
    w, x, y, z = turn = vectors.from_rotvec(vectors.vector_at(turns[n], 0))
    vectors.put(quaternions[n], 0, turn)
    vectors.put(shortest[n], 0, vectors.to_rotvec(turn))
    vectors.put(shortest[n], 3, vectors.to_rotvec((-w, -x, -y, -z)))


def there_and_back_alone(env, turns, quaternions, shortest):
    there_and_back(env, turns, quaternions, shortest)


@pytest.mark.parametrize(
    ("function", "kind", "error"),
    [(there_and_back, on_lanes, 4e-6), (there_and_back_alone, np.array, 1e-12)],
)
def test_rotation_vectors_of_any_size_match_scipy(function, kind, error):
    vectors.inline(there_and_back)
    turns = RNG.normal(size=(300, 3)) * RNG.choice([1e-14, 1e-3, 1, 5], (300, 1))
    turns[:2] = (0, 0, 0), (0, 3.14159, 0)
    given, quaternions, shortest = map(kind, (turns, np.zeros((300, 4)), np.zeros((300, 6))))
    Program(300, [Call(function, given, quaternions, shortest)]).run()
    wanted = Rotation.from_rotvec(np.array(given, float))
    np.testing.assert_allclose(quaternions, wanted.as_quat(scalar_first=True), atol=error)
    np.testing.assert_allclose(shortest, np.tile(wanted.as_rotvec(), 2), atol=2 * error)


def functions(n, given, out):
    out[n][0], out[n][1] = math.exp(given[n][0]), math.atan2(given[n][1], given[n][2])


def test_the_exponential_and_the_arc_tangent_are_exact_to_float32():
    given, out = on_lanes(RNG.normal(size=(999, 3)) * (15, 1, 1)), lanes.batch(999, 2)
    given[:5, 1:] = (0, 1), (1, 0), (0, -1), (-1, 0), (0, 0)
    Program(999, [Call(functions, given, out)]).run()
    x, y, z = np.array(given, float).T
    np.testing.assert_allclose(out[:, 0], np.exp(x), rtol=1e-6)
    np.testing.assert_allclose(out[:, 1], np.arctan2(y, z), atol=1e-6)


def test_a_block_places_its_links_as_each_character_does():
    character, count = odd_creature(), 2 * lanes.WIDTH + 1
    states = States.on_lanes(character, count)
    states.pose[:], states.velocity[:] = pose, velocity = random_states(character, count, spread=2)
    Program(count, [Call(kinematics.complete, character.links, states)]).run()
    for ours, wanted in zip(
        states, kinematics.forward(character, pose, velocity).arrays, strict=True
    ):
        np.testing.assert_allclose(ours, wanted, atol=1e-5)


def draw(env, seeds, weights, out):
    for row in out[env]:
        row[0], row[1] = random.uniform(seeds, env, 0.0, 1.0), random.normal(seeds, env)
        row[2], row[3] = random.exponential(seeds, env), random.choice(seeds, env, weights)


def test_draws_have_their_distributions_and_neighbours_seeds_are_unrelated():
    out = np.zeros((2, 20_000, 4))
    Program(2, [Call(draw, np.arange(2, dtype=np.uint64), np.array([1.0, 1, 4]), out)]).run()
    for values, kind in zip(out[0].T, ("uniform", "norm", "expon"), strict=False):
        assert stats.kstest(values, kind).pvalue > 0.01
    assert np.bincount(out[0, :, 3].astype(int)) / 20_000 == pytest.approx(
        [0.25, 0, 0.75], abs=0.01
    )
    assert abs(np.corrcoef(out[:, :, 0])[0, 1]) < 0.02


def add_one(n, values):
    return values[n] + 1


def is_over(env, values, limit):
    return values[env] > limit


def test_a_program_runs_in_order_and_only_where_it_is_told_to():
    count, seen = 2 * lanes.WIDTH + 2, []
    values, where, over = lanes.batch(count), np.arange(count) == count - 1, np.zeros(count, bool)
    adding = Call(add_one, values, into=values)
    Program(count, [adding]).run(repeats=3)
    checking = Call(is_over, values, 3.5, into=over).only(where)
    Program(count, [adding.only(where), lambda: seen.extend(values), checking]).run()
    assert seen == [3] * (count - 2) + [4, 4]  # a block is left out, or taken whole
    assert np.array_equal(over, where)
