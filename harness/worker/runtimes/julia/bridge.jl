# A DLPack bridge between Julia and Python that uses the standard library only.
# docs/julia.md describes the four functions that tensorsan calls; it holds the GIL for each.

const PyPtr = Ptr{Cvoid}

struct DLTensor
    data::Ptr{Cvoid}
    device_type::Int32
    device_id::Int32
    ndim::Int32
    code::UInt8
    bits::UInt8
    lanes::UInt16
    shape::Ptr{Int64}
    strides::Ptr{Int64}
    byte_offset::UInt64
end

mutable struct Legacy
    tensor::DLTensor
    context::Ptr{Cvoid}
    deleter::Ptr{Cvoid}
end

mutable struct Versioned
    major::UInt32
    minor::UInt32
    context::Ptr{Cvoid}
    deleter::Ptr{Cvoid}
    flags::UInt64
    tensor::DLTensor
end

const CPU = 1
const READ_ONLY = 1
const TYPES = Main.TensorsanHost.TYPES
const CODES = Main.TensorsanHost.CODES

# Symbols are never collected, and a capsule keeps only a pointer to its name.
const NAMES = (:dltensor, :dltensor_versioned)
const USED_NAMES = (:used_dltensor, :used_dltensor_versioned)

# Finalizers are held off while a thread has a SpinLock, so they may take it too.
const LOCK = Threads.SpinLock()

# Python code may wait for the GIL, whose holder may be waiting for this thread to let it collect.
function call_python(func::Ptr{Cvoid}, first::PyPtr, second::PyPtr, third::PyPtr)
    state = @ccall jl_gc_safe_enter()::Int8
    result = ccall(func, PyPtr, (PyPtr, PyPtr, PyPtr), first, second, third)
    @ccall jl_gc_safe_leave(state::Int8)::Cvoid
    return result
end

call_python(func, argument) = call_python(func, argument, C_NULL, C_NULL)
decref(object::PyPtr) = call_python(cglobal(:Py_DecRef), object)
checked(object::PyPtr) = object == C_NULL ? error("Python raised an exception") : object

is_unused(capsule::PyPtr, versioned::Bool) =
    @ccall(PyCapsule_IsValid(capsule::PyPtr, NAMES[1+versioned]::Cstring)::Cint) != 0
content_of(capsule::PyPtr, versioned::Bool) =
    @ccall PyCapsule_GetPointer(capsule::PyPtr, NAMES[1+versioned]::Cstring)::Ptr{Cvoid}

## From Julia to Python

struct Export
    managed::Union{Legacy,Versioned}
    layout::Vector{Int64}
    storage::Any
end

# What each consumer can still see, by the address of the struct that it was given.
const EXPORTS = Dict{Ptr{Cvoid},Any}()

root(address, exported::Export) = @lock LOCK EXPORTS[address] = exported

# It may be called on any thread, with or without the GIL; @cfunction adopts a strange thread.
function delete_export(address::Ptr{Cvoid})
    @lock LOCK delete!(EXPORTS, address)
    return nothing
end

function destroy_capsule(capsule::PyPtr)
    is_unused(capsule, false) && delete_export(content_of(capsule, false))
    is_unused(capsule, true) && delete_export(content_of(capsule, true))
    return nothing
end

# What owns an array's elements, even after the array is resized.
function pinned_storage(array)
    parent(array) === array || return pinned_storage(parent(array))
    # Before Julia 1.11 a vector owns them itself, and cannot be resized once it was reshaped.
    return VERSION >= v"1.11" ? array.ref.mem : reshape(array, length(array), 1)
end

deleter() = @cfunction(delete_export, Cvoid, (Ptr{Cvoid},))

function new_capsule(address::Ptr{Cvoid}, versioned::Bool)
    destructor = @cfunction(destroy_capsule, Cvoid, (PyPtr,))
    name = NAMES[1+versioned]
    capsule =
        @ccall PyCapsule_New(address::Ptr{Cvoid}, name::Cstring, destructor::Ptr{Cvoid})::PyPtr
    capsule == C_NULL && delete_export(address)
    return checked(capsule)
