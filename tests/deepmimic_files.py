"""Files in DeepMimic's formats, written from the formats' descriptions."""

import json
import struct

import numpy as np

AGENT = {
    "AgentType": "PPO",
    "ActorNet": "fc_2layers_1024units",
    "CriticNet": "fc_2layers_1024units",
}


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1))
    return path


def worm():
    """A root, a ball joint and a hinge: a pose has 12 numbers."""
    joints = [
        {"Name": "root", "Type": "none", "Parent": -1},
        {"Name": "middle", "Type": "spherical", "Parent": 0, "AttachX": 0.3},
        {"Name": "tail", "Type": "revolute", "Parent": 1, "AttachX": 0.3, "IsEndEffector": 1},
    ]
    joints[2] |= {"LimLow0": -1.0, "LimHigh0": 0.5, "LimLow1": 1, "LimHigh1": 0}
    bodies = [{"Shape": "sphere", "Mass": 2, "Param0": 0.2, "ColGroup": 1} for _ in joints]
    return {"Skeleton": {"Joints": joints}, "BodyDefs": bodies}


def worm_controller(**keys):
    return {"PDControllers": [{}, {"Kp": 50, "Kd": 5}, {"Kp": 50, "Kd": 5}], **keys}


def worm_clip(frames=3):
    frame = [0.5, 0, 0.1, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0]
    return {"Loop": "wrap", "Frames": [list(frame) for _ in range(frames)]}


def write_worm(folder, **controller):
    """The keys that name its three files."""
    return {
        "character_files": write_json(folder / "worm.txt", worm()),
        "char_ctrl_files": write_json(folder / "worm_ctrl.txt", worm_controller(**controller)),
        "motion_file": write_json(folder / "worm_rest.txt", worm_clip()),
    }


def policy_variables(inputs, actions, legacy=False):
    """Small random networks under a checkpoint's names."""
    rng, variables = np.random.default_rng(0), {}
    head = "dense" if legacy else "dist_gauss_diag/mean"
    for network, last, outputs in (("actor", head, actions), ("critic", "dense", 1)):
        for name, shape in (("0/dense", (inputs, 8)), ("1/dense", (8, 6)), (last, (6, outputs))):
            variables[f"main/{network}/{name}/kernel"] = rng.normal(0, 0.3, shape)
            variables[f"main/{network}/{name}/bias"] = rng.normal(0, 0.3, shape[1])
    if not legacy:
        variables["main/actor/dist_gauss_diag/logstd/bias"] = np.full(actions, np.log(0.07))
        variables["main/actor/dist_gauss_diag/logstd/bias_1"] = np.zeros(36)  # a leftover
    for name, size in (("s_norm", inputs), ("g_norm", 0), ("a_norm", actions)):
        variables[f"resource/{name}/mean"] = rng.normal(0, 0.1, size)
        variables[f"resource/{name}/std"] = rng.uniform(0.5, 2, size)
    variables = {name: value.astype("<f4") for name, value in variables.items()}
    variables["resource/s_norm/count"] = np.array([7], "<i4")
    return {f"agent/{name}": value for name, value in variables.items()}


def write_checkpoint(prefix, variables, per_block=7):
    data, entries = b"", [(b"", _number(1, 1))]
    for name, value in sorted(variables.items()):
        raw = value.tobytes()
        shape = b"".join(_nested(2, _number(1, size)) for size in value.shape)
        entry = _number(1, 1 if value.dtype.kind == "f" else 3) + _nested(2, shape)
        entry += _number(4, len(data)) + _number(5, len(raw)) + b"\x35" + _masked_crc(raw)
        entries.append((name.encode(), entry))
        data += raw
    index, handles = b"", []
    for first in range(0, len(entries), per_block):
        part = entries[first : first + per_block]
        index, handle = _add_block(index, part)
        handles.append((part[-1][0], handle))
    index, meta = _add_block(index, [])
    index, top = _add_block(index, handles)
    index += (meta + top).ljust(40, b"\0") + struct.pack("<Q", 0xDB4775248B80FB57)
    prefix.with_name(f"{prefix.name}.index").write_bytes(index)
    prefix.with_name(f"{prefix.name}.data-00000-of-00001").write_bytes(data)
    return prefix


def _add_block(table, entries):
    block, previous = b"", b""
    for key, value in entries:
        shared = 0
        while shared < min(len(key), len(previous)) and key[shared] == previous[shared]:
            shared += 1
        block += _varint(shared) + _varint(len(key) - shared) + _varint(len(value))
        block, previous = block + key[shared:] + value, key
    block += struct.pack("<II", 0, 1)
    handle = _varint(len(table)) + _varint(len(block))
    return table + block + b"\0" + _masked_crc(block + b"\0"), handle


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + _varint(value // 128)


def _number(field, value):
    return bytes([field * 8]) + _varint(value) if value else b""


def _nested(field, raw):
    return bytes([field * 8 + 2]) + _varint(len(raw)) + raw


def _masked_crc(raw):
    crc = 0xFFFFFFFF
    for byte in raw:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15) + (crc % 2**15 << 17) + 0xA282EAD8) % 2**32)
