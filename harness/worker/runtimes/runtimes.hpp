#pragma once

#include <memory>
#include <string>

#include "worker/model/runtime.hpp"

namespace tensorsan {

// Our own producer and consumer, on guarded memory.
std::unique_ptr<Runtime> make_native_runtime();

// A library behind a tensorsan.Adapter.
std::unique_ptr<Runtime> make_adapter_runtime(const py::Ref& adapter);

// A shared object that implements tensorsan/library.h. Throws InputError if it does not.
std::unique_ptr<Runtime> make_plugin_runtime(const std::string& path);

}  // namespace tensorsan
