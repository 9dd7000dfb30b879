# Loaded before a hunted Julia script: forces collections while it runs.
module TensorsanCollector

const IDLE, COLLECTING, STOPPED = 0, 1, 2
const state = Threads.Atomic{Int}(IDLE)
const defers_finalizers = Ref(false)

function collect_now(is_full::Cint)::Cvoid
    Threads.atomic_cas!(state, IDLE, COLLECTING) == IDLE || return
    # A program with one thread may count on its finalizers running there.
    if Threads.nthreads() == 1 && !defers_finalizers[]
        GC.enable_finalizers(false)
        defers_finalizers[] = true
    end
    GC.gc(is_full != 0)
    state[] = IDLE
    return
end

print_stack()::Cvoid = ccall(:jlbacktracet, Cvoid, (Any,), current_task())

atexit() do
    while Threads.atomic_cas!(state, IDLE, STOPPED) == COLLECTING
        GC.safepoint()
    end
end

precompile(collect_now, (Cint,))
precompile(print_stack, ())
ccall(:tensorsan_hunt_start_collector, Cvoid, (Ptr{Cvoid}, Ptr{Cvoid}),
    @cfunction(collect_now, Cvoid, (Cint,)), @cfunction(print_stack, Cvoid, ()))

end
