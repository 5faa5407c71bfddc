from pathlib import Path

import numpy as np
import pytest

from kinemimic.logs.findings import find_problems
from kinemimic.logs.run_log import RunLog


def findings(columns):
    log = RunLog(
        Path("log.txt"), {name: np.asarray(values, float) for name, values in columns.items()}
    )
    return dict(finding.split(": ", 1) for finding in find_problems(log))


def stuck(progress):
    return np.minimum(0.05 + progress, 0.15)


def collapsing(progress):
    return np.where(progress < 0.75, 0.1 + progress, 0.1)


def still_rising(progress):
    return 0.03 + 0.4 * progress**2


@pytest.mark.parametrize("seed", range(10))
def test_healthy_runs_have_no_findings_at_any_moment(ours, deepmimic, seed):
    runs = ours(seed=seed), ours(still_rising, seed), deepmimic(seed=seed)
    for columns, first in zip(runs, (1, 1, 15), strict=True):
        for rows in range(first, len(columns["Samples"]), 13):
            assert findings({name: values[:rows] for name, values in columns.items()}) == {}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("curve", "name"), [(stuck, "Plateau"), (collapsing, "Collapse")])
def test_trends_name_the_settings_of_the_program_that_ran(ours, deepmimic, curve, name, seed):
    found, theirs = findings(ours(curve, seed)), findings(deepmimic(curve, seed))
    assert list(found) == list(theirs) == [name]
    assert "--" in found[name]
    assert "ActorStepsize" in theirs[name] and "--" not in theirs[name]


@pytest.mark.parametrize(
    ("hits", "reward", "wins"), [(1.0, 0.01, True), (1.0, 0.2, False), (0.8, 0.04, False)]
)
def test_a_discriminator_has_won_once_its_reward_is_flat(ours, hits, reward, wins):
    figures = {"Loss": 0.01, "Acc_Expert": 1.0, "Acc_Agent": hits, "Reward_Mean": reward}
    found = findings(ours() | {f"Disc_{name}": np.full(300, x) for name, x in figures.items()})
    assert ("--gradient_penalty" in found.get("Discriminator wins", "")) == wins


def test_noise_is_no_collapse(deepmimic):
    for seed in range(30):
        assert "Collapse" not in findings(deepmimic(stuck, seed, noise=0.3))


def test_a_collapse_after_the_last_test_is_seen(ours):
    columns = ours()
    columns["Train_Return"][-15:] = 20
    assert "Train_Return" in findings(columns)["Collapse"]


def test_a_change_of_engine_is_neither_collapse_nor_slowdown(ours):
    columns = ours(lambda p: np.where(p < 0.7, 0.1 + p, 0.1 + (p - 0.7)))
    columns["Samples_Per_Second"][:210] *= 5
    assert set(findings(columns)) == {"Collapse", "Slowdown"}
    columns["Pretrain_Engine"][:210] = 1
    assert findings(columns) == {}


@pytest.mark.parametrize(
    ("values", "name", "words"),
    [
        ({"Critic_Loss": np.nan}, "NaN", "first at iteration 200"),
        ({"Reward_Pose": np.inf}, "NaN", "Reward_Pose"),
        ({"KL": 0.4}, "Excessive KL", "--epochs"),
        ({"KL": 0.8, "Target_KL": 0.8}, "Excessive KL", "Lower --target_kl"),
        ({"Refused_Samples": 9000}, "Refused samples", "9,000"),
        ({"Refused_Updates": 1}, "Refused updates", "--critic_stepsize"),
        ({"Stale_Updates": 5000}, "Stale updates", "--max_staleness"),
        ({"Time_Wait": 0.9}, "Idle ranks", "--num_workers"),
        ({"Explained_Variance": -0.2}, "Weak critic", "--critic_stepsize"),
        ({"Samples_Per_Second": 900}, "Slowdown", "to 900 samples"),
    ],
)
def test_each_fault_gives_its_own_finding(ours, values, name, words):
    columns = ours()
    for column, value in values.items():
        columns[column][200:] = value
    found = findings(columns)
    assert list(found) == [name] and words in found[name]


def test_a_fixed_step_size_with_a_large_kl_is_told_to_adapt(ours):
    columns = ours() | {"KL": np.full(300, 0.6), "Target_KL": np.full(300, np.nan)}
    assert "Set --target_kl" in findings(columns)["Excessive KL"]


def test_a_loss_that_was_never_finite_is_found(ours):
    assert "iteration 2" in findings(ours() | {"Actor_Loss": np.full(300, np.nan)})["NaN"]


def test_an_iteration_in_which_no_episode_ended_is_healthy(ours):
    columns = ours()
    columns["Train_Return"][250] = np.nan
    assert findings(columns) == {}


def test_deepmimics_nan_and_clipping(deepmimic):
    columns = deepmimic() | {"Clip_Frac": np.full(75, 0.8)}
    columns["Train_Return"][10] = np.nan
    found = findings(columns)
    assert "iteration 2000" in found["NaN"] and "80%" in found["Excessive KL"]


def test_a_skill_that_never_comes_is_a_plateau_though_the_training_return_creeps_up():
    samples = np.linspace(1e4, 2e6, 200)
    columns = {"Samples": samples, "Test_Samples": samples, "Train_Return": 10 + samples / 4e5}
    assert list(findings(columns | {"Normalized_Return": 0.03 + samples / 2e8})) == ["Plateau"]
    assert findings(columns | {"Normalized_Return": 0.03 + samples / 1e7}) == {}
