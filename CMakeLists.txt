cmake_minimum_required(VERSION 3.20)
project(linalgd VERSION 0.1.0 LANGUAGES C CXX)

option(LINALGD_CUDA "Build the CUDA backend if the CUDA Toolkit is found" ON)
option(LINALGD_CUDNN "Use cuDNN if it is found" ON)
option(LINALGD_CUDSS "Use cuDSS if it is found" ON)
option(LINALGD_TESTS "Build the unit tests if Criterion is found, and the benchmark's tools" ON)
option(LINALGD_WERROR "Treat warnings as errors" OFF)
set(LINALGD_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined; also poisons memory")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The type of build" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

include(GNUInstallDirs)
include(cmake/Cuda.cmake)
include(cmake/Embed.cmake)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd gnutls)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(ARCHIVE REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(BLAS REQUIRED IMPORTED_TARGET openblas lapacke)
find_library(CSV_LIBRARY csv REQUIRED)
find_path(FAST_FLOAT_INCLUDE_DIR fast_float/fast_float.h REQUIRED)
find_library(KLU_LIBRARY klu REQUIRED)
find_library(SUITESPARSE_CONFIG_LIBRARY suitesparseconfig REQUIRED)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE LINALGD_VERSION="${PROJECT_VERSION}")
add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wstrict-prototypes>"
                    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-fno-exceptions>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>")
