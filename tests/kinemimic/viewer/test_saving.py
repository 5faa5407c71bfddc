"""Save animation, against `export`."""

from contextlib import closing
from functools import partial

import numpy as np
import pytest

import kinemimic
from env.formats.bvh import read_bvh
from env.formats.bvh_writer import euler_angles
from env.rigs.files import read_rig
from env.rigs.fitting import Hints
from env.spec import InputError
from kinemimic.cli import main
from kinemimic.viewer import saving
from kinemimic.viewer.figure import Figure
from kinemimic.viewer.simulation import Simulation
from tests import takes

GENERAL, WALK = (f"data/policies/humanoid3d_{name}.pt" for name in ("general", "walk"))


def test_on_its_own_take_it_is_what_export_writes(tmp_path, humanoid, stock_clip):
    take, out = tmp_path / "my take.bvh", tmp_path / "out.bvh"
    takes.write_take(take, humanoid, takes.play(humanoid, stock_clip("walk"), 2.5))
    head, rows = take.read_text().split("Frame Time: 0.016666667\n")
    rows, hand = np.loadtxt(rows.splitlines()), read_bvh(take).names.index("RightHand")
    rows[:, 3 + 3 * hand] = np.linspace(0, 40, len(rows))  # a wrist, which is not simulated
    np.savetxt(take, rows, header=f"{head}Frame Time: 0.016666667", comments="")
    keys = {"motion_file": take, "loop": "none"}
    words = [f"--{key}={value}" for key, value in (keys | {"rig": take, "out": out}).items()]
    assert main(["export", "--model_files", GENERAL, "--seconds", "2", *words]) == 0

    policy = kinemimic.load_policy(GENERAL, **keys)
    rig_for = partial(read_rig, take, policy.scene.character, hints=Hints())
    with closing(Simulation(policy, True, 1, 0, None, rig_for)) as simulation:
        simulation.figure = Figure(rig_for(None))
        simulation.advance(2.0)
        name, content = simulation.animation_file()
    (tmp_path / "saved.bvh").write_bytes(content)
    saved, exported = read_bvh(tmp_path / "saved.bvh"), read_bvh(out)
    assert (name, saved.frame_count) == ("my take.bvh", 121)
    angles, wanted = (
        np.stack([euler_angles(track, "ZXY") for track in take.rotations.swapaxes(0, 1)], axis=1)
        for take in (saved, exported)
    )
    assert np.ptp(angles[:, hand], axis=0).max() > 0.4 * np.ptp(rows[:, 3 + 3 * hand]) / 57.3
    assert angles == pytest.approx(wanted, abs=1e-4)
    assert saved.translations == pytest.approx(exported.translations, abs=1e-3)


def test_late_in_an_episode_it_starts_at_the_origin_and_a_cycles_start(monkeypatch):
    monkeypatch.setattr(saving, "_SAVED_SECONDS", 2.0)
    with closing(Simulation(kinemimic.load_policy(WALK), True, 1, 0)) as simulation:
        cycle = simulation.clip.seconds
        simulation.advance(6.5)
        simulation.throw_box(0, 0.0, 3.0)
        last = simulation.advance(0.2)
        clip, box = simulation.history.motion()
    assert last.pose[0] > 6 and clip.poses[0, :3:2].tolist() == [0, 0]
    assert clip.seconds == pytest.approx(6.7 - 3 * cycle, abs=1 / 60)
    assert box.poses[-1, :3] - clip.poses[-1, :3] == pytest.approx(
        last.prop_pose[:3] - last.pose[:3]
    )


def test_after_resets_it_is_the_last_episode_with_anything_in_it():
    with closing(Simulation(kinemimic.load_policy(WALK), True, 1, 0)) as simulation:
        with pytest.raises(InputError, match="nothing has been played"):
            simulation.animation_file()
        simulation.advance(1.0)
        simulation.reset()
        simulation.step()
        assert simulation.history.motion()[0].seconds == pytest.approx(1.0)
        simulation.reset()
        simulation.reset()
        simulation.advance(20 / 30)
        assert simulation.history.motion()[0].seconds == pytest.approx(20 / 30)
