"""Spells the containers of other libraries around their arrays, so that those can be varied."""

import array
import ctypes
import io
import sys
from typing import TYPE_CHECKING, Any

from tensorsan.recording.arrays import is_ndarray, is_tensor

if TYPE_CHECKING:
    from tensorsan.recording.spelling import Speller

_MOST_COLUMNS = 16


def spell_container(speller: "Speller", value: Any, name: str) -> str | None:
    home = type(value).__module__
    if is_ndarray(value):
        return _numpy_subclass(speller, value, name)
    if is_tensor(value):
        return _sparse_tensor(speller, value, name)
    if home.startswith("scipy.sparse."):
        return _sparse_matrix(speller, value, name)
    if home.partition(".")[0] == "pandas":
        return _data_frame(speller, value, name)
    return _buffer(speller, value, name)


def _numpy_subclass(speller: "Speller", value: Any, name: str) -> str | None:
    numpy = sys.modules["numpy"]
    if value.dtype.kind not in "biufc":
        return None
    if type(value) is numpy.matrix:
        data = speller.spell(numpy.asarray(value), name)
        return f"{speller.module('numpy')}.asmatrix({data})"
    if "numpy.ma" in sys.modules and type(value) is numpy.ma.MaskedArray:
        parts = [speller.spell(numpy.asarray(value), name)]
        if value.mask is not numpy.ma.nomask:
            parts.append("mask=" + speller.spell(value.mask, f"{name}.mask"))
        return f"{speller.module('numpy.ma')}.masked_array({', '.join(parts)})"
    return None


def _sparse_matrix(speller: "Speller", value: Any, name: str) -> str | None:
    kind = type(value).__name__
    if getattr(sys.modules["scipy.sparse"], kind, None) is not type(value):
        return None

    def parts(*attributes: str) -> str:
        return ", ".join(speller.part(getattr(value, a), f"{name}.{a}") for a in attributes)

    if kind.startswith(("csr_", "csc_", "bsr_")):
        contents = parts("data", "indices", "indptr")
    elif kind.startswith("dia_"):
        contents = parts("data", "offsets")
    elif kind.startswith("coo_") and value.ndim == 2:
        contents = f"{parts('data')}, ({parts('row', 'col')})"
    else:
        return None
    shape = tuple(map(int, value.shape))
    return f"{speller.module('scipy.sparse')}.{kind}(({contents}), shape={shape})"


def _sparse_tensor(speller: "Speller", value: Any, name: str) -> str | None:
    layout = str(value.layout).removeprefix("torch.")
    if value.device.type != "cpu" or not layout.startswith("sparse_"):
        return None
    value = value.detach()
    if layout == "sparse_coo":
        getters = ["_indices", "_values"]
    elif layout in ("sparse_csr", "sparse_bsr"):
        getters = ["crow_indices", "col_indices", "values"]
    else:
        getters = ["ccol_indices", "row_indices", "values"]
    parts = ", ".join(speller.part(getattr(value, g)(), f"{name}.{g.strip('_')}") for g in getters)
    source = f"{speller.module('torch')}.{layout}_tensor({parts}, {tuple(value.shape)})"
    return source + (".coalesce()" if layout == "sparse_coo" and value.is_coalesced() else "")


def _data_frame(speller: "Speller", value: Any, name: str) -> str | None:
    pandas, numpy = sys.modules["pandas"], sys.modules["numpy"]

    def values(column: Any, label: str) -> str:
        if isinstance(column.dtype, numpy.dtype) and column.dtype.kind != "O":
            return speller.spell(column.to_numpy(), label)
        if column.dtype == object or str(column.dtype) == "str":
            return speller.literal(column.tolist(), label)
        return speller.pickled(column.array)

    def index() -> str:
        if isinstance(value.index, pandas.RangeIndex) and value.index.start == 0:
            return ""
        if type(value.index) in (pandas.Index, pandas.DatetimeIndex):
            return f", index={values(value.index, f'{name}.index')}"
        return f", index={speller.pickled(value.index)}"

    if type(value) is pandas.Series:
        label = "" if value.name is None else f", name={speller.literal(value.name, name)}"
        contents = f"Series({values(value, name)}{index()}{label}"
    elif type(value) is pandas.DataFrame and value.columns.is_unique:
        if value.shape[1] > _MOST_COLUMNS:
            return None
        columns = ", ".join(
            f"{speller.literal(label, name)}: {values(column, f'{name}[{label!r}]')}"
            for label, column in value.items()
        )
        contents = f"DataFrame({{{columns}}}{index()}"
    elif type(value) is pandas.Index and value.dtype.kind in "biuf":
        contents = f"Index({values(value, name)}"
    else:
        return None
    return f"{speller.module('pandas')}.{contents}, copy=False)"


def _buffer(speller: "Speller", value: Any, name: str) -> str | None:
    if type(value) is memoryview:
        if is_ndarray(value.obj) and value.shape == getattr(value.obj, "shape", None):
            return f"memoryview({speller.spell(value.obj, name)})"
        code = value.format.lstrip("@<=")
        if code == "B" and value.ndim == 1:
            data = value.tobytes() if value.readonly else bytearray(value.tobytes())
            return f"memoryview({speller.spell(data, name)})"
        if code in "bhilqBHILQfd" and value.ndim == 1:
            return f"memoryview({speller.spell(array.array(code, value.tobytes()), name)})"
        data = bytearray(value.tobytes())
        return f"memoryview({speller.part(data, name)}).cast({code!r}, {value.shape})"
    if isinstance(value, ctypes.Array):
        element: Any = value._type_
        if getattr(element, "_type_", None) not in tuple("bhilqBHILQfd"):
            return None
        items = speller.spell(array.array(element._type_, bytes(value)), name)
        kind = f"{speller.module('ctypes')}.{element.__name__}"
        return f"({kind} * len({items})).from_buffer({items})"
    if type(value) is io.BytesIO:
        unread = value.getvalue()[value.tell() :]
        return f"{speller.module('io')}.BytesIO({speller.spell(unread, name) if unread else ''})"
    return None
