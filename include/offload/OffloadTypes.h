/* The types and constants of OffloadAPI.h. Their layouts and values are those of LLVM 22. */
#ifndef DAVIT_OFFLOAD_TYPES_H
#define DAVIT_OFFLOAD_TYPES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The release of LLVM whose interface this is: 22 or 23. Link 23's with -l:libLLVMOffload.so.23.1. */
#ifndef DAVIT_OFFLOAD_RELEASE
#define DAVIT_OFFLOAD_RELEASE 22
#endif

#define OL_VERSION_MAJOR 0
#define OL_VERSION_MINOR 0
#define OL_VERSION_PATCH 1
#define OL_APICALL
#define OL_APIEXPORT
#define OL_SUCCESS NULL

/* Handles are numbers, never addresses. One that is stale or of the wrong kind gives an error. */
typedef struct ol_context_impl_t *ol_context_handle_t;
typedef struct ol_device_impl_t *ol_device_handle_t;
typedef struct ol_event_impl_t *ol_event_handle_t;
typedef struct ol_platform_impl_t *ol_platform_handle_t;
typedef struct ol_program_impl_t *ol_program_handle_t;
typedef struct ol_queue_impl_t *ol_queue_handle_t;
typedef struct ol_symbol_impl_t *ol_symbol_handle_t;

/* Where memory lives. */
typedef enum ol_alloc_type_t {
  OL_ALLOC_TYPE_HOST = 0,
  OL_ALLOC_TYPE_DEVICE = 1,
  OL_ALLOC_TYPE_MANAGED = 2,
  OL_ALLOC_TYPE_LAST = 3,
  OL_ALLOC_TYPE_FORCE_UINT32 = 0x7fffffff
} ol_alloc_type_t;

/* The bits of an FP_CONFIG property. */
typedef enum ol_device_fp_capability_flag_t {
  OL_DEVICE_FP_CAPABILITY_FLAG_CORRECTLY_ROUNDED_DIVIDE_SQRT = 1,
  OL_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_NEAREST = 2,
  OL_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_ZERO = 4,
  OL_DEVICE_FP_CAPABILITY_FLAG_ROUND_TO_INF = 8,
  OL_DEVICE_FP_CAPABILITY_FLAG_INF_NAN = 16,
  OL_DEVICE_FP_CAPABILITY_FLAG_DENORM = 32,
  OL_DEVICE_FP_CAPABILITY_FLAG_FMA = 64,
  OL_DEVICE_FP_CAPABILITY_FLAG_SOFT_FLOAT = 128,
  OL_DEVICE_FP_CAPABILITY_FLAG_LAST = 256,
  OL_DEVICE_FP_CAPABILITY_FLAG_FORCE_UINT32 = 0x7fffffff
} ol_device_fp_capability_flag_t;

/* Names, the UID, the vendor and the version are strings; PER_DIMENSION values are ol_dimensions_t;
 * the three memory sizes are uint64_t; TYPE and PLATFORM have their own types; the rest are uint32_t. */
