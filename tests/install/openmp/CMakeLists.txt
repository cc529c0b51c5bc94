cmake_minimum_required(VERSION 3.18)
project(regions C)
find_package(davit REQUIRED COMPONENTS openmp)

add_executable(app ../../openmp/interop/interop_meets_dependences.c)
target_link_libraries(app PRIVATE davit::openmp)

# The same, for a project that chooses its own devices.
add_executable(own_flags ../../openmp/interop/interop_meets_dependences.c)
set(flags -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu)
target_compile_options(own_flags PRIVATE ${flags})
target_link_libraries(own_flags PRIVATE davit::omptarget ${flags})
