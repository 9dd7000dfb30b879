#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "core/support/files.hpp"
#include "supervisor/processes/installation.hpp"

namespace tensorsan {

// Starts a process in a group of its own, which dies with the calling thread. Its stdout and
// stderr go to `log`, and `socket`, unless -1, becomes its descriptor 3.
pid_t spawn(const Launch& launch, int log, int socket = -1);

// As execve takes them.
std::vector<char*> pointers_to(const std::vector<std::string>& strings);

// What a short command printed.
std::string output_of(const std::vector<std::string>& arguments);

Descriptor memory_file();
std::string contents_of(const Descriptor& file);
std::string describe_status(int status);

struct Activity {
  double cpu_seconds = 0;
  size_t resident_bytes = 0;
  bool is_asleep = true;  // No thread runs, waits for a processor or a disk, or is stopped.
  std::vector<pid_t> threads;
};
// Of a process and its children.
Activity activity_of(pid_t process);

// Set by SIGINT, SIGTERM and SIGHUP. Long waits look at it.
void catch_interrupts();
bool is_interrupted();

}  // namespace tensorsan
