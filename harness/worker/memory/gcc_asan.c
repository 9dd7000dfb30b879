// Stands in for GCC's ASan runtime by its name alone. Both compilers' runtimes have one interface.
const int tensorsan_stands_in_for_libasan = 1;
