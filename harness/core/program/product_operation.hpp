#pragma once

#include <array>
#include <string_view>

#include "core/program/operation.hpp"

// The `multiply` operation: C = alpha * A * B + beta * C, through one routine of one back end.
// core/gemm/routines.hpp lists the routines.
namespace tensorsan {

inline constexpr int64_t kLongestSide = 1 << 20;
inline constexpr int64_t kLongestStride = (int64_t{1} << 32) + 64;

inline constexpr std::array<std::string_view, 9> kProductDTypes = {
    "float32",  "float64", "complex64", "complex128", "float16",
    "bfloat16", "int8",    "int32",     "int64"};

inline constexpr std::array<std::string_view, 4> kTensorBackends = {"numpy", "torch", "aten",
                                                                    "eigen"};

// Positions among a step's arguments, because looking them up by name would cost more than the
// call. Those from kTrans on come three times: for A, B and C.
namespace product {
enum Argument {
  kRoutine,
  kDType,
  kM,
  kN,
  kK,
  kBatch,
  kAlpha,
  kBeta,
  kOrder,
  kApi,
  kSide,
  kTriangle,
  kGuard,
  kThreads,
  kCalls,
  kFill,
  kDiagonal,
  kBelow,
  kAbove,
  kLetters,
  kValues,
  kAlias,
  kResult,
  kTrans,
  kPad,
  kInc,
  kFlip,
  kBatchAxis,
  kOffset,
  kEndOfFirstOperand
};
// In the order of the arguments' words.
enum Trans { kPlain, kTransposed, kConjugated };
enum BatchAxis { kOuter, kMiddle, kInner, kShared };
enum class Values { small, wide, infinite, denormal };

inline constexpr int kPerOperand = kEndOfFirstOperand - kTrans;
constexpr int of_operand(Argument argument, int operand) {
  return argument + operand * kPerOperand;
}
inline constexpr std::array kSides = {kM, kN, kK};

}  // namespace product

const Operation& multiply_operation();

}  // namespace tensorsan
