# The CUDA back end, and for tests the same kernels on an emulator.

option(GBD_CUDA_EMULATOR "Also build cpp/cuda for the host, to test it without a GPU" OFF)
file(GLOB cuda_sources CONFIGURE_DEPENDS cpp/cuda/*.cu)

set(build_cuda "${GBD_CUDA}")
if(build_cuda)
  include(CheckLanguage)
  check_language(CUDA)
  # The version comes first, as an old nvcc cannot even be enabled for our architectures.
  if(CMAKE_CUDA_COMPILER)
    execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --version OUTPUT_VARIABLE nvcc_banner)
    if(nvcc_banner MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_LESS 12)
      set(obstacle "C++20 needs nvcc 12 or later, and ${CMAKE_CUDA_COMPILER} is ${CMAKE_MATCH_1}")
    endif()
  else()
    set(obstacle "no working nvcc was found")
  endif()
  if(obstacle AND GBD_CUDA STREQUAL "AUTO")
    message(STATUS "Leaving out the CUDA module: ${obstacle}")
    set(build_cuda OFF)
  elseif(obstacle)
    message(FATAL_ERROR "GBD_CUDA is ON, but ${obstacle}")
  endif()
endif()

if(build_cuda)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90) # 90 also embeds PTX, for later devices
  endif()
  enable_language(CUDA)
  add_back_end(_cuda ${cuda_sources})
  set_target_properties(_cuda PROPERTIES CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON CUDA_RUNTIME_LIBRARY Static
                                         CUDA_VISIBILITY_PRESET hidden)
  target_compile_definitions(_cuda PRIVATE GBD_CUDA_MODULE=kDLCUDA)
  target_compile_options(
    _cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;-lineinfo;-Werror=cross-execution-space-call>")
  # torch has a CUDA runtime of its own, whose symbols must not be mixed with ours.
  target_link_options(_cuda PRIVATE "$<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>")
endif()

if(GBD_CUDA_EMULATOR)
  # A source file has one language, so g++ gets each .cu file through a wrapper.
  set(wrappers "")
  foreach(source IN LISTS cuda_sources)
    cmake_path(GET source STEM stem)
    file(CONFIGURE OUTPUT emulated/${stem}.cpp CONTENT "#include \"${source}\"\n")
    list(APPEND wrappers ${CMAKE_CURRENT_BINARY_DIR}/emulated/${stem}.cpp)
  endforeach()
  add_back_end(_cuda_on_host tests/emulator/scheduler.cpp ${wrappers})
  target_include_directories(_cuda_on_host PRIVATE tests/emulator)
  target_compile_definitions(_cuda_on_host PRIVATE GBD_CUDA_MODULE=kDLCPU)
  target_compile_options(_cuda_on_host PRIVATE -O1 -Wno-unknown-pragmas)
endif()
