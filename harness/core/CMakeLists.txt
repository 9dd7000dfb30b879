tensorsan_part(core TREES "${CMAKE_CURRENT_SOURCE_DIR}")
tensorsan_compile_by_folder(tensorsan_core)
# These are mostly a library's templates, which take a minute to compile with checks.
set_source_files_properties(support/format.cpp messages/messages.cpp messages/journal.cpp PROPERTIES
  SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "-O1;-fno-sanitize=undefined")
