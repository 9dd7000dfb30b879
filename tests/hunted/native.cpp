// A planted use after free for `hunt`, in a program that is built without a sanitizer.
#include <cstdio>
#include <cstdlib>
#include <cstring>

int main(int count, char**) {
  const bool is_fixed = count > 1;
  char* volatile name = strdup("weights");
  if (!is_fixed) std::free(name);  // freed
  std::puts(name);                 // used
  if (is_fixed) std::free(name);
}
