import json

import pytest

from kinemimic.cli import main
from kinemimic.commands.bench import _report


def test_bench_measures_every_part_in_one_run(capsys):
    sizes = ["--batch_size", "256", "--init_samples", "256", "--bench_samples", "1280"]
    assert main(["bench", *sizes, "--bench_seconds", "0.1", "--json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert data["engine_samples_per_second"] > data["env_samples_per_second"] > 0
    assert data["peer_samples_per_second"] > 0
    assert data["engine"] == "simd" and set(data["bare_engines"]) == {"simd", "mujoco", "pybullet"}
    assert [run["ranks"] for run in data["training"]] == [1, 2]
    for run in data["training"]:
        assert sum(run["time_shares"].values()) == pytest.approx(1, abs=1e-3)
        assert run["peak_memory_mb"] > 100
    assert [row["batch"] for row in data["inference"]] == [1, 16, 64, 256, 1024]
    assert "peer: pybullet_envs.deep_mimic" in _report(data)
