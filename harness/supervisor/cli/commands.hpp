#pragma once

#include "supervisor/cli/options.hpp"
#include "supervisor/processes/fork_server.hpp"

namespace tensorsan {

enum class Status { clean = 0, found = 1, bad_input = 2, internal_error = 3 };

// search_commands.cpp
Status run_command(const Options& options);
Status check_command(const Options& options);
// fuzz_command.cpp
Status fuzz_command(const Options& options);
// gate_command.cpp, soak_command.cpp
Status gate_command(const Options& options);
Status soak_command(const Options& options);
// stored_commands.cpp
Status report_command(const Options& options);
Status accept_command(const Options& options);
// reproducer_commands.cpp
Status replay_command(const Options& options);
Status minimize_command(const Options& options);
// export_command.cpp
Status export_command(const Options& options);
// hunt_commands.cpp
Status hunt_command(const Options& options);
bool is_hunt_reproducer(const std::string& path);
Status replay_hunt_command(const Options& options);
Status minimize_hunt_command(const Options& options);
// information_commands.cpp
Status list_command(const Options& options);
Status doctor_command(const Options& options);

// Starts `python` with what the program needs. Throws InputError if some of that is missing.
std::unique_ptr<ForkServer> start_for(const Program& program, const Options& options,
                                      const std::string& python);

// How to replay the reproducer at `path`, as the user started us.
std::string replay_line(const std::string& path, const std::string& python,
                        const std::string& julia = {});

}  // namespace tensorsan
