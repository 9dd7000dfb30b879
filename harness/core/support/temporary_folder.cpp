#include "core/support/temporary_folder.hpp"

#include <cstdlib>
#include <cstring>
#include <string>

#include "core/support/error.hpp"
#include "core/support/format.hpp"

namespace tensorsan {

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "tensorsan-XXXXXX";
  if (mkdtemp(name.data()) == nullptr)
    throw InputError(text("cannot create {}: {}", name, strerror(errno)));
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace tensorsan
