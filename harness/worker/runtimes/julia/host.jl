# The Julia side of the `julia` runtime: real arrays, kept in numbered slots, and the bridge that
# takes them to and from Python. runtime.cpp calls the functions below `serve` by name.
#
# A Julia array's axes are a tensor's in reverse, so that column-major memory is row-major there.
module TensorsanHost

const ROOTS = Any[]
# Everything that was put in a slot, to tell when it has died.
const TRACKED = WeakRef[]
const TRACKED_LOCK = Threads.SpinLock()
const BRIDGE = Ref{Module}()

# By DLPack's type code and width.
const TYPES = Dict{Tuple{Int,Int},DataType}(
    (0, 8) => Int8, (0, 16) => Int16, (0, 32) => Int32, (0, 64) => Int64,
    (1, 8) => UInt8, (1, 16) => UInt16, (1, 32) => UInt32, (1, 64) => UInt64,
    (2, 16) => Float16, (2, 32) => Float32, (2, 64) => Float64,
    (5, 64) => ComplexF32, (5, 128) => ComplexF64, (6, 8) => Bool,
)
const CODES = IdDict{DataType,Tuple{Int,Int}}(type => code for (code, type) in TYPES)

# Julia interprets this code, since compiling it for each type and rank takes far longer.
const MOST_AXES = 6
const MOST_LOOPED = 64

# Returns how many numbers it left in `reply`; or -1, and then `reply` holds a message.
# An operation answers with a Vector{Int}; anything else means no answer.
function serve(name::Cstring, numbers::Ptr{Int}, count::Int, reply::Ptr{Int}, room::Int)::Int
    try
        operation = getfield(TensorsanHost, Symbol(unsafe_string(name)))
        answer = operation(unsafe_wrap(Vector{Int}, numbers, count)...)
        answer isa Vector{Int} || return 0
        length(answer) <= room || error("it has too many axes")
        GC.@preserve answer unsafe_copyto!(reply, pointer(answer), length(answer))
        return length(answer)
    catch failure
        message = reason(failure)
        @ccall strncpy(reply::Ptr{Int}, message::Ptr{UInt8}, (8room - 1)::Csize_t)::Ptr{Cvoid}
        return -1
    end
end

# Interpreting showerror would take longer than a whole program.
reason(failure) = String(nameof(typeof(failure)))
reason(failure::Union{ErrorException,ArgumentError}) = String(failure.msg)
reason(failure::MethodError) = "no method of $(failure.f) for $(map(typeof, failure.args))"

entry() = @cfunction(serve, Int, (Cstring, Ptr{Int}, Int, Ptr{Int}, Int))

text_at(address) = unsafe_string(Ptr{UInt8}(address))
copy_bytes(to, from, count) = unsafe_copyto!(Ptr{UInt8}(to), Ptr{UInt8}(from), count)
bridge(name) = getfield(BRIDGE[], name)
bridge_has(name) = isdefined(BRIDGE[], name)

# Returns where the slots are and what an empty one holds, so that C++ can empty one by itself.
function make_slots(count)
    fill!(resize!(ROOTS, count), nothing)
    return [Int(pointer(ROOTS)), unsafe_load(Ptr{Int}(pointer(ROOTS)))]
end

function load_bridge(file, standard_file)
    BRIDGE[] = Core.eval(Main, :(module TensorsanBridge
    const STANDARD_BRIDGE = $(text_at(standard_file))
    end))
    try
        Base.include(BRIDGE[], text_at(file))
    catch failure
        error(sprint(showerror, failure))
    end
end

abilities() = Int[bridge_has(name) for name in (:from_dlpack, :to_dlpack, :callable)]

function callable(work)
    run() = ccall(Ptr{Cvoid}(work), Cvoid, ())
    return [Int(bridge(:callable)(run))]
end

