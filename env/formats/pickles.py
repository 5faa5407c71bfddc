"""Reading a pickle of arrays, tensors and plain data, with no code of its choosing run."""

import io
import math
import pickle
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.lib.stride_tricks import as_strided

from env.formats.files import MAX_FILE_BYTES
from env.spec import InputError

Stored = Callable[[Any], bytes]  # the data of a torch file's storage, by its key
_COMPRESSED = b"\x78", b"\x1f"  # how zlib and gzip begin, which joblib may use; no pickle does


class _CodeError(InputError, pickle.UnpicklingError):
    pass


class _Type:
    """Stands for `numpy.dtype`."""

    def __init__(self, code: str, *_: Any) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biufSUO":
            raise InputError(
                f"it holds an array of {self.dtype}, but only numbers and text are read"
            )

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands for `numpy.ndarray`, which a pickle makes empty and then fills.

    An array of objects could be made to point anywhere, so its items stay the list that they are.
    """

    values: Any = None

    def __init__(self, *_: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        _, shape, kind, is_fortran, data = state
        if kind.dtype.hasobject:
            self.values = data if shape else data[0]
        else:
            self.values = _from_buffer(data, kind, shape, "F" if is_fortran else "C")


def _from_buffer(data: bytes, kind: _Type, shape: Any = (), order: Any = "C") -> Any:
    return np.frombuffer(data, kind.dtype).reshape(shape, order=order)  # it refuses objects


def _joblib_array(stream: io.BytesIO) -> type:
    """Stands for joblib's `NumpyArrayWrapper`, whose data follow it in the stream."""

    class Wrapper(_Array):
        def __setstate__(self, state: Any) -> None:
            kind, shape = state["dtype"], tuple(map(int, state["shape"]))
            if kind.dtype.hasobject:
                self.values = unwrapped(_Unpickler(stream).load())
                return
            if state.get("numpy_array_alignment_bytes"):
                stream.read(stream.read(1)[0])  # padding, after its length
            data = stream.read(math.prod(shape) * kind.dtype.itemsize)
            self.values = _from_buffer(data, kind, shape, state["order"])

    return Wrapper


def _tensor(storage: Any, offset: int, shape: Any, strides: Any, *_: Any) -> Any:
    """Stands for torch's view of a storage (bytes, type). The offset and strides count items."""
    data = _from_buffer(storage[0], storage[1], -1)
    offset, shape, strides = int(offset), [*map(int, shape)], [*map(int, strides)]
    last = offset + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    if min([offset, *shape, *strides]) < 0 or (all(shape) and last >= data.size):
        raise InputError("a tensor reaches past its data; the file is damaged")
    return as_strided(data[offset:], shape, [data.itemsize * n for n in strides])


_STORAGES = {"Half": "f2", "Float": "f4", "Double": "f8", "Int": "i4", "Long": "i8", "Bool": "?"}
_DICTIONARIES = "builtins.dict", "collections.OrderedDict", "collections.defaultdict"
_STAND_INS: dict[str, Any] = {
    **dict.fromkeys(_DICTIONARIES, lambda *_: {}),
    **{f"torch.{name}Storage": partial(_Type, code) for name, code in _STORAGES.items()},
    "torch._utils._rebuild_tensor_v2": _tensor,
    "numpy.ndarray": _Array,
    "numpy.dtype": _Type,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda kind, data: _from_buffer(data, kind).item(),
    "numpy.core.numeric._frombuffer": _from_buffer,  # protocol 5
    "_codecs.encode": lambda text, _: text.encode("latin-1"),  # bytes, in protocol 2
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, stored: Stored | None = None) -> None:
        super().__init__(stream)
        self._stream, self._stored = stream, stored

    def persistent_load(self, storage: Any) -> Any:
        _, kind, key, *_ = storage
        assert self._stored  # only a torch file has any
        return self._stored(str(key)), kind()

    def find_class(self, module: str, name: str) -> Any:
        """A new object each time, so that the file cannot alter a stand-in."""
        whole = f"{module}.{name}"
        if whole == "joblib.numpy_pickle.NumpyArrayWrapper":
            return _joblib_array(self._stream)
        if (found := _STAND_INS.get(whole.replace("numpy._core", "numpy.core"))) is None:
            raise _CodeError(
                f"it names {whole!r:.100}, which is not run; save only NumPy arrays and plain data"
            )
        return lambda *arguments: found(*arguments)


def read_pickle(place: Path | str, content: bytes) -> Any:
    """Pass what it holds through `unwrapped` before use."""
    try:
        if content.startswith(_COMPRESSED):
            content = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(content, MAX_FILE_BYTES)
            if len(content) == MAX_FILE_BYTES:
                raise InputError(f"larger than the limit of {MAX_FILE_BYTES // 2**20} MB")
        return _Unpickler(io.BytesIO(content)).load()
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except Exception:  # a damaged pickle fails in many ways
        raise InputError(f"{place}: truncated, damaged, or not a pickle") from None


def read_torch(archive: ZipFile) -> Any:
    """What `torch.save` wrote, with read-only arrays for its tensors."""
    (folder,) = (n.removesuffix("data.pkl") for n in archive.namelist() if n.endswith("/data.pkl"))
    stored = cache(lambda key: archive.read(f"{folder}data/{key}"))
    return _Unpickler(io.BytesIO(archive.read(f"{folder}data.pkl")), stored).load()


def unwrapped(value: Any) -> Any:
    """With real arrays for the stand-ins: the value itself, or the items of a list or tuple."""
    value = value.values if isinstance(value, _Array) else value
    if isinstance(value, list | tuple):
        return [each.values if isinstance(each, _Array) else each for each in value]
    return value
