cmake_minimum_required(VERSION 3.18)
project(squares C)
find_package(davit 0.1 REQUIRED)

set(examples "${CMAKE_CURRENT_SOURCE_DIR}/../../../examples")
add_executable(host "${examples}/host.c")
target_link_libraries(host PRIVATE davit::offload)

add_library(squares MODULE "${examples}/squares.c")
target_link_libraries(squares PRIVATE davit::headers)
