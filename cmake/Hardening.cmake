# What makes a memory error end the process rather than serve an attacker.

include(CheckPIESupported)
check_pie_supported(LANGUAGES C)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# With -z now, calls into libraries need no stubs.
set(hardening -fno-plt -fstack-protector-strong -fstack-clash-protection -Wformat-security)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  list(APPEND hardening -fcf-protection)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  list(APPEND hardening -mbranch-protection=standard)
endif()
# It needs an optimised build, and some distributions' compilers set it already.
if(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
  list(APPEND hardening -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()

list(JOIN hardening "," for_nvcc)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${hardening}>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${for_nvcc}>")
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack)