end

function to_dlpack(array, versioned)
    settle()
    rank = ndims(array)
    layout = Int64[reverse(size(array))..., reverse(strides(array))...]
    storage = pinned_storage(array)
    code, bits = CODES[eltype(array)]
    shape = pointer(layout)
    tensor = DLTensor(pointer(array), CPU, 0, rank, code, bits, 1, shape, shape + 8rank, 0)
    managed = versioned ? Versioned(1, 3, C_NULL, deleter(), 0, tensor) :
              Legacy(tensor, C_NULL, deleter())
    address = pointer_from_objref(managed)
    root(address, Export(managed, layout, storage))
    return new_capsule(address, versioned)
end

## From Python to Julia

# Foreign memory whose strides an Array cannot have. The first element is `memory[first]`.
struct Strided{T,N} <: AbstractArray{T,N}
    memory::Vector{T}
    first::Int
    size::NTuple{N,Int}
    strides::NTuple{N,Int}
end

position(array::Strided, at) = array.first + sum((at .- 1) .* array.strides; init = 0)
Base.size(array::Strided) = array.size
Base.strides(array::Strided) = array.strides
Base.parent(array::Strided) = array.memory
Base.elsize(::Type{<:Strided{T}}) where {T} = sizeof(T)
Base.unsafe_convert(::Type{Ptr{T}}, array::Strided{T}) where {T} =
    pointer(array.memory, array.first)
Base.getindex(array::Strided{T,N}, at::Vararg{Int,N}) where {T,N} =
    array.memory[position(array, at)]
Base.setindex!(array::Strided{T,N}, value, at::Vararg{Int,N}) where {T,N} =
    array.memory[position(array, at)] = value

struct Import
    address::Ptr{Cvoid}
    deleter::Ptr{Cvoid}
    bytes::Int
end

# Imports whose arrays have died. A finalizer runs on whichever thread collects, perhaps without
# the GIL and perhaps while the GIL's holder waits, so it leaves the deleter to `settle`.
const RELEASED = Import[]
const FOREIGN_BYTES = Ref(0)
const NEXT_COLLECTION = Ref(0)
const HEADROOM = 256 * 2^20

release_later(imported::Import) = @lock LOCK push!(RELEASED, imported)
give_back(imported::Import) =
    imported.deleter == C_NULL || call_python(imported.deleter, imported.address)

function settle()
    while (imported = @lock LOCK isempty(RELEASED) ? nothing : pop!(RELEASED)) !== nothing
        FOREIGN_BYTES[] -= imported.bytes
        give_back(imported)
    end
    NEXT_COLLECTION[] = min(NEXT_COLLECTION[], 2FOREIGN_BYTES[] + HEADROOM)
end

# The collector sees only our small wrappers, so we count what lies behind them.
function collect_under_pressure()
    for full in (false, true)
        FOREIGN_BYTES[] <= max(NEXT_COLLECTION[], HEADROOM) && return
        GC.gc(full)
        settle()
    end
    NEXT_COLLECTION[] = 2FOREIGN_BYTES[] + HEADROOM
end

function request_capsule(source::PyPtr)
    method = checked(@ccall PyObject_GetAttrString(source::PyPtr, "__dlpack__"::Cstring)::PyPtr)
    nothing_else = @ccall PyTuple_New(0::Int)::PyPtr
    keywords =
        @ccall Py_BuildValue("{s(ii)}"::Cstring; "max_version"::Cstring, 1::Cint, 3::Cint)::PyPtr
    capsule = call_python(cglobal(:PyObject_Call), method, nothing_else, keywords)
    type_error = unsafe_load(cglobal(:PyExc_TypeError, PyPtr))
    if capsule == C_NULL && @ccall(PyErr_ExceptionMatches(type_error::PyPtr)::Cint) != 0
        @ccall PyErr_Clear()::Cvoid
        capsule = call_python(cglobal(:PyObject_Call), method, nothing_else, C_NULL)
    end
    foreach(decref, (keywords, nothing_else, method))
    return checked(capsule)