if(LINALGD_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-Werror>
                      $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()
if(LINALGD_SANITIZE)
  foreach(flags CMAKE_C_FLAGS CMAKE_CXX_FLAGS)
    string(APPEND ${flags} " -fsanitize=${LINALGD_SANITIZE} -fno-sanitize-recover=all -g1")
  endforeach()
  add_compile_options($<$<COMPILE_LANGUAGE:C,CXX>:-O1>)
  add_compile_definitions(POISON_MEMORY=1)
else()
  add_compile_definitions(POISON_MEMORY=0)
  include(cmake/Hardening.cmake)
endif()

# Each top-level source folder is one library, linked only to those that it may include from.
function(add_folder folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${folder}/*.c
       ${folder}/*.cpp ${folder}/*.cu)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "WITHOUT;LINKS")
  list(REMOVE_ITEM sources "" ${ARG_WITHOUT})
  add_library(${folder} STATIC ${sources})
  target_link_libraries(${folder} PUBLIC ${ARG_LINKS})
endfunction()

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  set(foreign_sources formats/base64/x86.c)
endif()

add_folder(core LINKS m)
add_folder(ops LINKS core)
add_folder(program LINKS ops)
# The server and the worker process share this part of the engine.
add_library(protocol STATIC engine/modules/protocol/channel.c)
target_link_libraries(protocol PUBLIC core)
add_folder(engine LINKS program protocol Threads::Threads PkgConfig::ZLIB
           WITHOUT engine/modules/protocol/channel.c)
add_folder(formats LINKS core PkgConfig::ZLIB PkgConfig::ARCHIVE PkgConfig::JANSSON ${CSV_LIBRARY}
           WITHOUT ${foreign_sources})
target_include_directories(formats SYSTEM PRIVATE ${FAST_FLOAT_INCLUDE_DIR})
add_folder(api LINKS engine formats PkgConfig::JANSSON)
embed_text(api api/routes/schemas.json openapi_schemas)
file(GLOB page_files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/api api/page/*)
list(FILTER page_files EXCLUDE REGEX "\\.[ch]$")
foreach(file ${page_files})
  string(MAKE_C_IDENTIFIER ${file} symbol)
  embed_text(api api/${file} ${symbol})
endforeach()
add_folder(cpu LINKS core PkgConfig::BLAS ${KLU_LIBRARY} ${SUITESPARSE_CONFIG_LIBRARY})
# These let the compiler use vectors for functions and conditions. They change no result.
target_compile_options(cpu PRIVATE -fno-math-errno -fno-trapping-math
                       $<$<C_COMPILER_ID:GNU>:-fopenmp-simd>)

add_library(backends INTERFACE)
target_link_libraries(backends INTERFACE cpu)
if(HAVE_CUDA)
  add_folder(kernels LINKS core CUDA::cudart)
  add_folder(gpu LINKS kernels cpu CUDA::cublas CUDA::cublasLt CUDA::cusolver CUDA::cusparse
             CUDA::cufft ${CUDA_nvrtc_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS}
             WITHOUT gpu/signal/dnn.c gpu/signal/dnn_plan.c gpu/signal/dnn_absent.c
             gpu/linalg/dss.c gpu/linalg/dss_absent.c)
  # Each step rounds as it would alone, and as it does in a fused kernel.
  set_source_files_properties(kernels/array/evaluate.cu PROPERTIES COMPILE_OPTIONS --fmad=false)
  # Fused kernels are compiled from these files; see gpu/fusion/compiler.c.
  file(GLOB fused_headers RELATIVE ${PROJECT_SOURCE_DIR} core/*.h core/elements/*.h
       core/expression/*.h kernels/geometry.h kernels/array/*.cuh)
  embed_files(gpu fused_headers ${fused_headers})
  if(HAVE_CUDNN)
    target_sources(gpu PRIVATE gpu/signal/dnn.c gpu/signal/dnn_plan.c)
    target_include_directories(gpu SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
    target_link_libraries(gpu PRIVATE ${CUDNN_LIBRARY})
  else()
    target_sources(gpu PRIVATE gpu/signal/dnn_absent.c)
  endif()
  if(HAVE_CUDSS)
    target_sources(gpu PRIVATE gpu/linalg/dss.c)
    target_include_directories(gpu SYSTEM PRIVATE ${CUDSS_INCLUDE_DIR})
    target_link_libraries(gpu PRIVATE ${CUDSS_LIBRARY})
  else()
    target_sources(gpu PRIVATE gpu/linalg/dss_absent.c)
  endif()
  target_link_libraries(backends INTERFACE gpu)
  target_compile_definitions(backends INTERFACE LINALGD_CUDA)
endif()

add_folder(server LINKS api backends PkgConfig::MICROHTTPD WITHOUT server/main.c)
add_executable(linalgd server/main.c)
target_link_libraries(linalgd PRIVATE server)
install(TARGETS linalgd)

if(HAVE_CUDA)
  find_library(NVJITLINK_LIBRARY nvJitLink HINTS ${CUDAToolkit_LIBRARY_DIR} REQUIRED)
  list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_headers)
  add_folder(worker LINKS protocol CUDA::cudart ${CUDA_nvrtc_LIBRARY} ${NVJITLINK_LIBRARY}
             WITHOUT worker/main.c)
  target_compile_definitions(worker PRIVATE CUDA_HEADERS="${cuda_headers}")
  add_executable(linalgd-worker worker/main.c)
  target_link_libraries(linalgd-worker PRIVATE worker)
  add_dependencies(linalgd linalgd-worker)
  install(TARGETS linalgd-worker)
endif()
add_subdirectory(clients/c)
add_dependencies(linalgd preload)
include(cmake/Package.cmake)

if(LINALGD_TESTS)
  add_executable(wire_floor bench/wire_floor.c)
  target_link_libraries(wire_floor PRIVATE PkgConfig::MICROHTTPD)
  add_executable(load bench/load.c)
  target_link_libraries(load PRIVATE Threads::Threads)

  add_executable(c_client_tests tests/c/client.c)
  target_link_libraries(c_client_tests PRIVATE client m Threads::Threads)
  # A library, so that the linters see it; a test builds it as a user would.
  add_library(c_example OBJECT examples/solve.c)
  target_include_directories(c_example PRIVATE clients/c)

  add_executable(linalgd_faulty server/main.c tests/faults/allocations.c tests/faults/device.c
                 tests/faults/disk.c tests/faults/graphs.c tests/faults/header.c
                 $<$<BOOL:${HAVE_CUDA}>:tests/faults/kernels.cu>)
  target_link_libraries(linalgd_faulty PRIVATE server)
  foreach(name malloc calloc realloc posix_memalign open_memstream pool_take_leaving
          json_load_callback engine_open request_begin request_end job_new run_execute mkdirat
          openat pwrite fsync renameat unlinkat)
    target_link_options(linalgd_faulty PRIVATE LINKER:--wrap=${name})
  endforeach()
  if(HAVE_CUDNN)
    target_sources(linalgd_faulty PRIVATE tests/faults/dnn.c)
    target_compile_definitions(linalgd_faulty PRIVATE LINALGD_CUDNN)
    target_include_directories(linalgd_faulty SYSTEM PRIVATE ${CUDNN_INCLUDE_DIR})
    target_link_options(linalgd_faulty PRIVATE LINKER:--wrap=cudnnBackendFinalize
                        LINKER:--wrap=cudnnBackendExecute)
  endif()

  # The worker's own loop, and its compiler if there is one, with kernels that run on the host.
  add_executable(linalgd-worker-host worker/main.c tests/faults/host_runner.c)
  if(HAVE_CUDA)
    target_link_libraries(linalgd-worker-host PRIVATE worker)
  else()
    target_sources(linalgd-worker-host PRIVATE tests/faults/host_compiler.c)
    target_link_libraries(linalgd-worker-host PRIVATE protocol)
  endif()
  add_dependencies(linalgd_faulty linalgd-worker-host)

  # A library, so that every build compiles it; only clang can link it.
  add_library(fuzz_targets OBJECT tests/fuzz/main.c tests/fuzz/base64.c tests/fuzz/requests.c)
  target_link_libraries(fuzz_targets PUBLIC api cpu)
  if(LINALGD_SANITIZE MATCHES "fuzzer")
    add_executable(fuzz)
    target_link_libraries(fuzz PRIVATE fuzz_targets -fsanitize=fuzzer)
  endif()

  pkg_check_modules(CRITERION IMPORTED_TARGET criterion)
  if(CRITERION_FOUND)
    file(GLOB test_sources CONFIGURE_DEPENDS tests/unit/*.c)
    add_executable(unit_tests ${test_sources})
    target_link_libraries(unit_tests PRIVATE api backends PkgConfig::CRITERION)
  endif()
endif()
