"""The rate of the DeepMimic environment that ships with PyBullet, on its walk. It prints a lot."""

import importlib
import importlib.util
import json
import sys
import time

import numpy as np
from pybullet_utils.arg_parser import ArgParser

_STEPS_PER_SAMPLE = 8


def main() -> None:
    # The package's __init__ needs the retired `gym`, and this environment does not: skip it.
    package = importlib.util.find_spec("pybullet_envs")
    assert package is not None
    sys.modules[package.name] = importlib.util.module_from_spec(package)
    port = importlib.import_module("pybullet_envs.deep_mimic.env.pybullet_deep_mimic_env")

    keys = ArgParser()
    falls = [str(body) for body in range(15) if body not in (5, 11)]
    walk = "data/motions/humanoid3d_walk.txt"
    keys.load_args(["--motion_file", walk, "--fall_contact_bodies", *falls])
    env = port.PyBulletDeepMimicEnv(keys)
    action = -np.array(env.build_action_offset(0))
    samples, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < float(sys.argv[1]) or not samples:
        env.record_state(0)
        env.set_action(0, action)
        for _ in range(_STEPS_PER_SAMPLE):
            env.update(1 / 240)
        env.calc_reward(0)
        if env.is_episode_end():
            env.reset()
        samples += 1
    print(f"\nresult {json.dumps(samples / elapsed)}", flush=True)
