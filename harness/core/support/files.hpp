#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace tensorsan {

// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();
  int get() const { return number_; }

 private:
  int number_;
};

// Throws InputError if the file cannot be read or is larger than `limit` bytes.
std::string read_file(const std::filesystem::path& path, size_t limit);

// Empty if it cannot be read, as when a process under /proc has just gone.
std::string read_file_or_nothing(const std::filesystem::path& path);

// A reader sees the old content or the new, even after a kill or on a full disk.
void write_atomically(const std::filesystem::path& path, std::string_view content);

bool write_all(int descriptor, std::string_view bytes);

}  // namespace tensorsan
