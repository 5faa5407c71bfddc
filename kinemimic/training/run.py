"""A training run from start to end, on one rank of the job."""

import logging
import secrets
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from env.spec import InputError, RunError, log
from kinemimic import migrations
from kinemimic.evaluation import score_rules
from kinemimic.logs.result import Result, write_result
from kinemimic.policy.loader import POLICY_NAME
from kinemimic.training import launch
from kinemimic.training.run_folder import Recorder, RunFolder
from kinemimic.training.setup import Setup
from learning import job, log_row, signals
from learning.actor import Actor, Batches, Workload
from learning.agent import Exploration
from learning.distributed import transport
from learning.distributed.roles import Roles
from learning.local_inference import LocalInference
from learning.messages import Command, Order, Stage
from learning.networks import silu_mlp
from learning.settings import RunSettings
from learning.timing import PhaseTimer
from learning.trainer import Trainer

_MOST_NAMED = 5  # clips


@dataclass(frozen=True)
class TrainingResult:
    """What a run came to. The scores are those of the saved policy's test, if there was one."""

    ending: str  # "budget", "target", "converged", "stalled", "SIGTERM", "SIGINT" or "dry_run"
    model_file: Path | None = None
    normalized_return: float | None = None
    survival_rate: float | None = None
    samples: int = 0
    minutes: float = 0.0
    time_shares: dict[str, dict[str, float]] = field(default_factory=dict)  # by role, then phase
    other_model_file: Path | None = None  # of a run with hardening: the best of the other kind


def run_training(
    run: RunSettings,
    is_dry: bool,
    make_setup: Callable[[int, dict[str, Any] | None], Setup],
    started: float,
) -> TrainingResult:
    """Every rank calls this; rank 0's result counts. The budget runs from monotonic `started`.

    `make_setup` is given a drawn seed, and what the run's checkpoint, if any, says of its settings.
    """
    world = transport.connect()
    with ExitStack() as stack:
        folder = checkpoint = recorder = None
        with launch.agreeing_on_input():
            if world.rank == 0 and (run.resume or not is_dry):
                folder = stack.enter_context(closing(RunFolder(run)))
                checkpoint = folder.find_checkpoint(locks=not is_dry)
        stored = checkpoint and {key: checkpoint[key] for key in ("config", "scene", "sources")}
        seed, stored = world.broadcast((secrets.randbelow(2**31), stored))
        with launch.agreeing_on_input():
            setup = make_setup(seed, stored)
            gpus = job.usable_gpus(setup.run)
            if checkpoint:
                fresh = setup.model.state_dict()
                checkpoint["server"]["model"] = migrations.checkpoint_weights(checkpoint, fresh)
        roles = job.agree_on_roles(world, setup.run, gpus)
        with launch.agreeing_on_input():
            job.check_memory(setup.job(), world, roles)
        _announce(setup, roles, world.size, job.device_name(world, roles), checkpoint)
        stack.enter_context(threadpool_limits(launch.maths_threads(), "blas"))  # NumPy's
        _step_once(setup)
        if setup.options.dry_run:
            return TrainingResult("dry_run")
        with launch.agreeing_on_input():
            if folder:
                recorder = stack.enter_context(closing(folder.open(setup, checkpoint)))

        if world.rank:  # until now it could only have repeated rank 0's warnings
            log.setLevel(logging.WARNING)
        launch.keep_freed_memory()
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(launch.maths_threads())
        torch.set_flush_denormal(True)  # an idle unit's moments decay into these slow numbers
        stack.callback(torch.set_flush_denormal, False)
        with signals.noted():
            trainer = job.run(setup.job(), world, roles, recorder, started, checkpoint)
        if not (trainer and recorder):
            return TrainingResult("budget")
    return _conclude(trainer, recorder)


