#include "worker/runtimes/julia/code_memory.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "core/support/files.hpp"
#include "core/support/strings.hpp"

namespace tensorsan::julia {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCodeFile = "julia-codegen";
constexpr const char* kCodeFilePath = "/memfd:julia-codegen";

void require(bool worked) {
  if (!worked) std::abort();
}

void replace(int descriptor, const Descriptor& own) {
  require(dup3(own.get(), descriptor, O_CLOEXEC) >= 0);
}

// Where the kernel forbids writing to /proc/self/mem, Julia maps one file twice instead.
void copy_code_file(int descriptor) {
  struct stat shared = {};
  const Descriptor own(memfd_create(kCodeFile, MFD_CLOEXEC));
  require(fstat(descriptor, &shared) == 0 && ftruncate(own.get(), shared.st_size) == 0);
  // The file is mostly a hole.
  for (off_t begin = 0; (begin = lseek(descriptor, begin, SEEK_DATA)) >= 0;) {
    std::string bytes(lseek(descriptor, begin, SEEK_HOLE) - begin, '\0');
    require(pread(descriptor, bytes.data(), bytes.size(), begin) == ssize_t(bytes.size()));
    require(pwrite(own.get(), bytes.data(), bytes.size(), begin) == ssize_t(bytes.size()));
    begin += off_t(bytes.size());
  }
  const std::string mappings = read_file_or_nothing("/proc/self/maps");
  for (const std::string_view line : split(mappings, "\n")) {
    if (line.find(kCodeFilePath) == line.npos) continue;
    const auto fields = words_of(line);
    const auto bounds = split(fields[0], "-");
    const uintptr_t begin = *parse_number<uintptr_t>(bounds[0], 16);
    const uintptr_t end = *parse_number<uintptr_t>(bounds[1], 16);
    const int access = (fields[1][0] == 'r' ? PROT_READ : 0) |
                       (fields[1][1] == 'w' ? PROT_WRITE : 0) |
                       (fields[1][2] == 'x' ? PROT_EXEC : 0);
    const int sharing = fields[1][3] == 's' ? MAP_SHARED : MAP_PRIVATE;
    require(mmap(reinterpret_cast<void*>(begin), end - begin, access, sharing | MAP_FIXED,
                 own.get(), *parse_number<off_t>(fields[2], 16)) != MAP_FAILED);
  }
  replace(descriptor, own);
}

int memory_descriptor = -1;
int file_descriptor = -1;

}  // namespace

void keep_code_memory_private() {
  for (const auto& entry : fs::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    const std::string target = fs::read_symlink(entry, closed);
    const int number = *parse_number<int>(entry.path().filename().string());
    if (target.starts_with("/proc/") && target.ends_with("/mem")) memory_descriptor = number;
    if (target.starts_with(kCodeFilePath)) file_descriptor = number;
  }
  pthread_atfork(nullptr, nullptr, [] {
    if (file_descriptor >= 0) copy_code_file(file_descriptor);
    if (memory_descriptor < 0) return;
    replace(memory_descriptor, Descriptor(open("/proc/self/mem", O_RDWR | O_CLOEXEC)));
  });
}

}  // namespace tensorsan::julia
