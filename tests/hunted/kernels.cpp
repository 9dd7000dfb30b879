// A library as its users get it, with no sanitizer. It believes the lengths that it is given.
#include <cstdlib>
#include <vector>

namespace {
const float* kept = nullptr;
std::vector<float>* own = nullptr;
}  // namespace

extern "C" {

void fill(float* values, long first, long end) {
  for (long i = first; i < end; ++i) values[i] = 1;  // writes
}

float total(const float* values, long count) {
  float sum = 0;
  for (long i = 0; i < count; ++i) sum += values[i];
  return sum;
}

void keep(const float* values) { kept = values; }
float first_kept() { return kept[0]; }

void make_own(long count) {
  own = new std::vector<float>(count);
  keep(own->data());
}
void grow_own() { own->resize(own->size() * 2); }

void* make_block() { return std::malloc(40); }
void free_block(void* block) { std::free(block); }
}
