# Planted faults for `hunt`, each with a clean twin: `julia -t 2 planted.jl NAMES [fixed]`.
# A comment `# NAME: what` marks the line that the report must give for that place.
using Libdl

const FIXED = length(ARGS) > 1
const PYTHON = ENV["LIBPYTHON"]
dlopen(PYTHON, RTLD_GLOBAL)
const Object = Ptr{Cvoid}

function full_tile()
    for columns in 10:12
        c = Matrix{Float32}(undef, 10, columns)  # full_tile: made
        store_tiles!(c)
    end
    # Guarded arrays still grow, reshape and convert as others do.
    grown = append!(zeros(3), 1:1000)
    @assert sum(reshape(grown, 17, 59)) == 500500 && sum(ones(ComplexF32, 2, 2, 2, 2)) == 16
end

@noinline function store_tiles!(c)
    for column in 1:size(c, 2), row in 1:(FIXED ? 10 : 16)
        @inbounds c[(column-1)*10+row] = 1  # full_tile: used
    end
end

mutable struct ManagedTensor
    data::Ptr{Float64}
    device::NTuple{2,Int32}
    rank::Int32
    dtype::Tuple{UInt8,UInt8,UInt16}
    shape::Ptr{Int64}
    strides::Ptr{Int64}
    offset::UInt64
    context::Ptr{Cvoid}
    deleter::Ptr{Cvoid}
end

const roots = Dict{Ptr{Cvoid},Any}()
const SHAPE = [4]
release(managed::Ptr{Cvoid})::Cvoid = (delete!(roots, managed); nothing)

function python(code)
    if ccall((:Py_IsInitialized, PYTHON), Cint, ()) == 0
        ccall((:Py_InitializeEx, PYTHON), Cvoid, (Cint,), 0)
    end
    @assert ccall((:PyRun_SimpleString, PYTHON), Cint, (Cstring,), code) == 0
end

# Appends a view of a new array to Python's `views`.
@noinline function share(; roots_struct, roots_array)
    array = ones(4)
    deleter = @cfunction(release, Cvoid, (Ptr{Cvoid},))
    managed = ManagedTensor(pointer(array), (1, 0), 1, (2, 64, 1), pointer(SHAPE), C_NULL, 0, C_NULL, deleter)
    GC.@preserve managed array begin
        address = pointer_from_objref(managed)
        roots[address] = (roots_struct ? managed : nothing, roots_array ? array : nothing)
        name = Base.unsafe_convert(Ptr{UInt8}, :dltensor)
        capsule = ccall((:PyCapsule_New, PYTHON), Object, (Ptr{Cvoid}, Ptr{UInt8}, Ptr{Cvoid}), address, name, C_NULL)  # struct_not_rooted: shared
        ccall((:PySys_SetObject, PYTHON), Cint, (Cstring, Object), "capsule", capsule)
        python("views.append(numpy.from_dlpack(Producer()))")
    end
end

function train(; roots_struct=true, roots_array=true)
    python("""
    import numpy, sys
    class Producer:
        def __dlpack__(self, **options): return sys.capsule
    views = []
    """)
    for _ in 1:4
        share(; roots_struct, roots_array)
        foreach(identity, [Ref(i) for i in 1:2000])
    end
    python("assert sum(view.sum() for view in views) == 16; views.clear()")
end

struct_not_rooted() = train(roots_struct=FIXED)
array_not_rooted() = train(roots_array=FIXED)

mutable struct Wrapper
    object::Object
end
decref(wrapper) = ccall((:Py_DecRef, PYTHON), Cvoid, (Object,), wrapper.object)  # finalizer_elsewhere: collected
@noinline wrap_list() = (finalizer(decref, Wrapper(ccall((:PyList_New, PYTHON), Object, (Int,), 0))); nothing)

# The twin has the second thread too, but nothing runs there, so nothing may be collected there.
function finalizer_elsewhere()
    python("")
    load() = foreach(identity, [Ref(i) for i in 1:200_000])
    for _ in 1:20
        wrap_list()
        if FIXED
            load()
        else
            Threads.@threads :static for _ in 1:Threads.nthreads()
                Threads.threadid() == 1 || load()
            end
        end
    end
end

for name in split(ARGS[1], ",")
    getfield(Main, Symbol(name))()
end
