#pragma once

#include <span>

#include "core/messages/failure.hpp"
#include "core/program/generator.hpp"

namespace tensorsan {

class WorkerState;
struct Job;

// A libFuzzer target. Its inputs are programs, as text, so any of them can be read and replayed.
struct FuzzTarget {
  std::string_view name;
  // Makes a small change, after which the program still parses. An empty program is made anew.
  // `mix.favoured` names the runtimes under test.
  void (*mutate)(Program&, const Mix& mix, Random&);
  // Takes a part of `other` into the program.
  void (*cross_over)(Program&, const Program& other, Random&);
  // Notes the features of the input itself. Those of its outcome are noted as it runs.
  void (*note_features)(const Program&);
  // Null for run_program.
  void (*run)(WorkerState&, const Program&, std::span<const Signature> avoided) = nullptr;
  // For a target whose inputs depend on the job. The job lasts until the next call.
  void (*start_job)(const Job&) = [](const Job&) {};
};

extern const FuzzTarget kDescriptorsTarget;
extern const FuzzTarget kProgramsTarget;
extern const FuzzTarget kGemmTarget;
extern const FuzzTarget kCallsTarget;

}  // namespace tensorsan
