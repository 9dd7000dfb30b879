# A planted fault, and a model of the mechanism: tensorsan's bridge, but Python calls Julia through
# the embedding API, which does not adopt the calling thread as a @cfunction does.
include(STANDARD_BRIDGE)

const EVAL_INPUT = 258

function callable(func)
    # A closure is immutable, so it has an address only while something holds it boxed.
    box = Ref{Any}(func)
    push!(CALLED, box)
    address = unsafe_load(Ptr{UInt}(pointer_from_objref(box)))
    call = "c.PYFUNCTYPE(None, c.c_void_p)($(UInt(cglobal(:jl_call0))))($address)"
    code = "lambda c=__import__('ctypes'): $call"
    names = @ccall PyDict_New()::PyPtr
    made = @ccall PyRun_String(code::Cstring, EVAL_INPUT::Cint, names::PyPtr, names::PyPtr)::PyPtr
    return checked(made)
end
