"""A program that has only an exported file's metadata, and follows its words."""

import json
from contextlib import closing

import numpy as np
import onnx
import pytest
from scipy.spatial.transform import Rotation

import kinemimic
from env.character import kinematics
from env.mdp.actions import ACTIONS
from kinemimic.cli import main
from kinemimic.config.runs import make_setup
from learning.models.policy_file import PolicyFile
from tests import robots
from tests.configs import from_keys
from tests.policies import write_policy

Y = np.array([0.0, 1.0, 0.0])
STRIKE = "data/policies/amp_strike_humanoid3d.pt"


def turn(quaternion):
    return Rotation.from_quat(quaternion, scalar_first=True)


def metadata_of(path):
    return {each.key: each.value for each in onnx.load(path).metadata_props}


def sample(metadata, time):
    """The reference's pose and velocity, a part for the root's place and one for each joint."""
    (clip,), joints = json.loads(metadata["reference"]), json.loads(metadata["joints"])
    frame = np.searchsorted(clip["times"], time) - 1
    spans = np.diff(clip["times"])[frame : frame + 2, None]
    blend = (time - clip["times"][frame]) / spans[0, 0]
    widths = [3, *({"fixed": 0, "revolute": 1}.get(joint["kind"], 4) for joint in joints)]
    poses, velocities = [], []
    parts = np.split(np.array(clip["poses"][frame : frame + 3]), np.cumsum(widths)[:-1], axis=1)
    for index, keys in enumerate(parts):
        if keys.shape[1] == 4:
            steps = (turn(keys[:-1]).inv() * turn(keys[1:])).as_rotvec()
            pose = turn(keys[0]) * Rotation.from_rotvec(blend * steps[0])
            poses.append(pose.as_quat(scalar_first=True))
            steps = turn(keys[:-1]).apply(steps) if index == 1 else steps  # the root's
        else:
            steps = np.diff(keys, axis=0)
            poses.append(keys[0] + blend * steps[0])
        velocities.append([1 - blend, blend] @ (steps / spans))
    return poses, velocities


def reflexes(metadata, character, own, time):
    """By joint, what `rule` adds. The reference starts at x = z = 0."""
    spec = json.loads(metadata["reflexes"])
    size, units, gains = spec["size"], spec["units"], spec["gains"]

    def reference(at):
        pose, velocity = (np.hstack(parts)[None] for parts in sample(metadata, at))
        return kinematics.forward(character, pose, velocity)

    wanted, added = reference(time), {}
    wanted.pose[0, [0, 2]] -= np.hstack(sample(metadata, START)[0])[[0, 2]]
    wanted = kinematics.forward(character, wanted.pose, wanted.velocity)
    surge = reference(time + 0.1).com[0, 3:] - wanted.com[0, 3:]
    pitch = turn(own.pose[0, 3:7]).apply([0, 0, 1]) * (1, 0, 1)
    pitch /= np.linalg.norm(pitch)
    roll = np.cross(Y, pitch)

    def error(name, index=slice(None)):
        return getattr(own, name)[0, index] - getattr(wanted, name)[0, index]

    def stance(body):
        height = max(wanted.clearances[0, body], 0) / (0.025 * size)
        return 1 / (1 + height**2 + (np.linalg.norm(wanted.body_velocities[0, body]) / size) ** 4)

    for side, leg, (*_, other) in zip((1, -1), spec["legs"], spec["legs"][::-1], strict=True):
        foot, drift, speed = leg[2], error("com")[:3], error("com")[3:]
        tilt = (turn(own.pose[0, 3:7]) * turn(wanted.pose[0, 3:7]).inv()).as_rotvec()
        feet = turn(own.body_rotations[0, foot]) * turn(wanted.body_rotations[0, foot]).inv()
        vectors = {
            "tilt": tilt,
            "tilt rate": error("velocity")[3:6],
            "spin": error("spin"),
            "foot tilt": feet.as_rotvec(),
            "speed": np.cross(Y, speed),
            "lean": np.cross(Y, drift - error("body_positions", foot)),
            "other lean": np.cross(Y, drift - error("body_positions", other)),
            "drift": np.cross(Y, drift),
            "foot speed": np.cross(Y, error("body_velocities", foot)),
            "surge": np.cross(Y, surge),
        }
        gap = side * pitch @ (own.body_positions[0, foot] - own.body_positions[0, other])
        signals = {f"{name}, pitch": (x @ pitch, pitch) for name, x in vectors.items()}
        signals |= {f"{name}, roll": (x @ roll, roll) for name, x in vectors.items()}
        signals |= {
            "height": (drift[1], pitch),
            "climb": (speed[1], pitch),
            "clearance": (error("clearances", foot), pitch),
            "bound": (surge[1], pitch),
            "bend": (1, pitch),
            "stride width": (-side, roll),
            "crowding": (-side * np.clip(1 - gap / (0.15 * size), 0, 1), roll),
            "yaw": (tilt[1], Y),
            "yaw spin": (error("spin")[1], Y),
            "foot yaw": (feet.as_rotvec()[1], Y),
        }
        s, o = stance(foot), stance(other)
        touch = 1 / (1 + (max(own.clearances[0, foot], 0) / (0.01 * size)) ** 2)
        centre, sole = wanted.com[0, :3], wanted.body_positions[0, foot]
        for j, joint in enumerate(leg):
            gain = {name: np.dot(gains[name][j], (1 - s, s, touch - s, s * o)) for name in gains}
            total = sum(
                gain[name] * np.clip(value / units[name], -2.5, 2.5) * axis
                for name, (value, axis) in signals.items()
            )
            place = wanted.joint_positions[0, joint]
            loads = {
                "thrust": np.cross((centre - sole) / (0.88 * size), sole - place),
                "weight": np.cross(Y, centre - place),
            }
            total += sum(gain[n] / units[n] * s / max(s + o, 1) * x for n, x in loads.items())
            total *= max(0, turn(wanted.pose[0, 3:7]).apply(Y)[1])
            added[joint] = turn(own.joint_rotations[0, joint]).inv().apply(total)
    return added


