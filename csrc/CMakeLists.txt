# The kernels do not depend on Python, so builds that share a build folder compile them only once.
# They need a folder of their own for that: each isolated build empties the top CMakeFiles folder.
file(GLOB cpu_sources CONFIGURE_DEPENDS */*_cpu.cpp)
add_library(cpu_kernels OBJECT ${cpu_sources})

if(CMAKE_CUDA_COMPILER_LOADED)
  file(GLOB cuda_sources CONFIGURE_DEPENDS */*.cu)
  add_library(cuda_kernels OBJECT ${cuda_sources})
endif()
