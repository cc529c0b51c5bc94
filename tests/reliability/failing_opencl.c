// A libOpenCL.so.1 that fails calls on their way to the loader that REAL_OPENCL names. All
// parameters are integers or pointers, so one signature with ten words serves every function.
#include "failing.h"
#include <dlfcn.h>

#define WORDS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j
enum { CL_OUT_OF_HOST_MEMORY = -6 };
typedef long (*function)(WORDS);

static void *loader(void) { return dlopen(getenv("REAL_OPENCL"), RTLD_NOW); }
static void *find_extension(long platform, const char *name) {
  return ((void *(*)(long, const char *))dlsym(loader(), "clGetExtensionFunctionAddressForPlatform"))(platform, name);
}
static long extended_platform;

#define WRAP(name, real, failure) \
  long name(WORDS) { return fails(#name) ? failure : ((function)real)(a, b, c, d, e, f, g, h, i, j); }
// A function that makes an object gives its status through the parameter `last`.
#define NO_OBJECT(last) (*(int *)last = CL_OUT_OF_HOST_MEMORY, 0)
#define CORE(name) WRAP(name, dlsym(loader(), #name), CL_OUT_OF_HOST_MEMORY)
#define CORE_MAKER(name, last) WRAP(name, dlsym(loader(), #name), NO_OBJECT(last))
#define EXTENSION(name) WRAP(name, find_extension(extended_platform, #name), CL_OUT_OF_HOST_MEMORY)
#define EXTENSION_MAKER(name, last) WRAP(name, find_extension(extended_platform, #name), NO_OBJECT(last))

CORE(clGetPlatformIDs) CORE(clGetPlatformInfo) CORE(clGetDeviceIDs) CORE(clGetDeviceInfo)
CORE_MAKER(clCreateContext, f) CORE_MAKER(clCreateCommandQueueWithProperties, d)
CORE(clReleaseCommandQueue) CORE(clFlush) CORE(clFinish) CORE(clEnqueueMarkerWithWaitList)
CORE(clEnqueueBarrierWithWaitList) CORE(clEnqueueNDRangeKernel) CORE(clWaitForEvents)
CORE(clGetEventInfo) CORE(clGetEventProfilingInfo) CORE(clReleaseEvent)
CORE_MAKER(clCreateProgramWithIL, d) CORE_MAKER(clCreateProgramWithBinary, g) CORE(clBuildProgram)
CORE(clGetProgramInfo) CORE(clGetProgramBuildInfo) CORE(clReleaseProgram)
CORE_MAKER(clCreateKernel, c) CORE(clGetKernelWorkGroupInfo) CORE(clSetKernelArg)
CORE(clSetKernelExecInfo) CORE(clReleaseKernel)

EXTENSION_MAKER(clHostMemAllocINTEL, e) EXTENSION_MAKER(clDeviceMemAllocINTEL, f)
EXTENSION_MAKER(clSharedMemAllocINTEL, f) EXTENSION(clMemBlockingFreeINTEL) EXTENSION(clGetMemAllocInfoINTEL)
EXTENSION(clSetKernelArgMemPointerINTEL) EXTENSION(clEnqueueMemcpyINTEL) EXTENSION(clEnqueueMemFillINTEL)
EXTENSION(clGetDeviceGlobalVariablePointerINTEL) EXTENSION(clGetDeviceFunctionPointerINTEL)

void *clGetExtensionFunctionAddressForPlatform(long platform, const char *name) {
  extended_platform = platform;
  if (fails(__func__) || !find_extension(platform, name)) return NULL;
  return dlsym(dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_NOLOAD), name);
}
