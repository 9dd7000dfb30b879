# A planted fault, and a model of the mechanism: tensorsan's bridge, but each wrapper also owns a
# reference to its Python tensor, and its finalizer drops that at once.
include(STANDARD_BRIDGE)

function keep_alive(owner, imported::Import, source)
    @ccall Py_IncRef(source::PyPtr)::Cvoid
    finalizer(owner) do _
        decref(source)
        release_later(imported)
    end
end
