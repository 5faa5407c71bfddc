"""A toy task for the whole trainer. As a program, it trains on it under mpiexec."""

import copy
import json
import time
from dataclasses import replace

import numpy as np
import torch

from env.spec import Done, EnvSpec, ObservationGroup, Step, VecEnv
from learning import job
from learning.algorithms import ALGORITHMS
from learning.distributed import transport
from learning.networks.model import Model
from learning.settings import RunSettings

AGENT = {
    "actor_layers": (32,),
    "critic_layers": (32,),
    "batch_size": 512,
    "minibatch_size": 128,
    "init_samples": 512,
    "discount": 0.8,
    "actor_stepsize": 2e-3,
    "critic_stepsize": 5e-3,
    "noise_start": 0.4,
    "noise_end": 0.2,
}
# For so few samples; a shipped agent's own values come before these.
SCARCE = {"epochs": 3, "target_kl": 0.25, "td_lambda": 0.75, "activation": "elu"}
SMALL_MODEL = {"dynamics_layers": (16,), "representation_layers": (), "latent_features": 2}
SMALL_MODEL |= {"model_epochs": 1, "unroll_steps": 2, "imagination_steps": 2, "epochs": 2}
FIRST_ORDER = {"algorithm": "first_order", "dynamics_layers": (32,), "epochs": 1, "target_kl": None}
FIRST_ORDER |= {"minibatch_size": 64, "dynamics_stepsize": 1e-2, "critic_stepsize": 1e-2}
FIRST_ORDER |= {"actor_stepsize": 1e-2, "smoothness": 0.0, "pretrain_iterations": 3}
SPEC = EnvSpec("toy", 2, "toy", np.full(2, 3.0), np.full(2, 2.0), np.zeros(2), np.full(2, 6.0))


class Drift(VecEnv):
    """A point drifts from the origin until it fails; actions steer it.

    Observations and actions are far from zero mean and unit scale, so offset-scale must work.
    """

    spec = SPEC
    EPISODE = 20

    def __init__(self, num_envs, before_step=lambda: None):
        self.num_envs, self.before_step = num_envs, before_step
        self.rng = np.random.default_rng(0)
        self.points, self.ages = np.zeros((num_envs, 2)), np.zeros(num_envs)

    def reset(self, ids=None):
        ids = np.arange(self.num_envs) if ids is None else ids
        self.points[ids], self.ages[ids] = self.rng.uniform(-0.5, 0.5, (len(ids), 2)), 0
        return self._observe()[ids]

    def step(self, actions):
        self.before_step()
        self.points = 1.3 * self.points + 0.25 * (actions - 3.0)
        self.ages += 1
        distances = np.linalg.norm(self.points, axis=1)
        done = np.where(self.ages >= self.EPISODE, Done.TIMED_OUT, Done.RUNNING)
        done[distances > 2] = Done.FAILED
        return Step(self._observe(), np.exp(-(distances**2)), done, self.EPISODE - self.ages)

    def _observe(self):
        return (500 + 40 * self.points).astype(np.float32)


class Tethered(Drift):
    """It drifts back instead, and so never fails, but is wanted at one side."""

    def step(self, actions):
        self.points = 0.5 * self.points + 0.25 * (actions - 3.0)
        self.ages += 1
        done = np.where(self.ages >= self.EPISODE, Done.TIMED_OUT, Done.RUNNING)
        rewards = np.exp(-np.square(self.points - (0.85, 0.0)).sum(axis=1))
        return Step(self._observe(), rewards, done, self.EPISODE - self.ages)


class Shown(Drift):
    """A teacher, who undoes the drift, acts in the agent's place."""

    def step(self, actions):
        shown = 3.0 - 1.3 / 0.25 * self.points
        return replace(super().step(shown + self.rng.normal(size=shown.shape)), demonstration=shown)


