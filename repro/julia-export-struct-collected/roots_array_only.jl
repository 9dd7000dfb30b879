# A planted fault, and a model of the mechanism: tensorsan's bridge, but an export keeps its array,
# shape and strides alive, and not the struct that the consumer holds.
include(STANDARD_BRIDGE)

root(address, exported::Export) = @lock LOCK EXPORTS[address] = (exported.layout, exported.storage)
