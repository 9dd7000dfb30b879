#include <dlfcn.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "core/support/files.hpp"
#include "supervisor/findings/location.hpp"
#include "supervisor/processes/elf_file.hpp"

namespace tensorsan {
namespace {

template <typename Number>
[[gnu::noinline]] Number doubled(Number value) {
  return value + value;
}

Frame frame_in(void* function) {
  Dl_info info{};
  dladdr(function, &info);
  return {std::filesystem::read_symlink("/proc/self/exe"),
          uintptr_t(function) + 1 - uintptr_t(info.dli_fbase)};
}

TEST(Locations, NamesDropWhatACompilerAdds) {
  const std::pair<const char*, const char*> cases[] = {
      {"sgemm_kernel_HASWELL", "sgemm_kernel_HASWELL"},
      {"pack_rows.constprop.0.isra.0", "pack_rows"},
      {"_ZN3lib4copyEPKfPfl.cold", "lib::copy"},
      {"_ZN3lib12_GLOBAL__N_14readIfEEPvPKc", "lib::read"},
      {"_ZN3lib12_GLOBAL__N_14readIfTnDaXadL_Z4wrapEEEEPvPKc", "lib::read"},
      {"_ZNK3lib5Owner7releaseEv", "lib::Owner::release"},
      {"_ZZN3lib4walkEiENKUliE0_clEi", "lib::walk"},
      {"_ZZN3lib4walkEiENK3$_1clEi", "lib::walk"},
      {"_ZZNK3lib4Tree4walkEiENKUliE0_clEi", "lib::Tree::walk"},
      {"_ZN3lib4walk17h0123456789abcdefE", "lib::walk"},
  };
  for (const auto& [symbol, name] : cases) EXPECT_EQ(plain_function_name(symbol), name) << symbol;
}

TEST(Locations, InnermostTestedFrameNamesTheFault) {
  const Frame own = frame_in(reinterpret_cast<void*>(&doubled<int>));
  Failure failure;
  failure.places = {Place(Role::used, 0, {{"/lib/libc.so.6", 1}, {"/bin/python3.13", 1}, own})};
  EXPECT_EQ(fault_location(failure), (Location{"tensorsan_unit_tests", "tensorsan::doubled"}));
  EXPECT_EQ(location_of(frame_in(reinterpret_cast<void*>(&doubled<double>))), location_of(own));
  EXPECT_TRUE(defines_function(own.module, "tensorsan::doubled"));
  EXPECT_FALSE(defines_function(own.module, "other::doubled"));
}

TEST(Locations, DamagedLibraryHasNoFunctions) {
  const Frame own = frame_in(reinterpret_cast<void*>(&doubled<int>));
  const std::string whole = read_file_or_nothing(own.module);
  for (const size_t length : {0, 3, 64, 4096}) {
    const std::string path = testing::TempDir() + "cut-" + std::to_string(length);
    write_atomically(path, whole.substr(0, length));
    EXPECT_EQ(function_at(path, own.offset).name, "");
    std::filesystem::remove(path);
  }
}

}  // namespace
}  // namespace tensorsan