def targets(metadata, action, time, added, last):
    """The joints' part of a pose, by what `action_to_target` says."""
    words, step = metadata["action_to_target"], 1 / float(metadata["control_rate"])
    if "Offsets from `reference`" in words:
        poses, velocities = sample(metadata, time + step / 2 * ("half a control step" in words))
    found = []
    for index, joint in enumerate(json.loads(metadata["joints"])):
        if not joint["actions"]:
            continue
        own, is_ball = action[joint["actions"]], joint["kind"] == "spherical"
        if words.startswith("First add") and index in added:
            own = own + (added[index] if is_ball else added[index][2])
        if words.startswith("Absolute"):
            if is_ball and "an angle and then an axis" in words:
                own = own[0] * own[1:] / np.linalg.norm(own[1:])
            elif is_ball and "cut to a length of 2 pi" in words:
                own = own * min(1, 2 * np.pi / np.linalg.norm(own))
            target = Rotation.from_rotvec(own) if is_ball else own
        else:
            lead = joint["kd"] / joint["kp"] + step / 2 * ("0.5 / control_rate" in words)
            pose, offset = poses[index + 1], own + velocities[index + 1] * lead
            target = turn(pose) * Rotation.from_rotvec(offset) if is_ball else pose + offset
            if "clipped to within speed_limit" in words:
                most = joint["speed_limit"] * step
                target = (
                    target.clip(*last[len(found)] + np.array([-most, most])) if last else target
                )
                target = target.clip(*joint["limits"])
        found += list(target.as_quat(canonical=True, scalar_first=True) if is_ball else target)
    return found


START = 0.21


@pytest.mark.parametrize("layout", ACTIONS)
def test_the_metadata_followed_literally_gives_the_pd_targets(layout, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = {"motion_file": "data/motions/humanoid3d_walk.txt", "action_layout": layout}
    if layout.startswith("robot"):  # being recurrent, it is not for BeyondMimic's controller
        model = robots.write_biped(tmp_path)
        np.savetxt("bow.csv", robots.as_csv_rows(robots.bowing(model)), delimiter=",")
        keys |= {"character_files": model, "motion_file": "bow.csv", "recurrent_size": 2}
    setup = make_setup(from_keys(keys))
    write_policy(tmp_path / "p.pt", PolicyFile(setup.model.weights(), setup.scene.to_dict()))
    assert main(["export", "--model_files", "p.pt", "--out", "p.onnx"]) == 0
    metadata, rng = metadata_of("p.onnx"), np.random.default_rng(0)

    with closing(kinemimic.make_env(1, "test", model_files="p.pt")) as env:
        character = env.scene.character
        env.reset(start_time=START)
        expected = None
        for index, spread in enumerate((0.2, 0.2, 0.2, 0.2, 0.2, 4.0)):
            time = START + index / float(metadata["control_rate"])
            added = reflexes(metadata, character, env.state, time) if "reflexes" in metadata else {}
            action = rng.normal(0, spread, env.spec.action_size)
            env.step(action[None])
            sent, columns = env.context.state.targets[0].copy(), character.quaternion_columns
            sent[columns] *= np.sign(sent[columns[:, :1]])
            expected = targets(metadata, action, time, added, expected)
            np.testing.assert_allclose(sent[7:], expected, atol=1e-4)


@pytest.mark.parametrize("name", ["amp_strike_humanoid3d", "amp_heading_getup_humanoid3d"])
def test_a_style_policy_ships_without_its_capture_and_still_runs(name, tmp_path, capsys):
    source, out = f"data/policies/{name}.pt", str(tmp_path / "p.onnx")
    assert main(["export", "--model_files", source, "--out", out]) == 0
    text, clips = "".join(metadata_of(out).values()), kinemimic.load_policy(source).scene.clips
    for clip in clips:
        assert clip.name not in text and (clip.source or {"file": "\0"})["file"] not in text
        assert repr(clip.poses[len(clip.poses) // 2, 8].item()) not in text
    assert main(["export", "--model_files", out, "--out", f"{out}.txt", "--seconds", "1"]) == 0
    assert main(["eval", "--model_files", out]) == 2
    assert "--motion_file" in capsys.readouterr().err

    assert main(["export", "--model_files", source, "--motion_file", source, "--out", out]) == 0
    assert np.array_equal(kinemimic.load_policy(out).scene.clips[-1].poses, clips[-1].poses)


def test_a_librarys_policy_ships_with_one_of_its_clips(tmp_path):
    keys = {"motion_file": "data/datasets/humanoid3d_walk_run_spinkick.txt", "library": True}
    setup, out = make_setup(from_keys(keys)), tmp_path / "p.onnx"
    write_policy(tmp_path / "p.pt", PolicyFile(setup.model.weights(), setup.scene.to_dict()))
    assert main(["export", "--model_files", str(tmp_path / "p.pt"), "--out", str(out)]) == 0
    assert "spinkick" not in "".join(metadata_of(out).values())
    assert [clip.name for clip in kinemimic.load_policy(out).scene.clips] == ["humanoid3d_walk"]
