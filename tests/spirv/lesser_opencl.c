// A libOpenCL.so.1 over Intel's driver that lacks what LACK names: "memory", "spirv", "atomics",
// "health" or "progress". With "identity" it is the GPU that the Level Zero test driver shows too.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_ext.h>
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
  if (to && name == CL_DEVICE_HOST_MEM_CAPABILITIES_INTEL && LACKS("atomics"))
    *(cl_ulong *)to = CL_UNIFIED_SHARED_MEMORY_ACCESS_INTEL;
  if (to && name == CL_DEVICE_TYPE && LACKS("identity"))
    *(cl_device_type *)to = CL_DEVICE_TYPE_GPU;
  if (to && name == CL_DEVICE_UUID_KHR && LACKS("identity"))
    memcpy(to, (char[CL_UUID_SIZE_KHR]){2}, CL_UUID_SIZE_KHR);
  return status;
}

cl_int clFinish(cl_command_queue queue) {
  cl_int status = REAL(clFinish)(queue);
  if (LACKS("progress"))
    return CL_OUT_OF_RESOURCES;
  return LACKS("health") ? CL_DEVICE_NOT_AVAILABLE : status;
}