typedef enum ol_device_info_t {
  OL_DEVICE_INFO_TYPE = 0,
  OL_DEVICE_INFO_PLATFORM = 1,
  OL_DEVICE_INFO_NAME = 2,
  OL_DEVICE_INFO_PRODUCT_NAME = 3,
  OL_DEVICE_INFO_UID = 4,
  OL_DEVICE_INFO_VENDOR = 5,
  OL_DEVICE_INFO_DRIVER_VERSION = 6,
  OL_DEVICE_INFO_MAX_WORK_GROUP_SIZE = 7,
  OL_DEVICE_INFO_MAX_WORK_GROUP_SIZE_PER_DIMENSION = 8,
  OL_DEVICE_INFO_MAX_WORK_SIZE = 9,
  OL_DEVICE_INFO_MAX_WORK_SIZE_PER_DIMENSION = 10,
  OL_DEVICE_INFO_VENDOR_ID = 11,
  OL_DEVICE_INFO_NUM_COMPUTE_UNITS = 12,
  OL_DEVICE_INFO_MAX_CLOCK_FREQUENCY = 13,
  OL_DEVICE_INFO_MEMORY_CLOCK_RATE = 14,
  OL_DEVICE_INFO_ADDRESS_BITS = 15,
  OL_DEVICE_INFO_MAX_MEM_ALLOC_SIZE = 16,
  OL_DEVICE_INFO_GLOBAL_MEM_SIZE = 17,
  OL_DEVICE_INFO_WORK_GROUP_LOCAL_MEM_SIZE = 18,
  OL_DEVICE_INFO_SINGLE_FP_CONFIG = 19,
  OL_DEVICE_INFO_DOUBLE_FP_CONFIG = 20,
  OL_DEVICE_INFO_HALF_FP_CONFIG = 21,
  OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_CHAR = 22,
  OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_SHORT = 23,
  OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_INT = 24,
  OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_LONG = 25,
  OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_FLOAT = 26,
  OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_DOUBLE = 27,
  OL_DEVICE_INFO_NATIVE_VECTOR_WIDTH_HALF = 28,
#if DAVIT_OFFLOAD_RELEASE >= 23
  /* These four are bool. */
  OL_DEVICE_INFO_SINGLE_FP_SUPPORT = 29,
  OL_DEVICE_INFO_DOUBLE_FP_SUPPORT = 30,
  OL_DEVICE_INFO_HALF_FP_SUPPORT = 31,
  OL_DEVICE_INFO_COOPERATIVE_LAUNCH_SUPPORT = 32,
  OL_DEVICE_INFO_LAST = 33,
#else
  OL_DEVICE_INFO_LAST = 29,
#endif
  OL_DEVICE_INFO_FORCE_UINT32 = 0x7fffffff
} ol_device_info_t;

typedef enum ol_device_type_t {
  OL_DEVICE_TYPE_DEFAULT = 0,
  OL_DEVICE_TYPE_ALL = 1,
  OL_DEVICE_TYPE_GPU = 2,
  OL_DEVICE_TYPE_CPU = 3,
  OL_DEVICE_TYPE_HOST = 4,
  OL_DEVICE_TYPE_LAST = 5,
  OL_DEVICE_TYPE_FORCE_UINT32 = 0x7fffffff
} ol_device_type_t;

typedef enum ol_errc_t {
  OL_ERRC_SUCCESS = 0,
  OL_ERRC_UNKNOWN = 1,
  OL_ERRC_HOST_IO = 2,
  OL_ERRC_INVALID_BINARY = 3,
  OL_ERRC_INVALID_NULL_POINTER = 4,
  OL_ERRC_INVALID_ARGUMENT = 5,
  OL_ERRC_NOT_FOUND = 6,
  OL_ERRC_OUT_OF_RESOURCES = 7,
  OL_ERRC_INVALID_SIZE = 8,
  OL_ERRC_INVALID_ENUMERATION = 9,
  OL_ERRC_HOST_TOOL_NOT_FOUND = 10,
  OL_ERRC_INVALID_VALUE = 11,
  OL_ERRC_UNIMPLEMENTED = 12,
  OL_ERRC_UNSUPPORTED = 13,
  OL_ERRC_ASSEMBLE_FAILURE = 14,
  OL_ERRC_COMPILE_FAILURE = 15,
  OL_ERRC_LINK_FAILURE = 16,
  OL_ERRC_BACKEND_FAILURE = 17,
  OL_ERRC_UNINITIALIZED = 18,
  OL_ERRC_INVALID_NULL_HANDLE = 19,
  OL_ERRC_INVALID_PLATFORM = 20,
  OL_ERRC_INVALID_DEVICE = 21,
  OL_ERRC_INVALID_QUEUE = 22,
  OL_ERRC_INVALID_EVENT = 23,
  OL_ERRC_SYMBOL_KIND = 24,
  OL_ERRC_LAST = 25,
  OL_ERRC_FORCE_UINT32 = 0x7fffffff
} ol_errc_t;

