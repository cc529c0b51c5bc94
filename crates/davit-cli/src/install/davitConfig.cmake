# find_package(davit [COMPONENTS openmp]) defines:
#
#   davit::offload    the C API, with its headers
#   davit::headers    the headers alone, for kernels
#   davit::omptarget  the offload runtime of an OpenMP program that sets its own -fopenmp-targets
#   davit::davit      the command
#   davit::openmp     with the component: all that builds OpenMP code for the CPU device
if(CMAKE_VERSION VERSION_LESS 3.18)
  set(davit_FOUND FALSE)
  set(davit_NOT_FOUND_MESSAGE "davit needs CMake 3.18")
  return()
endif()
cmake_policy(VERSION 3.18...3.31)

function(_davit_library name file folder)
  add_library(davit::${name} SHARED IMPORTED)
  set_target_properties(davit::${name} PROPERTIES
    IMPORTED_LOCATION "${folder}/${file}"
    # clang adds -lomptarget itself, which must not find LLVM's.
    INTERFACE_LINK_DIRECTORIES "${folder}")
endfunction()

# Asks the command, which knows what each release of clang and flang needs.
function(_davit_openmp command)
  get_property(enabled GLOBAL PROPERTY ENABLED_LANGUAGES)
  set(languages C CXX Fortran)
  set(variables CC CXX FC)
  set(names cc c++ fortran)
  foreach(language variable name IN ZIP_LISTS languages variables names)
    if(NOT language IN_LIST enabled OR NOT CMAKE_${language}_COMPILER_ID MATCHES "Clang|LLVMFlang")
      continue()
    endif()
    set(ask "${CMAKE_COMMAND}" -E env "${variable}=${CMAKE_${language}_COMPILER}" "${command}" flags ${name})
    execute_process(COMMAND ${ask} --compile OUTPUT_VARIABLE compile)
    execute_process(COMMAND ${ask} OUTPUT_VARIABLE link RESULT_VARIABLE failed)
    if(failed)
      continue()
    endif()
    if(NOT TARGET davit::openmp)
      add_library(davit::openmp INTERFACE IMPORTED)
    endif()
    separate_arguments(compile UNIX_COMMAND "${compile}")
    separate_arguments(link UNIX_COMMAND "${link}")
    target_compile_options(davit::openmp INTERFACE "$<$<COMPILE_LANGUAGE:${language}>:${compile}>")
    target_link_options(davit::openmp INTERFACE "$<$<LINK_LANGUAGE:${language}>:${link}>")
  endforeach()
endfunction()

get_filename_component(_davit_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(davit_LIBRARY_DIR "${_davit_prefix}/lib/davit/current")

if(NOT TARGET davit::offload)
  add_executable(davit::davit IMPORTED)
  set_target_properties(davit::davit PROPERTIES IMPORTED_LOCATION "${_davit_prefix}/bin/davit")
  add_library(davit::headers INTERFACE IMPORTED)
  target_include_directories(davit::headers INTERFACE "${davit_LIBRARY_DIR}/include")
  _davit_library(offload libLLVMOffload.so "${davit_LIBRARY_DIR}")
  _davit_library(omptarget libomptarget.so "${davit_LIBRARY_DIR}")
  target_link_libraries(davit::offload INTERFACE davit::headers)
endif()

if("openmp" IN_LIST davit_FIND_COMPONENTS AND NOT TARGET davit::openmp)
  _davit_openmp("${_davit_prefix}/bin/davit")
endif()
unset(_davit_prefix)

foreach(_davit_component IN LISTS davit_FIND_COMPONENTS)
  if(TARGET davit::${_davit_component})
    set(davit_${_davit_component}_FOUND TRUE)
  elseif(davit_FIND_REQUIRED_${_davit_component})
    set(davit_FOUND FALSE)
    if(_davit_component STREQUAL "openmp")
      set(davit_NOT_FOUND_MESSAGE "davit runs only LLVM's OpenMP code: configure with CC=clang, CXX=clang++ or FC=flang")
    else()
      set(davit_NOT_FOUND_MESSAGE "davit has no component named ${_davit_component}")
    endif()
  endif()
endforeach()