class Forgery(Drift):
    """The same point, with nothing to learn from but examples of where it should be."""

    spec = replace(
        SPEC,
        groups={"style": ObservationGroup(2, lambda count, rng: rng.normal(0, 0.3, (count, 2)))},
        has_task_reward=False,
    )

    def step(self, actions):
        return replace(super().step(actions), groups={"style": self.points.copy()})

    def observe_groups(self, ids):
        return {"style": self.points[ids]}


class Recall(Drift):
    """The point is shown once, at the start; every action after that is to repeat it."""

    EPISODE = 5

    def reset(self, ids=None):
        ids = np.arange(self.num_envs) if ids is None else ids
        self.points[ids], self.ages[ids] = self.rng.choice([-0.7, 0.7], (len(ids), 1)), 0
        return self._observe()[ids]

    def step(self, actions):
        rewards = np.exp(-np.square(actions - 3.0 - self.points).sum(axis=1))
        self.ages += 1
        done = np.where(self.ages >= self.EPISODE, Done.SUCCEEDED, Done.RUNNING)
        return Step(self._observe(), rewards, done, self.EPISODE - self.ages)

    def _observe(self):
        return (self.points * (self.ages == 0)[:, None]).astype(np.float32)


ENVS = {kind.__name__: kind for kind in (Drift, Forgery, Recall, Tethered)}


class Notebook:
    """A trainer's output, kept in memory."""

    def __init__(self):
        self.rows, self.scores, self.checkpoints, self.numbered = [], [], [], []

    def write_row(self, row, progress):
        self.rows.append(row)

    def note_spans(self, spans, samples):
        raise AssertionError("the toy follows no clip")

    def offer_policy(self, weights, record):
        if "normalized_return" in record:
            self.scores.append(record["normalized_return"])

    def save_numbered(self, weights, iteration, samples):
        self.numbered.append(iteration)

    def save_checkpoint(self, state):
        self.checkpoints.append(copy.deepcopy(state))


def train(
    agent=None, run=None, seed=0, make_env=None, checkpoint=None, notebook=None, kind=Drift, **more
):
    torch.set_num_threads(1)
    world = transport.connect()
    algorithm = ALGORITHMS[(agent or {}).get("algorithm", "ppo")]
    agent = algorithm.Settings(**SCARCE | AGENT | (agent or {}))
    run = RunSettings(**{"max_samples": 12_000, "test_episodes": 16} | (run or {}))
    make_env = make_env or (lambda purpose, count: kind(count))
    model = Model.untrained(kind.spec, agent, seed, **algorithm.networks(kind.spec, agent))
    work = job.Job(make_env, kind.spec, model, agent, run, seed, **more)
    notebook = (notebook or Notebook()) if world.rank == 0 else None
    roles = job.agree_on_roles(world, run, job.usable_gpus(run))
    return job.run(work, world, roles, notebook, time.monotonic(), checkpoint), notebook


def results_of(cases):
    """Trains on each `{agent, run, env, slow_rank, plans}`. Rank 0 gets the results."""
    world, results = transport.connect(), []
    for case in cases:
        steps, kind = [], ENVS[case.get("env", "Drift")]

        def before_step(case=case, steps=steps):
            steps.append(1)
            if world.rank == case.get("slow_rank"):
                time.sleep(0.15)

        def make_env(purpose, count, before_step=before_step, kind=kind):
            return kind(count) if purpose == "test" else kind(count, before_step)

        more = {"make_env": make_env, "kind": kind, "plans": case.get("plans", False)}
        trainer, notebook = train(case.get("agent"), case.get("run"), **more)
        steps_by_rank = world.gather(len(steps))
        if trainer:
            results.append({
                "score": max(notebook.scores),
                "rows": notebook.rows,
                "roles": sorted(trainer.total.seconds),
                "steps_by_rank": steps_by_rank,
                "left_registered": len(trainer.learners),
            })  # fmt: skip
    hosts = set(world.share(world.same_host().broadcast(world.rank)))
    return [result | {"hosts": len(hosts)} for result in results]


def main(cases):
    """Takes the cases as JSON, and prints the results as one line of it."""
    results = results_of(json.loads(cases))
    if transport.connect().rank == 0:
        print(json.dumps(results))
