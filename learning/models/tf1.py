"""TensorFlow 1 checkpoints, read without TensorFlow.

`PREFIX.index` is a LevelDB table from variable names to protobuf messages, each of which locates
a raw tensor in `PREFIX.data-00000-of-00001`.
"""

import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np

from env.spec import Array, InputError

INDEX_SUFFIX, DATA_SUFFIX = ".index", ".data-00000-of-00001"
MAX_INDEX_BYTES, MAX_DATA_BYTES = 2**20, 2**30
_FOOTER_BYTES, _MAGIC = 48, bytes.fromhex("57fb808b247547db")
_FLOAT32 = 1
_SHARD_COUNT, _ENDIANNESS = 1, 2  # fields of the header
_DTYPE, _SHAPE, _OFFSET, _SIZE, _CRC = 1, 2, 4, 5, 6  # fields of a variable's entry

_Message = dict[int, list[Any]]  # by field number: integers, or bytes


def read_variables(prefix: Path) -> dict[str, Array]:
    """Every float32 variable by name. The checksums of both files are verified."""
    index_path, data_path = Path(f"{prefix}{INDEX_SUFFIX}"), Path(f"{prefix}{DATA_SUFFIX}")
    index = _read(index_path, MAX_INDEX_BYTES)
    try:
        entries = {key.decode(): _message(value) for key, value in _table(index)}
        header = entries.pop("", {})
        if _number(header, _SHARD_COUNT) != 1 or _number(header, _ENDIANNESS):
            raise ValueError("only little-endian checkpoints of one shard are supported")
        places = {
            name: (_number(entry, _OFFSET), _number(entry, _SIZE), _number(entry, _CRC))
            for name, entry in entries.items()
        }
        shapes = {n: _shape(e) for n, e in entries.items() if _number(e, _DTYPE) == _FLOAT32}
    except (ValueError, TypeError, IndexError, OverflowError) as error:
        raise InputError(f"{index_path}: not a readable TensorFlow 1 index: {error}") from None

    data = _read(data_path, MAX_DATA_BYTES)
    if sum(size for _, size, _ in places.values()) > len(data):
        raise InputError(f"{data_path}: shorter than its index says; copy both files again")
    variables = {}
    for name, (offset, size, crc) in places.items():
        raw = data[offset : offset + size]
        if _masked_crc(raw) != crc:
            raise InputError(f"{data_path}: bad checksum of {name}; copy both files again")
        if name in shapes:
            if 4 * math.prod(shapes[name]) != len(raw):
                raise InputError(f"{index_path}: the shape of {name} does not fit its size")
            variables[name] = np.frombuffer(raw, "<f4").reshape(shapes[name])
    return variables


def _read(path: Path, max_bytes: int) -> bytes:
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path}: larger than the limit of {max_bytes // 2**20} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path}: cannot be read: {error.strerror}. A TensorFlow checkpoint needs both its "
            f"{INDEX_SUFFIX} and its {DATA_SUFFIX} file"
        ) from None


def _masked_crc(raw: bytes) -> int:
    crc: int = google_crc32c.value(raw)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def _table(index: bytes) -> Iterator[tuple[bytes, bytes]]:
    if len(index) < _FOOTER_BYTES or not index.endswith(_MAGIC):
        raise ValueError("it lacks the footer, so it is truncated or of another kind")
    footer = io.BytesIO(index[-_FOOTER_BYTES:])
    _, _, start, size = (_varint(footer) for _ in range(4))
    end = 0
    for _, handle in _block(index, start, size):
        stream = io.BytesIO(handle)
        start, size = _varint(stream), _varint(stream)
        if start < end:
            raise ValueError("its blocks overlap")
        end = start + size
        yield from _block(index, start, size)


def _block(index: bytes, start: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    """A block's keys and values. A compression byte and a checksum follow its `size` bytes."""
    end = start + size
    if _masked_crc(index[start : end + 1]) != int.from_bytes(index[end + 1 : end + 5], "little"):
        raise ValueError(f"bad checksum of the block at byte {start}; copy both files again")
    if index[end]:
        raise ValueError("compressed blocks are not supported")
    restarts = int.from_bytes(index[end - 4 : end], "little")
    stream, key = io.BytesIO(index[start:end]), b""
    while stream.tell() < size - 4 * (restarts + 1):
        shared, fresh, length = (_varint(stream) for _ in range(3))
        key = key[:shared] + stream.read(fresh)
        yield key, stream.read(length)


def _varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise ValueError("a number does not end")


def _message(raw: bytes) -> _Message:
    stream, fields = io.BytesIO(raw), _Message()
    while stream.tell() < len(raw):
        number, wire_type = divmod(_varint(stream), 8)
        value: int | bytes
        if wire_type == 0:
            value = _varint(stream)
        elif wire_type == 2:
            value = stream.read(_varint(stream))
        else:
            value = int.from_bytes(stream.read(4 if wire_type == 5 else 8), "little")
        fields.setdefault(number, []).append(value)
    return fields


def _number(message: _Message, field: int) -> int:
    return int(message.get(field, [0])[-1])  # protobuf leaves out a zero


def _shape(entry: _Message) -> tuple[int, ...]:
    dimensions = _message(entry.get(_SHAPE, [b""])[-1]).get(2, [])
    return tuple(_number(_message(each), 1) for each in dimensions)
