# A planted fault, and a model of the mechanism: tensorsan's bridge, but it leaves it to Julia to
# decide when to collect.
include(STANDARD_BRIDGE)

collect_under_pressure() = nothing