def _announce(
    setup: Setup, roles: Roles, ranks: int, device: str, checkpoint: dict[str, Any] | None
) -> None:
    run, engine = setup.run, setup.scene.physics.engine
    names = [clip.name for clip in setup.scene.clips]
    log.info(
        "Training %s on %s, evaluated on %s: %d rank%s, %s inference, %s parameter server, "
        "device %s, seed %d",
        ", ".join(names) if len(names) <= _MOST_NAMED else f"{len(names)} clips",
        setup.pretrain_engine or engine,
        engine,
        ranks,
        "s" * (ranks > 1),
        run.inference,
        run.param_server,
        device,
        setup.seed,
    )
    if assumptions := setup.scene.character.assumptions:
        log.info("Of the robot (`inspect` says more):\n  %s", "\n  ".join(assumptions))
    if setup.pretrain_engine and run.pretrain_share:
        log.info(
            "The last %g%% of the budget trains on %s; --pretrain_engine none trains there alone",
            *(round(100 * (1 - run.pretrain_share), 6), engine),
        )
    if not (run.max_samples or run.max_minutes):
        log.info(
            "With no budget, it stops once the skill is learned and its return has levelled off"
        )
    if departures := score_rules.departures(setup.scene):
        log.warning("This run's tests use %s, which eval's score sets aside", " ".join(departures))
    if setup.teacher:
        log.info("It starts by copying %s", setup.teacher.path.name)
    if ranks == 1 and (run.inference == "server" or run.param_server == "async"):
        log.info("With one rank the servers run in its own process; --num_workers starts more")
    elif ranks == 1 and launch.core_count() > 1:
        log.info("This uses one core of %d; --num_workers auto uses all", launch.core_count())
    elif run.param_server == "async" and len(roles.actors) == 1:
        log.info("There is only one learner, so nothing is asynchronous; add ranks for more")
    if checkpoint:
        counters = checkpoint["counters"]
        log.info("Resuming at iteration %d, %d samples", counters["iteration"], counters["samples"])


def _step_once(setup: Setup) -> None:
    """In each environment that the run may come to, so that nothing is compiled later."""
    scene, is_dry = setup.scene, setup.options.dry_run
    if scene.is_library and not is_dry:  # a few clips need the same kernels, and load sooner
        setup = replace(setup, scene=replace(scene, clips=scene.clips[:2]))
    silu_mlp.warm_up()
    for purpose in "test", "probe":
        with closing(setup.make_env(purpose, 1)) as env:
            env.reset()
            env.step(setup.spec.action_mean[None])
    inference = LocalInference(setup.model)
    for phase in (each for each in setup.phases if each.when != "never"):
        workload = Workload({phase.name: Batches([1], 1)}, {}, ())
        actor = Actor(setup.make_env, inference, workload, np.random.default_rng(0), PhaseTimer())
        with closing(actor):
            order = Command(Order.ITERATE, Stage.TRAIN, Exploration(0, 0, 1), phase=phase)
            if not np.isfinite(actor.collect(order)[0][0].rows).all() and is_dry:
                raise RunError(
                    "the simulation blew up in its first step; check the character's gains"
                )


def _conclude(trainer: Trainer, recorder: Recorder) -> TrainingResult:
    from kinemimic.logs.plot import plot_run

    minutes, ending = trainer.seconds() / 60, trainer.ending or "budget"
    saved, other = recorder.policies.record, recorder.policies.other()
    if other and other[1].get("is_hardened"):
        log.warning(
            "Pushes cost the skill too much, so the run's policy is from before them; a lower "
            "--sturdiness may suit it"
        )
    if other:
        kind = "with" if other[1].get("is_hardened") else "without"
        log.info(
            "The best policy %s robustness training scores %.3f: %s",
            kind,
            other[1]["normalized_return"],
            other[0],
        )
    if trainer.counters.iteration:
        try:
            write_result(recorder.folder, Result(ending=ending, policy=saved or None))
            plot_run(recorder.folder)
        except InputError as error:
            log.warning("The run is saved, but has no plot: %s", error)
    return TrainingResult(
        ending,
        recorder.folder / POLICY_NAME if saved else None,
        saved.get("normalized_return"),
        saved.get("survival_rate"),
        trainer.counters.samples,
        minutes,
        {role: log_row.shares(seconds) for role, seconds in trainer.total.seconds.items()},
        other and other[0],
    )
