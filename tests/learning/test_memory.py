import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_sequence

from env.spec import Done, Step
from learning.agent import Collector, Decision
from learning.memory import PlaybackMemory, Segments
from learning.rows import Flag, RowLayout
from tests.toy import SPEC

LAYOUT = RowLayout(SPEC)


def segments(*parts, version=0):
    """Each part is (rewards, the last step's flags). A row's observation is its reward."""
    rows, flags = [], []
    for rewards, ending in parts:
        rows += [np.full(LAYOUT.width, value) for value in (*rewards, -rewards[0])]
        flags += [0] * (len(rewards) - 1) + [ending, Flag.END]
    return Segments(np.array(rows, np.float32), np.array(flags, np.uint8), version)


def stored(*parts, capacity=1000):
    memory = PlaybackMemory(LAYOUT, capacity)
    memory.add(segments(*parts))
    return memory


def test_packing_is_torchs():
    rng = np.random.default_rng(0)
    lists = [rng.random(length).astype(np.float32) for length in rng.permutation(12) + 1]
    episodes = stored(*((rewards, 0) for rewards in lists)).episodes()
    packed = pack_sequence([torch.from_numpy(each) for each in lists], enforce_sorted=False)
    assert episodes.batch_sizes.tolist() == packed.batch_sizes.tolist()
    assert episodes.rewards.tolist() == packed.data.tolist()
    assert episodes.final_observations[:, 0].tolist() == (-packed.data[:12]).tolist()


def test_a_sample_is_of_distinct_whole_segments_that_are_still_stored():
    memory, rng = PlaybackMemory(LAYOUT, 50), np.random.default_rng(0)
    for number in range(1, 31):  # of four rows each, so the newest 12 are whole
        memory.add(segments(([number] * 3, 0), version=number))
    draws = [memory.sample(10, rng).rewards for _ in range(200)]
    assert all(np.unique(each, return_counts=True)[1].tolist() == [3] * 4 for each in draws)
    numbers, counts = np.unique(draws, return_counts=True)
    assert numbers.tolist() == list(range(19, 31))
    assert counts.min() > 0.6 * counts.max()
    assert len(memory.sample(1000, rng)) == 36


def test_average_reward_returns_are_not_discounted():
    # r' = 0.5 (r - 0.6);  G1 = 0.2 + 0.3;  G0 = -0.2 + (0.5 * G1 + 0.5 * -0.1)
    episodes = stored(([0.2, 1], 0)).episodes()
    returns = episodes.returns(torch.tensor([0.9, -0.1]), torch.tensor([0.3]), 0.5, 0.5, 1.0, 0.6)
    assert returns == pytest.approx([0.0, 0.5], abs=1e-6)


def test_at_the_average_reward_undiscounted_returns_neither_gain_nor_lose():
    parts = ([0.9, 0.8, 0.7], Flag.FAILED), ([0.5], Flag.SUCCEEDED), ([0.6, 0.9], 0)
    episodes = stored(*parts).episodes()
    average = episodes.average_reward(0.9, 0.8)
    assert average == pytest.approx((4.4 + 10 * 0.8) / (6 + 10 + 10))
    one_step = episodes.returns(torch.zeros(6), torch.zeros(3), 0.9, 0.0, 0.8, average)
    assert one_step.sum() == pytest.approx(0, abs=1e-6)


def test_features_are_built_on_first_use_and_kept():
    episodes = stored(([1, 2], 0)).episodes()
    assert "actions" not in vars(episodes)
    assert episodes.actions is episodes.actions


@pytest.mark.parametrize(
    ("ending", "wanted"),
    [(0, [0.8, 0.8]), (Flag.FAILED, [0.725, 0.5]), (Flag.SUCCEEDED, [0.85, 1.0])],
)
def test_returns_bootstrap_at_time_outs_and_not_at_falls(ending, wanted):
    # G1 = 0.5 + 0.5 * (0.6, 0 or 1);  G0 = 0.5 + 0.5 * (0.5 * G1 + 0.5 * 0.4)
    episodes = stored(([1, 1], ending)).episodes()
    returns = episodes.returns(torch.tensor([0.9, 0.4]), torch.tensor([0.6]), 0.5, 0.5)
    assert returns == pytest.approx(wanted)


