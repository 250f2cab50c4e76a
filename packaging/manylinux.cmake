# The toolchain of the portable packages: conda-forge's g++ with the headers and libraries of glibc
# 2.28. packaging/targets.mk installs it in the folder that RILLET_PORTABLE names.
set(portable $ENV{RILLET_PORTABLE})
cmake_host_system_information(RESULT processor QUERY OS_PLATFORM)
set(CMAKE_C_COMPILER ${portable}/tools/bin/${processor}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${portable}/tools/bin/${processor}-conda-linux-gnu-g++)
set(CMAKE_ASM_NASM_COMPILER ${portable}/tools/bin/nasm)
list(PREPEND CMAKE_PREFIX_PATH ${portable}/libraries ${portable}/tools)
set(RILLET_TOOLCHAIN_LICENSES ${portable}/libraries/licenses/)
set(RILLET_SERVER_PREFIX ${portable}/grpc)

# A program and its libraries must share one C++ runtime, or exceptions and streams that pass between
# them go wrong. So all that the oldest system's libstdc++ has is taken from the system's, and only
# what is newer is linked in, hidden.
set(CMAKE_CXX_STANDARD_LIBRARIES ${portable}/runtime/lib/libstdc++.so.6)
# The compiler's own specs would have every binary search the toolchain's folder when it runs.
file(GLOB plain_specs ${portable}/tools/lib/gcc/*/*/builtin.specs)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-specs=${plain_specs} -static-libstdc++ -Wl,--exclude-libs,libstdc++.a")
endforeach()
