// A libOpenCL.so.1 over Intel's driver that lacks what LACK names: "memory", "spirv", "health" or
// "progress".
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define LACKS(what) !strcmp(getenv("LACK"), what)

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void *to, size_t *size) {
  cl_int status = REAL(clGetDeviceInfo)(device, name, room, to, size);
  if (to && ((name == CL_DEVICE_EXTENSIONS && LACKS("memory")) ||
             (name == CL_DEVICE_IL_VERSION && LACKS("spirv"))))
    memset(to, 0, room);
  return status;
}

cl_int clFinish(cl_command_queue queue) {
  cl_int status = REAL(clFinish)(queue);
  if (LACKS("progress"))
    return CL_OUT_OF_RESOURCES;
  return LACKS("health") ? CL_DEVICE_NOT_AVAILABLE : status;
}
