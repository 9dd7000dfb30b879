#include "core/calls/input_values.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/calls/steps.hpp"
#include "core/support/random.hpp"
#include "core/values/values.hpp"

namespace tensorsan::calls {
namespace {

int part_size(const DType& dtype) {
  return dtype.encoding == Encoding::complex ? dtype.size / 2 : dtype.size;
}

bool is_half(const DType& dtype) {
  return part_size(dtype) == 2 && dtype.encoding != Encoding::brain;
}

double largest_float(const DType& dtype) {
  if (is_half(dtype)) return 65504;
  return part_size(dtype) <= 4 ? 0x1.fep127 : std::numeric_limits<double>::max();
}

// `encode` takes only what the type can hold.
void store_float(const DType& dtype, double value, char* part) {
  static const DType& half = *find_dtype("float16");
  static const DType& single = *find_dtype("float32");
  static const DType& wide = *find_dtype("float64");
  static const DType& longest = *find_dtype("longdouble");
  if (std::isfinite(value)) value = std::clamp(value, -largest_float(dtype), largest_float(dtype));
  if (is_half(dtype) && (!std::isfinite(value) || std::abs(value) < 0x1p-14)) {
    const double fraction = std::isnan(value)   ? 0x7e00
                            : std::isinf(value) ? 0x7c00
                                                : std::abs(value) * 0x1p24;
    const uint16_t bits = uint16_t(fraction) | (value < 0 ? 0x8000 : 0);
    std::memcpy(part, &bits, sizeof bits);
    return;
  }
  const int size = part_size(dtype);
  const DType& real = size == 2 ? half : size == 4 ? single : size == 8 ? wide : longest;
  encode(dtype.encoding == Encoding::brain ? dtype : real, value, part);
  // An x87 number fills ten of its bytes, and the rest must not be whatever the stack held.
  if (size == 16 && std::numeric_limits<long double>::digits == 64) std::memset(part + 10, 0, 6);
}

// Saturates.
void store(const DType& dtype, Number value, char* element) {
  if (is_floating(dtype)) {
    store_float(dtype, value.real(), element);
    if (dtype.encoding == Encoding::complex)
      store_float(dtype, value.imag(), element + dtype.size / 2);
    return;
  }
  const double real = std::isnan(value.real()) ? 0 : std::round(value.real());
  const bool is_signed = dtype.encoding == Encoding::signed_int;
  const int bits = 8 * dtype.size - (is_signed ? 1 : 0);
  const uint64_t highest = ~uint64_t{0} >> (64 - bits);
  uint64_t whole = 0;
  if (dtype.encoding == Encoding::boolean) {
    whole = real != 0 ? 1 : 0;
  } else if (real >= std::ldexp(1, bits)) {
    whole = highest;
  } else if (real >= 0) {
    whole = uint64_t(real);
  } else if (is_signed) {
    whole = real <= -std::ldexp(1, bits) ? ~highest : uint64_t(int64_t(real));
  }
  std::memcpy(element, &whole, dtype.size);
}

std::vector<Number> numbers_in(const DType& dtype, const std::string& data) {
  std::vector<Number> numbers(data.size() / dtype.size);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = decode(dtype, &data[i * dtype.size]);
  return numbers;
}

// Each element comes from the same place of the recorded array, with indices wrapped around. A cut
// matrix then stays symmetric or triangular if it was.
std::string fitted(const Step& input, const RecordedArray& array) {
  const Constant constant = input::constant(input);
  if (input.shape == array.shape && constant == Constant::no) return array.data;
  const int64_t count = element_count(input.shape);
  if (array.data.empty() || count == 0) {
    return array.dtype != nullptr && constant == Constant::no
               ? pattern_bytes(*array.dtype, count, 0)
               : std::string(count * array.itemsize, '\0');
  }
  std::string data(count * array.itemsize, '\0');
  const int rank = int(input.shape.size());
  for (int64_t element = 0; element < count; ++element) {
    int64_t source = 0;
    int64_t rest = element;
    int64_t stride = 1;
    for (int axis = rank; axis-- > 0;) {
      if (!is_constant_along(input, axis))
        source += rest % input.shape[axis] % array.shape[axis] * stride;
      rest /= input.shape[axis];
      stride *= array.shape[axis];
    }
    std::memcpy(&data[element * array.itemsize], &array.data[source * array.itemsize],
                array.itemsize);
  }
  return data;
}

// Sample positions and bin edges must go on rising, or a longer array would only be refused.
void keep_rising(const Step& input, const RecordedArray& array, std::string& data) {
  const bool grows =
      array.shape.size() == 1 && array.shape[0] > 1 && input.shape[0] > array.shape[0];
  if (!grows || array.dtype == nullptr || array.dtype->encoding != Encoding::real ||
      input::constant(input) != Constant::no) {
    return;
  }
  const auto numbers = numbers_in(*array.dtype, array.data);
  const auto falls = [](Number one, Number next) { return !(one.real() < next.real()); };
  if (std::ranges::adjacent_find(numbers, falls) != numbers.end()) return;
  const Number step = (numbers.back() - numbers.front()) / double(numbers.size() - 1);
  for (int64_t i = array.shape[0]; i < input.shape[0]; ++i) {
    store(*array.dtype, numbers.back() + step * double(i + 1 - array.shape[0]),
          &data[i * array.itemsize]);
  }
}

std::string converted(const std::string& data, const DType& from, const DType& to) {
  std::vector<Number> numbers = numbers_in(from, data);
  const auto is_fraction = [](Number value) { return std::abs(value) <= 1; };
  // Rounding would leave nothing but zeros and ones.
  const bool scales =
      is_floating(from) && !is_floating(to) && std::ranges::all_of(numbers, is_fraction);
  std::string result(numbers.size() * to.size, '\0');
  for (size_t i = 0; i < numbers.size(); ++i) {
    Number value = scales ? numbers[i] * 10.0 : numbers[i];
    // A zero imaginary part would hide a mix-up of the two parts.
    if (from.encoding != Encoding::complex) value.imag(numbers[numbers.size() - 1 - i].real() / 4);
    store(to, value, &result[i * to.size]);
  }
  return result;
}

double special_value(Element element, const DType& dtype, const std::string& data) {
  constexpr double kHuge = std::numeric_limits<double>::max();
  switch (element) {
    case Element::recorded:
    case Element::zero:
      return 0;
    case Element::minus_one:
      return -1;
    case Element::above: {
      double highest = 0;
      for (const Number value : numbers_in(dtype, data)) highest = std::max(highest, value.real());
      return highest + 1;
    }
    case Element::large:
      return 1e6;
    case Element::largest:
      return kHuge;
    case Element::lowest:
      return -kHuge;
    case Element::nan:
      return std::numeric_limits<double>::quiet_NaN();
    case Element::infinity:
      return std::numeric_limits<double>::infinity();
    case Element::denormal:
      return is_half(dtype) ? 0x1p-20 : part_size(dtype) <= 4 ? 0x1p-130 : 0x1p-1040;
  }
  return 0;
}

void plant_special_value(const Step& input, InputValues& values) {
  const Element element = input::element(input);
  const size_t count = values.data.size() / values.itemsize;
  if (element == Element::recorded || values.dtype == nullptr || count == 0) return;
  const double value = special_value(element, *values.dtype, values.data);
  // Elements that share their memory must stay equal.
  const Where where = input::constant(input) == Constant::no ? input::where(input) : Where::all;
  const size_t first = where == Where::last ? count - 1 : where == Where::middle ? count / 2 : 0;
  for (size_t i = first; i < (where == Where::all ? count : first + 1); ++i) {
    store(*values.dtype, value, &values.data[i * values.itemsize]);
  }
}

void reverse_elements(InputValues& values) {
  std::ranges::reverse(values.data);
  for (auto item = values.data.begin(); item != values.data.end(); item += values.itemsize) {
    std::reverse(item, item + values.itemsize);
  }
}

}  // namespace

const DType* dtype_of(const Step& input, const RecordedArray& array) {
  const int64_t chosen = input.arguments[input::kDType];
  return chosen == 0 ? array.dtype : find_dtype(kInputDTypes[chosen]);
}

InputValues values_of(const Step& input, const RecordedArray& array) {
  InputValues values = {array.dtype_name, array.dtype, array.itemsize, fitted(input, array)};
  keep_rising(input, array, values.data);
  if (const DType* dtype = dtype_of(input, array); dtype != array.dtype) {
    values = {dtype->name, dtype, dtype->size, converted(values.data, *array.dtype, *dtype)};
  }
  if (input.arguments[input::kBackwards] != 0) reverse_elements(values);
  plant_special_value(input, values);
  return values;
}

void nudge(InputValues& values, uint64_t seed) {
  if (values.dtype == nullptr || !is_floating(*values.dtype)) return;
  Random random(seed);
  const std::vector<Number> numbers = numbers_in(*values.dtype, values.data);
  for (size_t i = 0; i < numbers.size(); ++i) {
    const double units = random.pick({-4, -2, 0, 2, 4});
    if (std::isfinite(std::abs(numbers[i]))) {
      store(*values.dtype, numbers[i] * (1 + units * epsilon_of(*values.dtype)),
            &values.data[i * values.itemsize]);
    }
  }
}

bool is_floating(const DType& dtype) {
  return dtype.encoding == Encoding::real || dtype.encoding == Encoding::brain ||
         dtype.encoding == Encoding::complex;
}

double epsilon_of(const DType& dtype) {
  if (dtype.encoding == Encoding::brain) return 0x1p-7;
  return is_half(dtype) ? 0x1p-10 : part_size(dtype) == 4 ? 0x1p-23 : 0x1p-52;
}

bool is_index_type(const DType* dtype) {
  return dtype != nullptr && !is_floating(*dtype) && dtype->size >= 4;
}

}  // namespace tensorsan::calls
