"""Reading a glTF 2.0 file, .glb or .gltf: its checked JSON, its numbers and its nodes' transforms.

Nothing is read but the file itself, and the files that it names inside its own folder.
"""

import base64
import binascii
import json
import re
import struct
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import unquote

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.alias_generators import to_camel

from env.formats import ownership
from env.formats.files import MAX_FILE_BYTES, describe
from env.math import rotation
from env.spec import Array, InputError

MAX_NODES = 20_000
MAX_NUMBERS = 50_000_000  # in one accessor
MAX_UNSTORED = 10_000_000  # in all that are read, beyond one for each byte of the files
MAX_JSON_BYTES = 2**26  # beside its data URIs
AGAIN = "export it again as glTF 2.0"

DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_VRM_BONES = {"head": "neck"} | {
    side + bone: f"{side}_{part}"
    for side in ("left", "right")
    for bone, part in (
        *(("UpperLeg", "hip"), ("LowerLeg", "knee"), ("Foot", "ankle")),
        *(("UpperArm", "shoulder"), ("LowerArm", "elbow"), ("Hand", "wrist")),
    )
}
_COMPRESSIONS = ("EXT_meshopt_compression", "KHR_meshopt_compression")

_Index = Annotated[int, Field(ge=0, lt=2**32)]
_Count = Annotated[int, Field(ge=1, lt=2**32)]
_Number = Annotated[float, Field(gt=-1e12, lt=1e12)]
_Item = TypeVar("_Item")


class _Object(BaseModel):
    """The part of a glTF object that is used here, under the specification's names."""

    model_config = ConfigDict(alias_generator=to_camel, frozen=True)
    name: str | None = None
    extensions: dict[str, Any] = {}


class Buffer(_Object):
    byte_length: _Count
    uri: str | None = None


class BufferView(_Object):
    buffer: _Index
    byte_length: _Count
    byte_offset: _Index = 0
    byte_stride: Annotated[int, Field(ge=4, le=252)] | None = None


class _SparseValues(_Object):
    buffer_view: _Index
    byte_offset: _Index = 0


class _SparseIndices(_SparseValues):
    component_type: Literal[5121, 5123, 5125]


class _Sparse(_Object):
    count: _Count
    indices: _SparseIndices
    values: _SparseValues


class Accessor(_Object):
    component_type: Literal[5120, 5121, 5122, 5123, 5125, 5126]
    count: _Count
    type: str
    buffer_view: _Index | None = None
    byte_offset: _Index = 0
    normalized: bool = False
    sparse: _Sparse | None = None


class Node(_Object):
    children: list[_Index] = []
    mesh: _Index | None = None
    skin: _Index | None = None
    matrix: Annotated[list[_Number], Field(min_length=16, max_length=16)] | None = None
    translation: tuple[_Number, _Number, _Number] = (0, 0, 0)
    rotation: tuple[_Number, _Number, _Number, _Number] = (0, 0, 0, 1)  # xyzw
    scale: tuple[_Number, _Number, _Number] = (1, 1, 1)


class Skin(_Object):
    joints: Annotated[list[_Index], Field(min_length=1)]
    inverse_bind_matrices: _Index | None = None


class Primitive(_Object):
    attributes: dict[str, _Index]
    indices: _Index | None = None
    material: _Index | None = None
    mode: int = 4  # triangles


class Mesh(_Object):
    primitives: list[Primitive]


class Sampler(_Object):
    input: _Index
    output: _Index
    interpolation: Literal["LINEAR", "STEP", "CUBICSPLINE"] = "LINEAR"


class Target(_Object):
    path: str
    node: _Index | None = None


class Channel(_Object):
    sampler: _Index
    target: Target


class Animation(_Object):
    channels: list[Channel]
    samplers: list[Sampler]


class Image(_Object):
    uri: str | None = None
    buffer_view: _Index | None = None


class _Asset(_Object):
    version: Annotated[str, Field(pattern=r"^2\.")]


class Contents(_Object):
    asset: _Asset
    accessors: list[Accessor] = []
    animations: list[Animation] = []
    buffers: list[Buffer] = []
    buffer_views: list[BufferView] = []
    extensions_used: list[str] = []
    extensions_required: list[str] = []
    images: list[Image] = []
    meshes: list[Mesh] = []
    nodes: list[Node] = []
    skins: list[Skin] = []


