#pragma once

#include "supervisor/cli/options.hpp"
#include "supervisor/report/verdict.hpp"

// Each turns the options into a campaign's plan, and runs it.
namespace tensorsan {

Status run_command(const Options& options);
Status check_command(const Options& options);
Status fuzz_command(const Options& options);
Status hunt_command(const Options& options);
Status gate_command(const Options& options);
Status soak_command(const Options& options);
Status accept_command(const Options& options);
Status report_command(const Options& options);
Status replay_command(const Options& options);
Status minimize_command(const Options& options);
Status export_command(const Options& options);
Status list_command(const Options& options);
Status doctor_command(const Options& options);

// The folder whose report the command would replace, or nothing.
std::string report_folder_of(std::string_view command, const Options& options);

}  // namespace tensorsan
