#pragma once

namespace tensorsan::julia {

// Julia writes new machine code through a file, which a forked child would share with its parent.
// From now on each child gets its own. Call it once Julia has started.
void keep_code_memory_private();

}  // namespace tensorsan::julia
