/* Lets tensorsan test a C or C++ library that has no Python module.
 *
 * Define tensorsan_library() in a shared object, then run `tensorsan check ./libyours.so`.
 * No sanitizer and no tensorsan code needs to be linked in.
 *
 * The functions are called without the GIL and from any thread. Several may run at once, even on
 * one tensor, but nothing overlaps the release of the tensor that it uses.
 */
#ifndef TENSORSAN_LIBRARY_H
#define TENSORSAN_LIBRARY_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TENSORSAN_LIBRARY_VERSION 1

/* A `tensor` is any pointer of yours. Functions that you lack may be NULL, except `release`. */
typedef struct TensorsanLibrary {
  uint32_t version; /* TENSORSAN_LIBRARY_VERSION */
  const char* name; /* Letters, digits and underscores. */

  /* Takes `managed` over, even when it refuses it by returning NULL. */
  void* (*from_dlpack)(DLManagedTensorVersioned* managed);
  /* A new export that outlives the tensor, or NULL to refuse. */
  DLManagedTensorVersioned* (*to_dlpack)(void* tensor);
  void (*release)(void* tensor);

  /* A tensor that owns a copy of the compact CPU tensor `values`, or NULL to refuse. */
  void* (*create)(const DLTensor* values);
  /* Copies the elements to `out` in row-major order. Returns 0, or -1 to refuse. */
  int (*read)(void* tensor, void* out, size_t size);
} TensorsanLibrary;

__attribute__((visibility("default"))) const TensorsanLibrary* tensorsan_library(void);

#ifdef __cplusplus
}
#endif

#endif
