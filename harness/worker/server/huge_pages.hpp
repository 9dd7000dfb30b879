#pragma once

namespace tensorsan {

// Moves this process's heap into huge pages, where the kernel can (Linux 6.1 or newer).
//
// Every crash costs a fork and an exit, and most of their time goes on page tables. One entry then
// stands for 512 pages, and a child that writes to one of them still copies only that one.
void move_heap_to_huge_pages();

}  // namespace tensorsan
