add_executable(bench_worker workers/run_rillet.cc)
target_link_libraries(bench_worker PRIVATE Rillet::rillet)

foreach(benchmark callers eager loops many_calls scaling serving_baseline varying_shapes)
  add_executable(bench_${benchmark} ${benchmark}.cc)
  target_link_libraries(bench_${benchmark} PRIVATE Rillet::rillet)
endforeach()

add_executable(bench_splits splits.cc)
target_link_libraries(bench_splits PRIVATE rillet_objects)
