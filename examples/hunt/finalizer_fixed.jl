# finalizer.jl, corrected: the owner is kept as long as the view.
mutable struct Buffer
    data::Ptr{Float64}
    Buffer(count) = finalizer(it -> Libc.free(it.data), new(Libc.calloc(count, 8)))
end

@noinline function weights(count)
    buffer = Buffer(count)
    return unsafe_wrap(Array, buffer.data, count), buffer
end

const view, owner = weights(64)
const initial = zeros(64)
for epoch in 1:7
    sleep(0.1)
    order = ccall(:memcmp, Cint, (Ptr{Cvoid}, Ptr{Cvoid}, Csize_t), initial, view, sizeof(view))
    println("epoch $epoch: ", order == 0 ? "unchanged" : "changed")
end