class GltfFile:
    """One file. Whatever is wrong in it raises `InputError`, at the latest when that part is read.

    Nodes keep the file's indices. `order` lists them with parents first.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._bytes_left = MAX_FILE_BYTES
        self._counted: set[int] = set()  # the accessors that have been read
        self._number_count = 0
        self._buffers: dict[int, memoryview] = {}
        text, self._binary = self._chunks(self._read(path))
        self.json = self._parse(text)  # whole, for a writer to keep
        try:
            self.contents = Contents.model_validate(self.json)
        except ValidationError as error:
            raise self.damaged(describe(error)) from None
        self.names = [node.name or f"node_{i}" for i, node in enumerate(self.contents.nodes)]
        self.parents, self.order = self._tree()  # a root's parent is -1
        for skin in self.contents.skins:
            self.item(self.names, max(skin.joints), "node")

    def damaged(self, what: str) -> InputError:
        return InputError(f"{self.path}: {what}; the file is truncated or damaged: {AGAIN}")

    def item(self, items: list[_Item], index: int, kind: str) -> _Item:
        """`items[index]`, for an index that the file gave."""
        if index >= len(items):
            raise self.damaged(f"there is no {kind} {index}")
        return items[index]

    @cached_property
    def transforms(self) -> tuple[Array, Array, Array]:
        """Each node's translation (nodes, 3), rotation (nodes, 4) wxyz and scale (nodes, 3)."""
        nodes = self.contents.nodes
        shifts = np.array([node.translation for node in nodes], float).reshape(-1, 3)
        turns = rotation.from_xyzw(
            np.array([node.rotation for node in nodes], float).reshape(-1, 4)
        )
        scales = np.array([node.scale for node in nodes], float).reshape(-1, 3)
        for index, node in enumerate(nodes):
            if node.matrix:
                shifts[index], turns[index], scales[index] = decompose(
                    np.reshape(node.matrix, (4, 4)).T
                )
        lengths = np.linalg.norm(turns, axis=1, keepdims=True)
        if (lengths < 1e-6).any():
            raise self.damaged(f"the rotation of node {lengths.argmin()} is zero")
        return shifts, turns / lengths, scales

    @cached_property
    def world_matrices(self) -> Array:
        """(nodes, 4, 4) from each node's frame to the scene's, with no animation applied."""
        matrices = compose(*self.transforms)
        with np.errstate(all="ignore"):
            for node in self.order:
                if self.parents[node] >= 0:
                    matrices[node] = matrices[self.parents[node]] @ matrices[node]
        if not (np.abs(matrices) < 1e15).all():
            raise self.damaged("its nodes are scaled to an absurd size")
        return matrices

    @cached_property
    def roles(self) -> dict[str, str]:
        """The nodes' names by the humanoid's roles, from a VRM file's table of bones."""
        for extension in ("VRMC_vrm", "VRMC_vrm_animation", "VRM"):
            with suppress(LookupError, TypeError):  # the joints can be found without it
                bones = self.contents.extensions[extension]["humanoid"]["humanBones"]
                if isinstance(bones, list):  # before VRM 1.0
                    bones = {each["bone"]: each for each in bones}
                return {role: self.names[bones[bone]["node"]] for bone, role in _VRM_BONES.items()}
        return {}

    def inverse_binds(self, skin: Skin) -> Array:
        """(joints, 4, 4) from the mesh's frame to each joint's, as they were when it was bound."""
        if skin.inverse_bind_matrices is None:
            return np.tile(np.eye(4), (len(skin.joints), 1, 1))
        columns = self.numbers(skin.inverse_bind_matrices, "MAT4")
        if len(columns) < len(skin.joints):
            raise self.damaged("a skin has fewer inverse bind matrices than joints")
        return columns[: len(skin.joints)].reshape(-1, 4, 4).transpose(0, 2, 1)

    def numbers(self, index: int, *types: str) -> Array:
        """An accessor of one of `types`, such as "VEC3", as (count, width).

        Floats and normalized integers come as finite float64, and other integers as int64.
        """
        accessor = self.item(self.contents.accessors, index, "accessor")
        if accessor.type not in types:
            raise self.damaged(f"accessor {index} is {accessor.type!r:.20}, not {types[0]}")
        shape, dtype = (accessor.count, WIDTHS[accessor.type]), DTYPES[accessor.component_type]
        sparse = accessor.sparse
        size = max(shape[0], sparse.count if sparse else 0) * shape[1]
        if size > MAX_NUMBERS:
            raise self._too_heavy(f"accessor {index} has over {MAX_NUMBERS} numbers")
        if accessor.buffer_view is None:
            rows = np.zeros(shape, dtype)
        else:
            rows = self._rows(accessor.buffer_view, accessor.byte_offset, shape, dtype)
        # Accessors may overlap, or have no buffer at all, so a small file can ask for any amount.
        self._number_count += size * (index not in self._counted)
        self._counted.add(index)
        if self._number_count > MAX_UNSTORED + MAX_FILE_BYTES - self._bytes_left:
            raise self._too_heavy(
                f"its accessors have over {MAX_UNSTORED} more numbers than it stores"
            )
        if sparse:
            at, new = sparse.indices, sparse.values
            kind, rows = DTYPES[at.component_type], rows.copy()
            places = self._rows(at.buffer_view, at.byte_offset, (sparse.count, 1), kind)[:, 0]
            if places.max() >= len(rows):
                raise self.damaged(f"accessor {index} has a sparse index past its end")
            changed = (sparse.count, shape[1])
            rows[places] = self._rows(new.buffer_view, new.byte_offset, changed, dtype)
        if rows.dtype.kind != "f":
            scaled = accessor.normalized
            return np.maximum(rows / np.iinfo(dtype).max, -1) if scaled else rows.astype(np.int64)
        if not np.isfinite(rows).all() or np.abs(rows).max() > 1e12:
            raise self.damaged(f"accessor {index} has a NaN, infinite or absurdly large value")
        return rows.astype(float)

    def view(self, index: int) -> memoryview:
        view = self.item(self.contents.buffer_views, index, "buffer view")
        for name in _COMPRESSIONS:
            if name in view.extensions and name in self.contents.extensions_required:
                raise InputError(
                    f"{self.path}: needs the extension {name}, which Kinemimic cannot read; "
                    "export it again without compression"
                )
        data = self.buffer(view.buffer)[view.byte_offset : view.byte_offset + view.byte_length]
        if len(data) < view.byte_length:
            raise self.damaged(f"buffer view {index} runs past the end of its buffer")
        return data

    def buffer(self, index: int) -> memoryview:
        if index not in self._buffers:
            buffer = self.item(self.contents.buffers, index, "buffer")
            embedded = self._binary if index == 0 else b""
            data = embedded if buffer.uri is None else self.resource(buffer.uri)
            if len(data) < buffer.byte_length:
                raise self.damaged(f"buffer {index} has {len(data)} of {buffer.byte_length} bytes")
            self._buffers[index] = memoryview(data)[: buffer.byte_length]
        return self._buffers[index]

    def resource(self, uri: str) -> bytes:
        """What a buffer's or an image's URI holds."""
        if uri[:5].lower() == "data:":
            try:
                return base64.b64decode(uri.partition(";base64,")[2], validate=True)
            except (binascii.Error, ValueError):
                raise self.damaged("a data URI is not valid base64") from None
        return self._read(self.linked_file(uri))

    def linked_file(self, uri: str) -> Path:
        """The file that a URI names. It must lie in this file's folder, after following links."""
        folder, name = self.path.parent.resolve(), unquote(uri).replace("\\", "/")
        if not re.match(r"[a-zA-Z][\w+.-]*:|/", name):
            try:
                if (path := (folder / name).resolve()).is_relative_to(folder):
                    return path
            except (OSError, RuntimeError, ValueError):  # a loop of links, or no name of a file
                pass
        raise InputError(
            f"{self.path}: refers to {uri!r:.120}, which is not a file in its own folder and is "
            "not read; move that there, or export one .glb that holds everything"
        )

    def _too_heavy(self, what: str) -> InputError:
        return InputError(f"{self.path}: {what}; export a lighter mesh or a shorter animation")

    def _read(self, path: Path) -> bytes:
        subject = f"{self.path}:" + (
            f" needs {path.name!r:.120}, which" if path != self.path else ""
        )
        ownership.note_input(path)
        try:
            self._bytes_left -= path.stat().st_size
            if not path.is_file():  # a pipe would never end
                raise InputError(f"{subject} is not a file")
            if self._bytes_left < 0:
                raise InputError(f"{self.path}: over the limit of {MAX_FILE_BYTES // 2**20} MB")
            return path.read_bytes()
        except OSError as error:
            raise InputError(f"{subject} cannot be read: {error.strerror}") from None

    def _chunks(self, data: bytes) -> tuple[bytes, memoryview]:
        """The JSON text and the binary chunk, which a .gltf lacks."""
        if not data.startswith(b"glTF"):
            return data, memoryview(b"")
        chunks: dict[bytes, memoryview] = {}
        if len(data) < 20 or (end := int.from_bytes(data[8:12], "little")) > len(data):
            raise self.damaged("it is shorter than its header says")
        if (version := int.from_bytes(data[4:8], "little")) != 2:
            raise InputError(f"{self.path}: is glTF version {version}; {AGAIN}")
        at = 12
        while at + 8 <= end and len(chunks) < 2:  # later chunks belong to extensions
            size, kind = struct.unpack_from("<I4s", data, at)
            if kind in chunks or at + 8 + size > end:
                raise self.damaged("a chunk is repeated, or runs past the end")
            chunks[kind], at = memoryview(data)[at + 8 : at + 8 + size], at + 8 + size
        return bytes(chunks.get(b"JSON", b"")), chunks.get(b"BIN\0", memoryview(b""))

    def _parse(self, text: bytes) -> dict[str, Any]:
        embedded = sum(uri.end() - uri.start() for uri in re.finditer(rb'"data:[^"]*', text))
        if len(text) - embedded > MAX_JSON_BYTES:
            raise InputError(f"{self.path}: over {MAX_JSON_BYTES // 2**20} MB of JSON; {AGAIN}")
        try:
            content = json.loads(text.rstrip(b"\0") if text.startswith(b'{"') else text)
        except (ValueError, RecursionError):
            content = None
        if not isinstance(content, dict) or "asset" not in content:
            raise InputError(f"{self.path}: not a glTF file, or a truncated one; {AGAIN}")
        if isinstance(nodes := content.get("nodes"), list) and len(nodes) > MAX_NODES:
            raise InputError(f"{self.path}: over {MAX_NODES} nodes; export only the character")
        return content

    def _tree(self) -> tuple[list[int], list[int]]:
        nodes = self.contents.nodes
        parents = [-1] * len(nodes)
        for index, node in enumerate(nodes):
            for child in node.children:
                if self.item(parents, child, "node") >= 0:
                    raise self.damaged(f"node {child} has two parents")
                parents[child] = index
        order, waiting = [], [index for index, parent in enumerate(parents) if parent < 0][::-1]
        while waiting:
            order.append(waiting.pop())
            waiting += reversed(nodes[order[-1]].children)
        if len(order) < len(nodes):
            raise self.damaged("a node is its own ancestor")
        return parents, order

    def _rows(self, view: int, offset: int, shape: tuple[int, int], dtype: str) -> Array:
        data, size = self.view(view), np.dtype(dtype).itemsize
        stride = self.contents.buffer_views[view].byte_stride or size * shape[1]
        if offset + stride * (shape[0] - 1) + size * shape[1] > len(data):
            raise self.damaged(f"an accessor runs past the end of buffer view {view}")
        return np.ndarray(shape, dtype, data, offset, (stride, size))


def compose(translations: Array, rotations: Array, scales: Array) -> Array:
    """(..., 4, 4) that scale, then turn by wxyz `rotations`, then shift. Leading axes agree."""
    matrices = np.zeros((*rotations.shape[:-1], 4, 4))
    matrices[..., :3, :3] = rotation.to_matrix(rotations) * scales[..., None, :]
    matrices[..., :3, 3], matrices[..., 3, 3] = translations, 1
    return matrices


def decompose(matrices: Array) -> tuple[Array, Array, Array]:
    """The inverse of `compose`, without any shear. A mirroring becomes three negative scales."""
    linear = matrices[..., :3, :3]
    signs = np.where(np.linalg.det(linear) < 0, -1.0, 1.0)[..., None]
    scales = np.linalg.norm(linear, axis=-2) * signs
    left, _, right = np.linalg.svd(linear / np.where(scales == 0, 1, scales)[..., None, :])
    left[..., 2] *= np.linalg.det(left @ right)[..., None]  # a flattened frame may come mirrored
    return matrices[..., :3, 3], rotation.from_matrix(left @ right), scales
