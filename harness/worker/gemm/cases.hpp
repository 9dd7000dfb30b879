#pragma once

#include "core/program/program.hpp"
#include "core/program/runtime_info.hpp"
#include "core/support/random.hpp"

// Makes and changes `multiply` steps for a back end. Pure functions.
namespace tensorsan::gemm {

Step random_case(const RuntimeInfo& backend, Random& random);
// Changes one to three arguments.
void mutate_case(Step& step, const RuntimeInfo& backend, Random& random);
// Takes some of the other's layouts and options, but not its routine or its sizes.
void cross_cases(Step& step, const Step& other, Random& random);

}  // namespace tensorsan::gemm