function storage_of(array)
    parent(array) === array || return storage_of(parent(array))
    # From Julia 1.11 an Array is a view of a Memory. All empty ones share theirs.
    has_memory = array isa Array && hasfield(typeof(array), :ref) && !isempty(array)
    return has_memory ? array.ref.mem : array
end

function keep(slot, array)
    # An array that cannot be described is refused here.
    strides(array), pointer(array), CODES[eltype(array)]
    ROOTS[slot] = array
    reference = WeakRef(storage_of(array))
    @lock TRACKED_LOCK push!(TRACKED, reference)
end

function within_limit(array)
    ndims(array) <= MOST_AXES || error("it has too many axes to interpret")
    return array
end

function loopable(slot)
    length(ROOTS[slot]) <= MOST_LOOPED || error("it has too many elements to interpret")
    return within_limit(ROOTS[slot])
end

function create(slot, code, bits, data, shape...)
    length(shape) <= MOST_AXES || error("it has too many axes to interpret")
    array = Array{TYPES[(code, bits)]}(undef, reverse(shape))
    GC.@preserve array copy_bytes(pointer(array), data, sizeof(array))
    keep(slot, array)
end

function describe(slot)
    array = ROOTS[slot]
    layout = (reverse(size(array))..., reverse(strides(array))...)
    return Int[reinterpret(Int, pointer(array)), CODES[eltype(array)]..., layout...]
end

from_dlpack(slot, source) = keep(slot, bridge(:from_dlpack)(Ptr{Cvoid}(source)))
to_dlpack(slot, versioned) = [Int(bridge(:to_dlpack)(ROOTS[slot], versioned == 1))]

function view_along(slot, array, axis, key)
    keys = Any[Colon() for _ in 1:ndims(within_limit(array))]
    keys[end-axis] = key
    keep(slot, view(array, keys...))
end

function slice(slot, source, axis, start, stop, step)
    view_along(slot, ROOTS[source], axis, step == 1 ? (start+1:stop) : (start+1:step:stop))
end

index(slot, source, axis, at) = view_along(slot, ROOTS[source], axis, at + 1)

function flip(slot, source, axis)
    array = ROOTS[source]
    view_along(slot, array, axis, size(array, ndims(array) - axis):-1:1)
end

function transpose(slot, source, first, second)
    order = Base.collect(1:ndims(within_limit(ROOTS[source])))
    order[end-first], order[end-second] = order[end-second], order[end-first]
    keep(slot, PermutedDimsArray(ROOTS[source], order))
end

function reshape(slot, source, shape...)
    keep(slot, Base.reshape(within_limit(ROOTS[source]), reverse(shape)))
end

copy(slot, source) = keep(slot, Base.collect(loopable(source)))

function read(source, into)
    values = Base.collect(loopable(source))
    GC.@preserve values copy_bytes(into, pointer(values), sizeof(values))
end

function write(source, last_only, value)
    array = loopable(source)
    last_only == 1 ? (array[size(array)...] = value) : fill!(array, value)
    return nothing
end

function resize(source, count)
    # Julia leaves it to the user to keep views of a vector that shrinks within bounds.
    count >= length(ROOTS[source]) || error("it only grows")
    resize!(ROOTS[source], count)
    return nothing
end

collect(full) = GC.gc(full == 1)

# Overwrites the first free cells of every pool, where a collection has just left its dead.
function churn()
    for size in 16:16:2000, _ in 1:(size < 256 ? 2048 : 16)
        filler = @ccall jl_alloc_string((size - 1)::Csize_t)::Ref{String}
        @ccall memset(filler::Ptr{UInt8}, 0xa5::Cint, (size - 1)::Csize_t)::Ptr{Cvoid}
    end
end

function survivors()
    bridge_has(:settle) && bridge(:settle)()
    return [@lock TRACKED_LOCK length(filter!(reference -> reference.value !== nothing, TRACKED))]
end

forget_survivors() = (@lock TRACKED_LOCK empty!(TRACKED); nothing)

end
