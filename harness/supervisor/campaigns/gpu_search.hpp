#pragma once

#include "supervisor/campaigns/recorder.hpp"

namespace tensorsan {

// Throws InputError if the GPU's scenario is among them.
void refuse_gpu_scenario(const std::vector<std::string>& scenarios);

// For `run streams`, changes the set-up and the plan to those of a search on the GPU.
// Throws InputError if the GPU's scenario or options are mixed with the CPU's.
void adapt_to_gpu(const std::vector<std::string>& scenarios, bool compute_sanitizer, Setup& setup,
                  SearchPlan& plan);

// The GPU's part of a `run` that names no scenario. It has an interpreter of its own.
class GpuSearch {
 public:
  // Takes its share out of `plan`, or says why it is skipped.
  GpuSearch(const Setup& setup, bool compute_sanitizer, SearchPlan& plan, Recorder& recorder);

  void run();

 private:
  std::optional<ForkServer> server_;
  SearchPlan plan_;
  Recorder& recorder_;
};

// For `fuzz gemm`: gives cuBLAS its GPU, and leaves every runtime out. Throws InputError.
void adapt_to_backend(bool compute_sanitizer, Setup& setup);

// The lines of `doctor`.
void describe_gpu(const Setup& setup);

}  // namespace tensorsan
