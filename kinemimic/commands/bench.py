"""Measure this machine: each rate beside its baseline from the same run.

kinemimic bench
kinemimic bench --algorithm ppo --bench_seconds 2 --json
"""

from __future__ import annotations

import math
import sys
from typing import TYPE_CHECKING, Any

from pydantic import Field

from env.settings import EngineName
from env.spec import InputError, Settings, log
from kinemimic.commands import Outcome, every_group, train
from kinemimic.config.resolve import resolve
from kinemimic.config.settings import CommonSettings, LaunchSettings
from kinemimic.config.values import Config
from kinemimic.config.words import from_command_line, to_words
from kinemimic.training import launch
from learning.distributed import transport

if TYPE_CHECKING:
    from kinemimic.training.setup import Setup


class BenchSettings(Settings):
    """Benchmark (of the walk, unless another clip is given)"""

    bench_seconds: float = Field(4.0, gt=0, le=3600)
    """Length of each measurement of a simulator alone."""
    bench_samples: int | None = Field(None, ge=1)
    """Length of each measured training run. Unset: 500,000 on simd, and 50,000 elsewhere."""


SETTINGS = (BenchSettings, *train.SETTINGS)
COMMON = "bench_seconds bench_samples motion_file character_files algorithm engine"


def run(config: Config) -> Outcome:
    settings = config.build(BenchSettings)
    workers = config.build(LaunchSettings).num_workers
    ranks = launch.rank_count(2 if workers is None else workers)
    if transport.launcher_size() > 1:
        raise InputError("bench starts its own ranks: run it without mpiexec, with --num_workers")
    from env import engines
    from kinemimic.bench import jobs, simulation
    from learning import job

    words = _training_words(config)
    setup = _setup(words)
    job.usable_gpus(setup.run)
    log.info("Measuring the engines, the environment and the peer")
    trained_on = setup.scene.physics.engine
    if "engine" not in config and setup.pretrain_engine:
        trained_on = setup.pretrain_engine
        words += ["--engine", trained_on]
    rates = {}
    names: list[EngineName] = [trained_on, "mujoco", "pybullet"]
    for name in dict.fromkeys(filter(engines.is_installed, names)):
        if engines.obstacle(setup.scene.character, setup.scene.on_engine(name).physics):
            continue
        envs = job.envs_per_actor(setup.agent, setup.run, 1, is_vectorized=name == "simd")
        scene, noise = setup.scene.on_engine(name), setup.agent.noise_start
        rates[name] = simulation.measure(scene, envs, noise, settings.bench_seconds)
    samples = settings.bench_samples or (500_000 if trained_on == "simd" else 50_000)
    peer = math.nan  # it comes with PyBullet
    if engines.is_installed("pybullet"):
        peer = jobs.result_of("kinemimic.bench.peer", [str(settings.bench_seconds)])
    runs = []
    for count in sorted({1, ranks}):
        log.info("Measuring training on %d rank%s", count, "s" * (count > 1))
        runs.append(jobs.training(words, count, samples))
    log.info("Measuring inference")
    data = {
        "engine": trained_on,
        "engine_samples_per_second": rates[trained_on][0],
        "env_samples_per_second": rates[trained_on][1],
        "bare_engines": {name: engine for name, (engine, _) in rates.items()},
        "peer_samples_per_second": peer,
        "training": runs,
        "inference": jobs.result_of(__name__, words, ranks=2),
    }
    return Outcome(_report(data), data)


def main() -> None:
    """The two ranks that measure inference start here."""
    from kinemimic.bench import inference

    try:
        inference.measure(_setup(sys.argv[1:]))
    except Exception:
        launch.end_other_ranks()
        raise


def _setup(words: list[str]) -> Setup:
    from kinemimic.config.runs import make_setup

    return make_setup(resolve(from_command_line(words)[1], train.SETTINGS, every_group))


def _training_words(config: Config) -> list[str]:
    """The user's keys, less those that are the benchmark's own or would touch a real run."""
    dropped = {*BenchSettings.model_fields, "num_workers", "max_minutes", "resume", "overwrite"}
    dropped |= set(CommonSettings.model_fields)
    words = []
    for key, value in config.values.items():
        if key not in config.from_file and key not in dropped:
            words += [f"--{key}", *to_words(value)]
    if config.arg_file or not ("motion_file" in config or "model_files" in config):
        words += ["--arg_file", str(config.arg_file or "args/train_humanoid3d_walk_args.txt")]
    return words


def _report(data: dict[str, Any]) -> str:
    engine, peer = data["engine_samples_per_second"], data["peer_samples_per_second"]
    one = data["training"][0]
    lines = [f"{'One core, ' + data['engine']:34}{'samples/s':>10}{'of engine':>11}{'x peer':>8}"]
    for name, rate in (
        ("bare engine loop, with its PD", engine),
        ("our environment", data["env_samples_per_second"]),
        ("whole training", one["samples_per_second"]),
        ("peer: pybullet_envs.deep_mimic", peer),
    ):
        against = "-" if math.isnan(peer) else f"{rate / peer:.1f}"
        lines.append(f"  {name:32}{rate:10,.0f}{rate / engine:11.0%}{against:>8}")
    if math.isnan(peer):
        lines[-1] = "  The peer needs PyBullet, and was not measured"
    lines += [
        f"The bare engine is {engine / rate:.1f} times {name} ({rate:,.0f} samples/s)"
        for name, rate in data["bare_engines"].items()
        if name != data["engine"]
    ]
    for each in data["training"]:
        speed, collecting = (
            each[key] / one[key] for key in ("samples_per_second", "collected_per_second")
        )
        lines += [
            "",
            f"Training on {each['ranks']}: {each['samples_per_second']:,.0f} samples/s, "
            f"{speed:.2f} times one rank ({collecting:.2f} while collecting), peak "
            f"{each['peak_memory_mb']:.0f} MB a rank",
            f"  {train.describe_shares(each['time_shares'])}",
        ]
    lines += ["", "Microseconds per policy call", f"{'batch':>9}{'local':>9}{'server':>9}"]
    lines += ["{batch:9}{local_us:9.0f}{server_us:9.0f}".format(**row) for row in data["inference"]]
    return "\n".join(lines)