end

mark_used(capsule::PyPtr, versioned::Bool) =
    @ccall PyCapsule_SetName(capsule::PyPtr, USED_NAMES[1+versioned]::Cstring)::Cint

function read_managed(address, versioned)
    versioned || return unsafe_load(Ptr{Legacy}(address))
    unsafe_load(Ptr{UInt32}(address)) == 1 || error("it is of another major version")
    managed = unsafe_load(Ptr{Versioned}(address))
    managed.flags & READ_ONLY == 0 || error("a Julia array cannot be read-only")
    return managed
end

# An array on the tensor's memory, which does not yet keep that memory alive.
function wrap(tensor::DLTensor)
    tensor.device_type == CPU || error("it is on another device")
    T = tensor.lanes == 1 ? get(TYPES, (Int(tensor.code), Int(tensor.bits)), nothing) : nothing
    T === nothing && error("Julia has no such type")
    rank = Int(tensor.ndim)
    reversed(numbers) = ntuple(axis -> unsafe_load(numbers, rank + 1 - axis), rank)
    dims = reversed(tensor.shape)
    prod(dims) == 0 && return Array{T}(undef, dims)
    data = Ptr{T}(tensor.data + tensor.byte_offset)
    UInt(data) % Base.datatype_alignment(T) == 0 || error("it is misaligned")
    compact = Base.size_to_strides(1, dims...)
    steps = tensor.strides == C_NULL ? compact : reversed(tensor.strides)
    steps == compact && return unsafe_wrap(Array, data, dims)
    below = above = 0
    for (extent, step) in zip(dims, steps)
        step < 0 ? (below -= (extent - 1) * step) : (above += (extent - 1) * step)
    end
    memory = unsafe_wrap(Array, data - below * sizeof(T), below + 1 + above)
    return Strided(memory, below + 1, dims, steps)
end

# From Julia 1.11 a reshaped array keeps only the Memory of the original alive.
owner_of(array::Array) = VERSION >= v"1.11" ? array.ref.mem : array
owner_of(array::Strided) = owner_of(array.memory)

keep_alive(owner, imported::Import, source) = finalizer(_ -> release_later(imported), owner)

function from_dlpack(source)
    settle()
    collect_under_pressure()
    capsule = request_capsule(source)
    try
        versioned = is_unused(capsule, true)
        versioned || is_unused(capsule, false) || error("not an unused DLPack capsule")
        address = content_of(capsule, versioned)
        managed = read_managed(address, versioned)
        array = wrap(managed.tensor)
        mark_used(capsule, versioned)
        imported = Import(address, managed.deleter, sizeof(owner_of(array)))
        FOREIGN_BYTES[] += imported.bytes
        isempty(array) ? release_later(imported) : keep_alive(owner_of(array), imported, source)
        return array
    finally
        decref(capsule)
    end
end

## Calls from Python

struct PyMethodDef
    name::Cstring
    method::Ptr{Cvoid}
    flags::Cint
    doc::Ptr{UInt8}
end

const METH_NOARGS = 4
const METHOD = Ref{PyMethodDef}()
const CALLED = Any[]

function call_function(number::PyPtr, ::PyPtr)
    CALLED[@ccall PyLong_AsLong(number::PyPtr)::Clong]()
    return @ccall Py_BuildValue(""::Cstring)::PyPtr
end

function callable(func)
    entry = @cfunction(call_function, PyPtr, (PyPtr, PyPtr))
    METHOD[] = PyMethodDef(Base.unsafe_convert(Cstring, :julia), entry, METH_NOARGS, C_NULL)
    number = checked(@ccall PyLong_FromLong(length(push!(CALLED, func))::Clong)::PyPtr)
    made = @ccall PyCFunction_NewEx(METHOD::Ref{PyMethodDef}, number::PyPtr, C_NULL::PyPtr)::PyPtr
    decref(number)
    return checked(made)
end
