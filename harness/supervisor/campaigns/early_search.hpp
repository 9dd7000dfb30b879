#pragma once

#include <memory>

#include "supervisor/campaigns/campaign.hpp"

namespace tensorsan {

// Like start_server. The first start in an environment compiles the C++ runtimes, which takes about
// a minute; the Python ones are searched meanwhile, on top of the plan's own time.
std::unique_ptr<ForkServer> start_server_while_searching(const Setup& setup, const SearchPlan& plan,
                                                         Recorder& recorder);

}  // namespace tensorsan
