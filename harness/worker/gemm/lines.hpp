#pragma once

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/gemm/product.hpp"

namespace tensorsan::gemm {

// The elements whose column minus row lies in [low, high]: all, or a triangle.
struct Band {
  static constexpr int64_t kOpen = int64_t{1} << 40;
  int64_t low = -kOpen;
  int64_t high = kOpen;

  static Band triangle(bool upper, bool with_diagonal = true) {
    const int64_t first = with_diagonal ? 0 : 1;
    return upper ? Band{first, kOpen} : Band{-kOpen, -first};
  }
  Band transposed() const { return {-high, -low}; }
  bool holds(int64_t row, int64_t column) const {
    return low <= column - row && column - row <= high;
  }
};

inline Matrix transposed(Matrix matrix) {
  std::swap(matrix.rows, matrix.columns);
  std::swap(matrix.row_stride, matrix.column_stride);
  return matrix;
}

// Whether walking down columns follows memory better than walking along rows.
inline bool runs_down(const Matrix& matrix) {
  if (matrix.rows == 1 || matrix.columns == 1) return matrix.columns == 1;
  return std::abs(matrix.row_stride) <= std::abs(matrix.column_stride);
}

// The first row of the band in a column, and the one after its last.
inline std::pair<int64_t, int64_t> rows_in(const Matrix& matrix, Band band, int64_t column) {
  return {std::max<int64_t>(column - band.high, 0), std::min(column - band.low + 1, matrix.rows)};
}

}  // namespace tensorsan::gemm
