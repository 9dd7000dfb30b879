# DLPack.jl with PyCall in place of tensorsan's bridge. Name the project that has them:
#   JULIA_PROJECT=path/to/project tensorsan check examples/julia/dlpack_pycall.jl

# A precompiled PyCall is tied to one libpython; from source it uses the running interpreter.
import Dates, Libdl, LinearAlgebra, Printf, Serialization, UUIDs
let field = Base.fieldindex(Base.JLOptions, :use_compiled_modules)
    unsafe_store!(cglobal(:jl_options, Int8) + fieldoffset(Base.JLOptions, field), 0)
end
import DLPack, PyCall

handed_over(object) = Ptr{Cvoid}(PyCall.pyincref_(PyCall.PyPtr(object)))

function from_dlpack(source)
    object = PyCall.pyincref(PyCall.PyPtr(source))
    tensor = DLPack.DLManagedTensor(PyCall.pycall(object."__dlpack__", PyCall.PyObject))
    array = DLPack.unsafe_wrap(tensor, object)
    # DLPack.jl reverses the axes unless the tensor is column-major already.
    kept_order = ndims(array) > 1 && DLPack.is_col_major(DLPack.DLManager(tensor))
    return kept_order ? PermutedDimsArray(array, ndims(array):-1:1) : array
end

function to_dlpack(array, versioned)
    # Through a list, since PyCall would turn a capsule that is returned into a pointer.
    list = PyCall.pycall(PyCall.pybuiltin("list"), PyCall.PyObject)
    DLPack.share(array, list."append")
    return handed_over(PyCall.pycall(list."pop", PyCall.PyObject))
end

callable(func) = handed_over(PyCall.pyfunction(func))
