import numpy as np
import pytest


def _table(columns):
    rows = [list(columns), *zip(*(np.asarray(v).tolist() for v in columns.values()), strict=True)]
    return "".join("".join(f"{field!s:<25}" for field in row) + "\n" for row in rows)


@pytest.fixture
def save(tmp_path):
    """Writes columns as DeepMimic would, without our writer, and returns the log's path."""

    def save(columns, name="run", config=None):
        folder = tmp_path / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "agent0_log.txt").write_text(_table(columns))
        if config:
            (folder / "config.yaml").write_text(config)
        return folder / "agent0_log.txt"

    return save


def _rising(progress):
    return 0.05 + 0.9 / (1 + np.exp(-20 * (progress - 0.3)))


@pytest.fixture
def ours():
    """The columns of a noisy but healthy run, whose score follows `curve` over 0..1."""

    def ours(curve=_rising, seed=0, rows=300, test_every=25):
        rng = np.random.default_rng(seed)
        row = np.arange(rows)
        skill = curve(row / rows)

        def near(value):
            return value * (1 + 0.05 * rng.standard_normal(rows))

        def tested(values):
            return np.where(row < test_every, np.nan, values[row - row % test_every])

        samples, score = 4096.0 * (row + 1), tested(near(skill).clip(0, 1))
        learning = np.where(row < 2, np.nan, 1)
        return {
            "Iteration": row * 1.0,
            "Wall_Time": (row + 1) / 3600,
            "Samples": samples,
            "Train_Return": near(250 * skill),
            "Test_Return": 600 * score,
            "Normalized_Return": score,
            "Survival_Rate": tested(skill.round(1)),
            "Test_Samples": tested(samples),
            "Fall_Rate": 1 - skill,
            "Stage": row.clip(0, 2) * 1.0,
            "Pretrain_Engine": np.zeros(rows),
            "Samples_Per_Second": near(4096),
            "Critic_Loss": near(0.01) * learning,
            "Actor_Loss": near(-0.03) * learning,
            "KL": near(0.05) * learning,
            "Target_KL": np.full(rows, 0.05),
            "Explained_Variance": near(0.8) * learning,
            "Refused_Samples": np.zeros(rows),
            "Refused_Updates": np.zeros(rows),
            "Stale_Updates": np.zeros(rows),
            "Time_Simulate": np.full(rows, 0.9),
            "Time_Wait": np.full(rows, 0.1),
            "Reward_Pose": near(0.4 + 0.5 * skill),
            "Reward_Root": near(0.2 + 0.6 * skill),
            "Log_Version": np.ones(rows),
        }

    return ours


@pytest.fixture
def deepmimic():
    def deepmimic(curve=_rising, seed=0, noise=0.05):
        row = np.arange(75)
        scatter = 1 + noise * np.random.default_rng(seed).standard_normal(75)
        return {
            "Iteration": 200 * row,
            "Wall_Time": 0.5 * row + 0.01,
            "Samples": 820_000 * row + 4100,
            "Train_Return": 5.0 * row,
            "Test_Return": 560 * curve(row / 75) * scatter,
            "Critic_Loss": np.full(75, 0.1),
            "Clip_Frac": np.full(75, 0.3),
        }

    return deepmimic