/* An ol_queue_handle_t and a bool. */
typedef enum ol_event_info_t {
  OL_EVENT_INFO_QUEUE = 0,
  OL_EVENT_INFO_IS_COMPLETE = 1,
  OL_EVENT_INFO_LAST = 2,
  OL_EVENT_INFO_FORCE_UINT32 = 0x7fffffff
} ol_event_info_t;

/* An ol_device_handle_t, a void *, a size_t and an ol_alloc_type_t. */
typedef enum ol_mem_info_t {
  OL_MEM_INFO_DEVICE = 0,
  OL_MEM_INFO_BASE = 1,
  OL_MEM_INFO_SIZE = 2,
  OL_MEM_INFO_TYPE = 3,
  OL_MEM_INFO_LAST = 4,
  OL_MEM_INFO_FORCE_UINT32 = 0x7fffffff
} ol_mem_info_t;

/* The CPU and OpenCL platforms are UNKNOWN. HOST has the one device that stands for host memory. */
typedef enum ol_platform_backend_t {
  OL_PLATFORM_BACKEND_UNKNOWN = 0,
  OL_PLATFORM_BACKEND_CUDA = 1,
  OL_PLATFORM_BACKEND_AMDGPU = 2,
  OL_PLATFORM_BACKEND_LEVEL_ZERO = 3,
  OL_PLATFORM_BACKEND_HOST = 4,
  OL_PLATFORM_BACKEND_LAST = 5,
  OL_PLATFORM_BACKEND_DAVIT_CPU = 0x100, /* Not in LLVM's header. */
  OL_PLATFORM_BACKEND_FORCE_UINT32 = 0x7fffffff
} ol_platform_backend_t;

/* Three strings and an ol_platform_backend_t. */
typedef enum ol_platform_info_t {
  OL_PLATFORM_INFO_NAME = 0,
  OL_PLATFORM_INFO_VENDOR_NAME = 1,
  OL_PLATFORM_INFO_VERSION = 2,
  OL_PLATFORM_INFO_BACKEND = 3,
  OL_PLATFORM_INFO_LAST = 4,
  OL_PLATFORM_INFO_FORCE_UINT32 = 0x7fffffff
} ol_platform_info_t;

/* An ol_device_handle_t and a bool. */
typedef enum ol_queue_info_t {
  OL_QUEUE_INFO_DEVICE = 0,
  OL_QUEUE_INFO_EMPTY = 1,
  OL_QUEUE_INFO_LAST = 2,
  OL_QUEUE_INFO_FORCE_UINT32 = 0x7fffffff
} ol_queue_info_t;

/* An ol_symbol_kind_t, a void * and a size_t. */
typedef enum ol_symbol_info_t {
  OL_SYMBOL_INFO_KIND = 0,
  OL_SYMBOL_INFO_GLOBAL_VARIABLE_ADDRESS = 1,
  OL_SYMBOL_INFO_GLOBAL_VARIABLE_SIZE = 2,
  OL_SYMBOL_INFO_LAST = 3,
  OL_SYMBOL_INFO_FORCE_UINT32 = 0x7fffffff
} ol_symbol_info_t;

/* Asking for a GLOBAL_VARIABLE finds a function if there is no such variable. */
typedef enum ol_symbol_kind_t {
  OL_SYMBOL_KIND_KERNEL = 0,
  OL_SYMBOL_KIND_GLOBAL_VARIABLE = 1,
  OL_SYMBOL_KIND_LAST = 2,
  OL_SYMBOL_KIND_FORCE_UINT32 = 0x7fffffff
} ol_symbol_kind_t;

typedef uint32_t ol_device_fp_capability_flags_t;
typedef uint32_t ol_memory_register_flags_t;

typedef struct ol_error_struct_t {
  ol_errc_t Code;
  const char *Details;
} ol_error_struct_t;

