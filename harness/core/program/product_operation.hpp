#pragma once

#include <array>
#include <string_view>

#include "core/program/operation.hpp"

// The `multiply` operation: C = alpha * A * B + beta * C, through one routine of one back end.
namespace tensorsan {

inline constexpr int64_t kLongestSide = 1 << 20;
inline constexpr int64_t kLongestStride = (int64_t{1} << 32) + 64;

enum class Form {
  matrices,   // (m x k) (k x n)
  vector,     // (m x k) (k)
  dot,        // (k) (k)
  own_square  // A times its own transpose: (m x k) (k x m)
};

enum class Structure { general, symmetric, hermitian };

struct Routine {
  std::string_view name;
  Form form;
  bool is_blas;
  bool scales;                               // It takes alpha and beta.
  Structure structure = Structure::general;  // Of A; of C for Form::own_square.
  bool is_batched = false;
};

inline constexpr std::array kRoutines = {
    Routine{"gemm", Form::matrices, true, true},
    Routine{"gemv", Form::vector, true, true},
    Routine{"dot", Form::dot, true, false},
    Routine{"syrk", Form::own_square, true, true, Structure::symmetric},
    Routine{"symm", Form::matrices, true, true, Structure::symmetric},
    Routine{"hemm", Form::matrices, true, true, Structure::hermitian},
    Routine{"symv", Form::vector, true, true, Structure::symmetric},
    Routine{"hemv", Form::vector, true, true, Structure::hermitian},
    Routine{"matmul", Form::matrices, false, false, Structure::general, true},
    Routine{"mm", Form::matrices, false, false},
    Routine{"addmm", Form::matrices, false, true},
    Routine{"bmm", Form::matrices, false, false, Structure::general, true},
    Routine{"baddbmm", Form::matrices, false, true, Structure::general, true},
    Routine{"mv", Form::vector, false, false},
    Routine{"addmv", Form::vector, false, true},
    Routine{"inner", Form::dot, false, false},
    Routine{"gram", Form::own_square, false, false, Structure::general, true},
};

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
  kTrans,
  kPad,
  kInc,
  kFlip,
  kBatchAxis,
  kOffset,
  kEndOfFirstOperand
};
inline constexpr int kPerOperand = kEndOfFirstOperand - kTrans;
constexpr int of_operand(Argument argument, int operand) {
  return argument + operand * kPerOperand;
}
}  // namespace product

const Operation& multiply_operation();

}  // namespace tensorsan
