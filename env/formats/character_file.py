"""DeepMimic's character and controller files."""

import difflib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic.alias_generators import to_pascal

from env.character.model import Body, Character, Joint, Shape
from env.formats.files import describe, read_json, read_text, refuse_other_formats, write_file
from env.math import rotation
from env.settings import MIN_CONTROL_RATE
from env.spec import InputError, log

Warn = Callable[[str], None]
VERSION = 1  # of a character file that holds its own gains
MAX_JOINTS = 128
_NAMED_KEYS = 10
MAX_DESCRIPTION_BYTES = 2**22  # of a character, a controller, a terrain or an agent
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)


class Entry(BaseModel):
    """Part of a DeepMimic JSON file: PascalCase keys in any case, unknown ones passed over."""

    model_config = ConfigDict(alias_generator=to_pascal, allow_inf_nan=False, defer_build=True)
    # DeepMimic's other keys, in lower case. Where all are known, any beyond them gets a warning.
    idle_keys: ClassVar[frozenset[str] | None] = None

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, content: Any, info: ValidationInfo) -> Any:
        """The context, if any, collects {suspect key: an absent one that it resembles, if any}."""
        if not isinstance(content, dict):
            return content
        known = {str(each.alias).lower(): str(each.alias) for each in cls.model_fields.values()}
        matched = {known.get(key.lower(), str(key)): value for key, value in content.items()}
        if len(matched) < len(content):
            raise ValueError("a key is given twice, in different letter case")
        if (suspects := info.context) is None:
            return matched
        absent = [key for key in known.values() if key not in matched]
        is_closed = cls.idle_keys is not None
        for key in sorted(matched.keys() - known.values()):
            if len(suspects) >= _NAMED_KEYS or key.lower() in (cls.idle_keys or ()):
                continue
            close = difflib.get_close_matches(key[:50], absent, 1, 0.6 if is_closed else 0.8)
            # Files really hold LimLow1 and the like, which are no misspelling of LimLow0.
            if is_closed or (close and not key[-1].isdigit()):
                suspects[key] = close[0] if close else None
        return matched


EntryType = TypeVar("EntryType", bound=Entry)


def parse(
    kind: type[EntryType],
    path: Path,
    content: dict[str, Any] | None = None,
    warn: Warn = log.warning,
) -> EntryType:
    """Validate a file, or its `content` if that has been read already."""
    suspects: dict[str, str | None] = {}
    try:
        content = read_description(path) if content is None else content
        entry = kind.model_validate(content, context=suspects)
    except ValidationError as error:
        raise InputError(f"{path}: {describe(error)}") from None
    for key, meant in suspects.items():
        hint = f"did you mean {meant}?" if meant else "DeepMimic does not define it"
        warn(f"{path}: the key {key:.50} is passed over; {hint}")
    return entry


def read_description(path: Path) -> dict[str, Any]:
    """A JSON file that holds no frames, and so is small."""
    refuse_other_formats(path)
    return read_json(path, read_text(path, MAX_DESCRIPTION_BYTES))


class _Attached(Entry):
    attach_x: float = 0.0
    attach_y: float = 0.0
    attach_z: float = 0.0
    attach_theta_x: float = 0.0
    attach_theta_y: float = 0.0
    attach_theta_z: float = 0.0

    def placement(self) -> dict[str, Any]:
        angles = self.attach_theta_x, self.attach_theta_y, self.attach_theta_z
        return {
            "offset": (self.attach_x, self.attach_y, self.attach_z),
            "rotation": rotation.from_euler("xyz", angles).tolist(),
        }


class _JointEntry(_Attached):
    name: str = ""
    type: Annotated[
        Literal["none", "spherical", "revolute", "fixed", "prismatic", "planar"], AnyCase
    ]
    parent: int = -1
    lim_low0: float = 1.0
    lim_high0: float = 0.0
    torque_lim: float | None = Field(None, ge=0)
    is_end_effector: float = 0.0
    diff_weight: float = 1.0


class _BodyEntry(_Attached):
    shape: Annotated[Shape, AnyCase]
    mass: float = Field(gt=0)
    param0: float = Field(gt=0)
    param1: float = Field(0.0, ge=0)
    param2: float = Field(0.0, ge=0)
    col_group: int = -1
    enable_fall_contact: float = 0.0
    color_r: float = 0.0
    color_g: float = 0.0
    color_b: float = 0.0
    color_a: float = 1.0


class _Skeleton(Entry):
    joints: list[_JointEntry] = Field(min_length=2, max_length=MAX_JOINTS)


class _CharacterFile(Entry):
    skeleton: _Skeleton
    body_defs: list[_BodyEntry] = Field(max_length=MAX_JOINTS)
    kinemimic_version: int | None = None


class _Gains(Entry):
    kp: float = Field(0.0, ge=0)
    kd: float = Field(0.0, ge=0)
    use_world_coord: float = 0.0


class Controller(Entry):
    """A controller file: gains by joint, the policy's rate, and what DeepMimic observes."""

    gains: list[_Gains] = Field(alias="PDControllers", max_length=MAX_JOINTS)
    query_rate: float = Field(30.0, ge=MIN_CONTROL_RATE, le=1000)
    enable_phase_input: bool = False
    record_world_root_pos: bool = False
    record_world_root_rot: bool = False


