cmake_minimum_required(VERSION 3.22)
project(edgefas LANGUAGES CXX)

set(EDGEFAS_CUDA AUTO CACHE STRING "Compile the CUDA kernels: ON, OFF, or AUTO (if nvcc is found)")
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)
include_directories(csrc)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-ffp-contract=fast>")

if(EDGEFAS_CUDA)
  # JetPack leaves nvcc off PATH.
  find_program(CMAKE_CUDA_COMPILER NAMES $ENV{CUDACXX} nvcc PATHS /usr/local/cuda/bin)
  if(NOT CMAKE_CUDA_COMPILER AND NOT EDGEFAS_CUDA STREQUAL "AUTO")
    message(FATAL_ERROR "EDGEFAS_CUDA is ${EDGEFAS_CUDA}, but nvcc was not found. Set CUDACXX.")
  endif()
endif()

if(EDGEFAS_CUDA AND CMAKE_CUDA_COMPILER)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # RTX 20, A100, RTX 30, Orin, RTX 40, H100, Thor and RTX 50, as far as this nvcc knows them.
    execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-arch OUTPUT_VARIABLE known)
    foreach(sm 75 80 86 87 89 90 110 120)
      if(known MATCHES "compute_${sm}\n")
        list(APPEND CMAKE_CUDA_ARCHITECTURES ${sm}-real)
      endif()
    endforeach()
    list(APPEND CMAKE_CUDA_ARCHITECTURES 75-virtual)  # the driver compiles this for any other GPU
  endif()
  enable_language(CUDA)
endif()

add_subdirectory(csrc)

pybind11_add_module(_cpu NO_EXTRAS csrc/bindings/cpu.cpp)
target_link_libraries(_cpu PRIVATE cpu_kernels Threads::Threads)
install(TARGETS _cpu DESTINATION edgefas)

if(TARGET cuda_kernels)
  # A module of its own with a static runtime: it imports where there is no driver.
  pybind11_add_module(_cuda NO_EXTRAS csrc/bindings/cuda.cpp)
  set_target_properties(_cuda PROPERTIES CUDA_RUNTIME_LIBRARY Static)
  target_include_directories(_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  target_link_libraries(_cuda PRIVATE cuda_kernels ${CMAKE_DL_LIBS})
  install(TARGETS _cuda DESTINATION edgefas)
endif()