/* OL_SUCCESS, or an error that stays valid until the process ends. */
typedef const struct ol_error_struct_t *ol_result_t;

typedef struct ol_code_location_t {
  const char *FunctionName;
  const char *SourceFile;
  uint32_t LineNumber;
  uint32_t ColumnNumber;
} ol_code_location_t;

typedef struct ol_dimensions_t {
  uint32_t x;
  uint32_t y;
  uint32_t z;
} ol_dimensions_t;

/* Dimensions is 1 to 3. In those past it, 0 counts as 1. */
typedef struct ol_kernel_launch_size_args_t {
  size_t Dimensions;
  struct ol_dimensions_t NumGroups;
  struct ol_dimensions_t GroupSize;
  size_t DynSharedMemory;
} ol_kernel_launch_size_args_t;

/* These two return whether to go on. */
typedef bool (*ol_device_iterate_cb_t)(ol_device_handle_t Device, void *UserData);
typedef bool (*ol_platform_iterate_cb_t)(ol_platform_handle_t Platform, void *UserData);

typedef void (*ol_host_function_cb_t)(void *UserData);

/* davit/rpc_server.h describes the port and the results. */
typedef unsigned (*ol_platform_rpc_cb_t)(void *Port, unsigned NumLanes);

#if DAVIT_OFFLOAD_RELEASE >= 23
typedef enum ol_event_flags_t {
  OL_EVENT_FLAGS_NONE = 0,
  OL_EVENT_FLAGS_ENABLE_PROFILING = 1,
  OL_EVENT_FLAGS_LAST = 2,
  OL_EVENT_FLAGS_FORCE_UINT32 = 0x7fffffff
} ol_event_flags_t;

typedef enum ol_kernel_launch_prop_type_t {
  OL_KERNEL_LAUNCH_PROP_TYPE_NONE = 0,
  OL_KERNEL_LAUNCH_PROP_TYPE_IS_COOPERATIVE = 1,
  OL_KERNEL_LAUNCH_PROP_TYPE_LAST = 2,
  OL_KERNEL_LAUNCH_PROP_TYPE_FORCE_UINT32 = 0x7fffffff
} ol_kernel_launch_prop_type_t;

typedef enum ol_mem_migration_flag_t {
  OL_MEM_MIGRATION_FLAG_HOST_TO_DEVICE = 1,
  OL_MEM_MIGRATION_FLAG_DEVICE_TO_HOST = 2,
  OL_MEM_MIGRATION_FLAG_LAST = 4,
  OL_MEM_MIGRATION_FLAG_FORCE_UINT32 = 0x7fffffff
} ol_mem_migration_flag_t;

typedef enum ol_memory_register_flag_t {
  OL_MEMORY_REGISTER_FLAG_LOCK_MEMORY = 1,
  OL_MEMORY_REGISTER_FLAG_UNLOCK_MEMORY = 2,
  OL_MEMORY_REGISTER_FLAG_LAST = 4,
  OL_MEMORY_REGISTER_FLAG_FORCE_UINT32 = 0x7fffffff
} ol_memory_register_flag_t;

typedef uint32_t ol_mem_migration_flags_t;

/* Platforms lists the backends to open, or is empty for all. The CPU's is always opened. */
typedef struct ol_init_args_t {
  size_t Size;
  uint32_t NumPlatforms;
  const ol_platform_backend_t *Platforms;
} ol_init_args_t;
#define OL_INIT_ARGS_INIT {sizeof(ol_init_args_t), 0, NULL}

/* For IS_COOPERATIVE, data points to a bool. */
typedef struct ol_kernel_launch_prop_t {
  ol_kernel_launch_prop_type_t type;
  void *data;
} ol_kernel_launch_prop_t;
#define OL_KERNEL_LAUNCH_PROP_END {OL_KERNEL_LAUNCH_PROP_TYPE_NONE, NULL}
#endif

#endif