def read_character(path: Path, controller_path: Path | None = None) -> Character:
    """A character with its controller's gains, or else its own. Without either, all are 0."""
    content = read_description(path)
    file = parse(_CharacterFile, path, content)
    if (file.kinemimic_version or 0) > VERSION:
        raise InputError(f"{path}: only versions up to {VERSION} can be read; upgrade Kinemimic")
    if controller_path is None and "pdcontrollers" in map(str.lower, content):
        controller_path = path
    entries = file.skeleton.joints
    if len(entries) != len(file.body_defs):
        raise InputError(
            f"{path}: Skeleton.Joints has {len(entries)} entries and BodyDefs "
            f"{len(file.body_defs)}; each joint needs exactly one body"
        )
    gains = [_Gains.model_validate({})] * len(entries)
    if controller_path is not None:
        gains = _read_gains(controller_path, path, len(entries))
    parts = enumerate(zip(entries, file.body_defs, gains, strict=True))
    return Character(joints=tuple(_joint(path, index, *part) for index, part in parts))


def write_character(path: Path, character: Character) -> None:
    """With its gains, so the one file also serves DeepMimic as the character's controller."""
    joints, bodies, gains = [], [], []
    for index, joint in enumerate(character.joints):
        label, body = {"ID": index, "Name": joint.name}, joint.body
        low, high = joint.limits or (1.0, 0.0)
        entry = _JointEntry.model_construct(
            type="none" if joint.kind == "root" else joint.kind,
            parent=joint.parent,
            lim_low0=low,
            lim_high0=high,
            torque_lim=joint.torque_limit,
            is_end_effector=float(joint.is_end_effector),
            diff_weight=joint.reward_weight,
            **_attachment(joint),
        )
        joints.append(label | entry.model_dump(by_alias=True, exclude_none=True, exclude={"name"}))
        figures: dict[str, Any] = {f"param{at}": size for at, size in enumerate(body.size)}
        figures |= {f"color_{part}": share for part, share in zip("rgba", body.color, strict=True)}
        shape = _BodyEntry.model_construct(
            shape=body.shape,
            mass=body.mass,
            col_group=body.collision_group,
            enable_fall_contact=float(body.falls_on_contact),
            **figures,
            **_attachment(body),
        )
        bodies.append(label | shape.model_dump(by_alias=True))
        gains.append(label | {"Kp": joint.kp, "Kd": joint.kd})

    def rows(entries: list[dict[str, Any]]) -> str:
        return "[\n" + ",\n".join(json.dumps(entry) for entry in entries) + "\n]"

    text = (
        f'{{\n"KinemimicVersion": {VERSION},\n"Skeleton": {{"Joints": {rows(joints)}}},\n'
        f'"BodyDefs": {rows(bodies)},\n"PDControllers": {rows(gains)}\n}}\n'
    )
    write_file(path, text.encode())


def _attachment(part: Joint | Body) -> dict[str, Any]:
    """The inverse of `_Attached.placement`."""
    angles = rotation.to_euler("xyz", part.rotation).tolist()
    names = [f"attach_{kind}{axis}" for kind in ("", "theta_") for axis in "xyz"]
    return dict(zip(names, (*part.offset, *angles), strict=True))


def _read_gains(path: Path, character_path: Path, joint_count: int) -> list[_Gains]:
    gains = parse(Controller, path).gains
    if len(gains) != joint_count:
        raise InputError(
            f"{path}: PDControllers has {len(gains)} entries, but {character_path} has "
            f"{joint_count} joints; give --char_ctrl_files the controller of that character"
        )
    for index, entry in enumerate(gains):
        if entry.use_world_coord:
            raise InputError(f"{path}: PDControllers[{index}]: UseWorldCoord is not supported")
    return gains


def _joint(path: Path, index: int, entry: _JointEntry, body: _BodyEntry, gains: _Gains) -> Joint:
    name = entry.name or f"joint{index}"
    place = f"{path}: Skeleton.Joints[{index}] ({name})"
    is_root = index == 0
    if entry.type in ("prismatic", "planar"):
        raise InputError(f"{place}: {entry.type} joints are not supported")
    if is_root != (entry.type == "none"):
        raise InputError(f"{place}: the first joint, and no other, must be a free root (Type none)")
    if not (entry.parent == -1 if is_root else 0 <= entry.parent < index):
        raise InputError(f"{place}: Parent is {entry.parent}, but must be an earlier joint")
    size = body.param0, body.param1, body.param2
    if 0 in size[: {"box": 3, "cylinder": 2}.get(body.shape, 1)]:
        raise InputError(f"{path}: BodyDefs[{index}]: the {body.shape} has a Param of 0")
    limited = entry.type == "revolute" and entry.lim_low0 <= entry.lim_high0
    return Joint(
        name=name,
        kind="root" if entry.type == "none" else entry.type,
        parent=entry.parent,
        limits=(entry.lim_low0, entry.lim_high0) if limited else None,
        torque_limit=entry.torque_lim,
        kp=gains.kp,
        kd=gains.kd,
        is_end_effector=bool(entry.is_end_effector),
        reward_weight=entry.diff_weight,
        body=Body(
            shape=body.shape,
            size=size,
            mass=body.mass,
            collision_group=body.col_group,
            falls_on_contact=bool(body.enable_fall_contact),
            color=(body.color_r, body.color_g, body.color_b, body.color_a),
            **body.placement(),
        ),
        **({} if is_root else entry.placement()),
    )
