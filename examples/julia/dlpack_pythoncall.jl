# DLPack.jl with PythonCall in place of tensorsan's bridge. Name the project that has them:
#   JULIA_PROJECT=path/to/project tensorsan check examples/julia/dlpack_pythoncall.jl

# As juliacall does, this makes PythonCall use the interpreter that is already running.
const PYTHON = @ccall dlopen(C_NULL::Ptr{UInt8}, 1::Cint)::Ptr{Cvoid}
Core.eval(Main, :(const __PythonCall_libptr = $PYTHON))
const SOURCES = joinpath(dirname(Base.find_package("PythonCall")), "..", "pysrc")
const IMPORT_JULIACALL = """
import os, sys
os.environ["PYTHON_JULIACALL_INIT"] = "no"
sys.path.insert(0, $(repr(SOURCES)))
import juliacall
"""
@ccall PyRun_SimpleString(IMPORT_JULIACALL::Cstring)::Cint
import DLPack, PythonCall

borrowed(pointer) = PythonCall.pynew(PythonCall.Core.incref(PythonCall.C.PyPtr(pointer)))
handed_over(object) = Ptr{Cvoid}(PythonCall.Core.incref(PythonCall.Core.getptr(object)))

function from_dlpack(source)
    object = borrowed(source)
    tensor = DLPack.DLManagedTensor(object.__dlpack__())
    array = DLPack.unsafe_wrap(tensor, object)
    # DLPack.jl reverses the axes unless the tensor is column-major already.
    kept_order = ndims(array) > 1 && DLPack.is_col_major(DLPack.DLManager(tensor))
    return kept_order ? PermutedDimsArray(array, ndims(array):-1:1) : array
end

const UNCHANGED = PythonCall.pyeval("lambda capsule: capsule", Main)
to_dlpack(array, versioned) = handed_over(DLPack.share(array, UNCHANGED))

callable(func) = handed_over(PythonCall.pyfunc(func))
settle() = PythonCall.GC.gc()