@pytest.mark.parametrize("seed", range(5))
def test_returns_equal_the_weighted_sum_of_n_step_returns(seed):
    rng = np.random.default_rng(seed)
    discount, td_lambda = rng.uniform(0.1, 0.99, 2)
    parts = [(rng.random(rng.integers(1, 9)), rng.choice([0, Flag.FAILED])) for _ in range(8)]
    episodes = stored(*parts).episodes()

    def value(observation):
        return np.cos(observation)

    found = episodes.returns(
        torch.tensor(value(episodes.observations[:, 0])),
        torch.tensor(value(episodes.final_observations[:, 0])),
        discount,
        td_lambda,
    )
    by_reward = dict(zip(episodes.rewards.tolist(), found, strict=True))
    for rewards, ending in parts:
        values = [*value(rewards), 0 if ending else value(-rewards[0])]
        for t in range(len(rewards)):
            left = len(rewards) - t
            wanted = 0
            for n in range(1, left + 1):
                gathered = (1 - discount) * rewards[t : t + n] @ discount ** np.arange(n)
                weight = td_lambda ** (n - 1) * (1 if n == left else 1 - td_lambda)
                wanted += weight * (gathered + discount**n * values[t + n])
            assert by_reward[float(np.float32(rewards[t]))] == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_segment_with_a_non_finite_step_is_refused_and_counted(poison):
    memory = stored(([1, 2], 0), ([3, poison, 5], 0), ([6], 0))
    assert (memory.refused, memory.episodes().rewards.tolist()) == (3, [1, 6, 2])
    assert memory.add(segments(([poison], 0), version=1)) == 0
    assert len(memory.episodes(1).observations) == 0


def test_the_ring_keeps_exactly_the_newest_whole_segments():
    rng, memory, history = np.random.default_rng(0), PlaybackMemory(LAYOUT, 23), []
    for version in range(60):
        parts = [(rng.integers(1, 10**6, rng.integers(1, 6)), 0) for _ in range(rng.integers(1, 4))]
        memory.add(segments(*parts, version=version))
        history += [rewards for rewards, _ in parts]
        rows_back = np.cumsum([len(rewards) + 1 for rewards in reversed(history)])
        kept = history[-(rows_back <= 23).sum() :]
        assert sorted(memory.episodes().rewards) == sorted(np.hstack(kept))
        assert sorted(memory.episodes(version).rewards) == sorted(np.hstack(history[-len(parts) :]))


def test_the_collector_cuts_at_endings_and_keeps_the_real_last_observation():
    collector = Collector(LAYOUT, num_envs=2, steps=3)
    endings = [[Done.RUNNING] * 2, [Done.FAILED, Done.RUNNING], [Done.RUNNING] * 2]
    for t, done in enumerate(endings):
        seen = np.array([[10 + t] * 2, [20 + t] * 2], np.float32)
        decision = Decision(seen, np.zeros(2), np.array([True, False]), 1.0, 7, seen[:, :0])
        collector.record(
            seen,
            {},
            seen[:, :0],
            decision,
            Step(seen + 0.5, np.ones(2), np.array(done), np.ones(2)),
        )
    taken, sums = collector.take()
    assert (sums["episodes"], sums["falls"], sums["episode_steps"], sums["steps"]) == (1, 1, 2, 6)
    assert taken.rows[:, 0].tolist() == [10, 11, 11.5, 12, 12.5, 20, 21, 22, 22.5]
    noisy, end = Flag.EXPLORING, Flag.END
    assert taken.flags.tolist() == [noisy, noisy | Flag.FAILED, end, noisy, end, 0, 0, 0, end]
    assert taken.version == 7


def test_an_unroll_follows_its_segment_round_the_ring_and_no_further():
    memory = PlaybackMemory(LAYOUT, 11)
    for first in (10, 20, 30):  # four steps and an end each, so the first is mostly overwritten
        memory.add(segments((range(first, first + 4), Flag.FAILED * (first == 30))))
    unrolls = memory.unrolls(200, 3, np.random.default_rng(0))
    starts = unrolls.rewards[0].numpy()
    assert set(starts) == {20, 21, 22, 23, 30, 31, 32, 33}
    wanted = starts + np.arange(3)[:, None]
    is_real = wanted % 10 < 4
    assert (unrolls.is_real.numpy() == is_real).all()
    assert (unrolls.rewards.numpy() == wanted)[is_real].all()
    assert (unrolls.failed.numpy() == (wanted == 33))[is_real].all()
    after = np.where(wanted % 10 == 3, 3 - wanted, wanted + 1)  # an end holds minus the first
    assert (unrolls.observations[1:, :, 0].numpy() == after)[is_real].all()
    assert not PlaybackMemory(LAYOUT, 5).unrolls(4, 2, np.random.default_rng(0)).is_real.any()


def test_with_no_success_value_a_clips_end_is_worth_the_mean_reward():
    # G1 = 0.5 * 0.4 + 0.5 * 0.3;  G0 = 0.5 * 0.2 + 0.5 * G1
    episodes = stored(([0.2, 0.4], Flag.SUCCEEDED)).episodes()
    returns = episodes.returns(torch.zeros(2), torch.tensor([0.9]), 0.5, 1.0, None)
    assert returns == pytest.approx([0.275, 0.35])
