// Modules and kernels, which are OpenCL's programs and kernels.
//
// A native binary is an ELF file for Intel graphics, as the real driver's is. It holds the SPIR-V
// in `.spv`, and OpenCL's binary in `.text`.
#include "state.h"

#include <array>
#include <elf.h>
#include <optional>

extern "C" {
cl_int clGetDeviceGlobalVariablePointerINTEL(cl_device_id, cl_program, const char *, size_t *, void **);
cl_int clGetDeviceFunctionPointerINTEL(cl_device_id, cl_program, const char *, void **);
}

struct Log : Object {
  std::string text;
};
struct Module : Object {
  cl_program program = nullptr;
  // `unresolved` is the log of a module that has imports.
  std::string spirv, unresolved, options;
};

struct Argument {
  size_t bytes;
  // Empty for local memory.
  std::string value;
};
struct Kernel : Object {
  cl_kernel kernel;
  bool forces_residency;
  std::mutex setting;
  std::vector<std::optional<Argument>> arguments;
  std::array<size_t, 3> group_size = {};
};

static const char NAMES[] = "\0.spv\0.text\0.shstrtab";

static std::string wrap(const std::string &spirv, const std::string &binary) {
  Elf64_Ehdr header = {{0x7f, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT}, ET_REL, 205, 1};
  header.e_shoff = header.e_ehsize = sizeof header;
  header.e_shentsize = sizeof(Elf64_Shdr);
  header.e_shnum = 4;
  header.e_shstrndx = 3;
  size_t at = sizeof header + 4 * sizeof(Elf64_Shdr);
  Elf64_Shdr sections[4] = {{},
                            {1, SHT_PROGBITS, 0, 0, at, spirv.size()},
                            {6, SHT_PROGBITS, 0, 0, at += spirv.size(), binary.size()},
                            {12, SHT_STRTAB, 0, 0, at + binary.size(), sizeof NAMES}};
  return std::string((char *)&header, sizeof header) + std::string((char *)sections, sizeof sections) +
         spirv + binary + std::string(NAMES, sizeof NAMES);
}

static std::string section(const std::string &file, const char *name) try {
  auto read = [&](auto value, size_t at) {
    file.copy((char *)&value, sizeof value, at);
    return value;
  };
  auto header = read(Elf64_Ehdr{}, 0);
  auto nth = [&](size_t n) { return read(Elf64_Shdr{}, header.e_shoff + n * sizeof(Elf64_Shdr)); };
  for (size_t index = 0; index < header.e_shnum; index++)
    if (!strcmp(&file.at(nth(header.e_shstrndx).sh_offset + nth(index).sh_name), name))
      return file.substr(nth(index).sh_offset, nth(index).sh_size);
  return "";
} catch (std::out_of_range &) {
  return "";
}

static void leave_log(ze_module_build_log_handle_t *to, const std::string &text) {
  if (to)
    create<Log>("build log", nullptr, to).text = text;
}

static void build(ze_context_handle_t context, const ze_module_desc_t &wanted,
                  ze_module_handle_t *to, ze_module_build_log_handle_t *log) {
  find<Context>(context);
  std::string spirv((const char *)wanted.pInputModule, wanted.inputSize);
  cl_program program = nullptr;
  held->unlock();
  if (wanted.format == ZE_MODULE_FORMAT_NATIVE) {
    std::string binary = section(spirv, ".text");
    spirv = section(spirv, ".spv");
    size_t bytes = binary.size();
    auto *start = (const unsigned char *)binary.data();
    program = clCreateProgramWithBinary(state.context, 1, &state.device, &bytes, &start, nullptr, nullptr);
  } else {
    program = clCreateProgramWithIL(state.context, spirv.data(), spirv.size(), nullptr);
  }
  bool failed = !program || clBuildProgram(program, 1, &state.device, "-cl-std=CL3.0", nullptr, nullptr);
  char text[8192] = "the input is not a module";
  if (program)
    clGetProgramBuildInfo(program, state.device, CL_PROGRAM_BUILD_LOG, sizeof text, text, nullptr);
  held->lock();
  // The specification lets a module build with names undefined, to be linked later.
  bool has_imports = failed && strstr(text, "unimplemented function");
  leave_log(log, has_imports ? "" : text);
  if (failed && !has_imports) {
    if (program)
      clReleaseProgram(program);
    throw Refusal{wanted.format == ZE_MODULE_FORMAT_NATIVE ? ZE_RESULT_ERROR_INVALID_NATIVE_BINARY
                                                           : ZE_RESULT_ERROR_MODULE_BUILD_FAILURE};
  }
  Module &module = create<Module>("module", context, to);
  module.program = program;
  module.spirv = spirv;
  module.options = wanted.pBuildFlags ? wanted.pBuildFlags : "";
  module.unresolved = has_imports ? text : "";
}

static cl_program linked(ze_module_handle_t handle) {
  auto module = find<Module>(handle);
  require(module->unresolved.empty(), "the module is not linked", ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED);
  return module->program;
}

// Intel's GPU driver says that a name is unknown only if it was asked to keep a table of them.
static Refusal unknown_name(ze_module_handle_t module, const char *option, ze_result_t result) {
  bool has_table = find<Module>(module)->options.find(option) != std::string::npos;
  return {has_table ? result : ZE_RESULT_ERROR_UNSUPPORTED_FEATURE};
}

TABLE(Module, ze_module_dditable_t) {
  using Handle = ze_module_handle_t;
  ENTRY(Module, Create, nullptr,
        (ze_context_handle_t context, ze_device_handle_t, const ze_module_desc_t *wanted,
         Handle *to, ze_module_build_log_handle_t *log),
        build(context, *wanted, to, log););
  ENTRY(Module, Destroy, module, (Handle module),
        clReleaseProgram(destroy<Module>(module)->program););
  ENTRY(Module, GetProperties, nullptr, (Handle module, ze_module_properties_t *to),
        to->flags = find<Module>(module)->unresolved.empty() ? 0 : ZE_MODULE_PROPERTY_FLAG_IMPORTS;);
  ENTRY(Module, DynamicLink, nullptr, (uint32_t, Handle *modules, ze_module_build_log_handle_t *log),
        std::string unresolved = find<Module>(*modules)->unresolved;
        leave_log(log, unresolved);
        if (!unresolved.empty()) throw Refusal{ZE_RESULT_ERROR_MODULE_LINK_FAILURE};);
  ENTRY(Module, GetNativeBinary, nullptr, (Handle module, size_t *size, uint8_t *to),
        size_t bytes = 0;
        clGetProgramInfo(linked(module), CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, nullptr);
        std::string binary(bytes, 0);
        char *start = binary.data();
        clGetProgramInfo(linked(module), CL_PROGRAM_BINARIES, sizeof start, &start, nullptr);
        binary = wrap(find<Module>(module)->spirv, binary);
        give(size, to, binary.size(), [&](size_t at) { to[at] = binary[at]; }););
  ENTRY(Module, GetGlobalPointer, nullptr, (Handle module, const char *name, size_t *bytes, void **to),
        if (clGetDeviceGlobalVariablePointerINTEL(state.device, linked(module), name, bytes, to))
          throw unknown_name(module, "-ze-take-global-address", ZE_RESULT_ERROR_INVALID_GLOBAL_NAME););
  ENTRY(Module, GetFunctionPointer, nullptr, (Handle module, const char *name, void **to),
        if (clGetDeviceFunctionPointerINTEL(state.device, linked(module), name, to))
          throw unknown_name(module, "-library-compilation", ZE_RESULT_ERROR_INVALID_FUNCTION_NAME););
}

TABLE(ModuleBuildLog, ze_module_build_log_dditable_t) {
  using Handle = ze_module_build_log_handle_t;
  ENTRY(ModuleBuildLog, Destroy, log, (Handle log), destroy<Log>(log););
  ENTRY(ModuleBuildLog, GetString, nullptr, (Handle log, size_t *size, char *to),
        std::string text = find<Log>(log)->text;
        give(size, to, text.size() + 1, [&](size_t at) { to[at] = text[at]; }););
}

// OpenCL has one call for pointers and one for values, and refuses the wrong one.
static cl_int set_argument(cl_kernel kernel, uint32_t index, const Argument &argument) {
  if (argument.value.empty())
    return clSetKernelArg(kernel, index, argument.bytes, nullptr);
  void *address;
  if (argument.bytes == sizeof address && argument.value.copy((char *)&address, sizeof address) &&
      !clSetKernelArgMemPointerINTEL(kernel, index, address))
    return CL_SUCCESS;
  return clSetKernelArg(kernel, index, argument.bytes, argument.value.data());
}

Command launch_of(ze_kernel_handle_t handle, ze_group_count_t groups) {
  auto kernel = find<Kernel>(handle);
  auto size = kernel->group_size;
  require(size[0], "the group size was never set");
  require(groups.groupCountX && groups.groupCountY && groups.groupCountZ, "there are no groups");
  Command command;
  command.uses = {handle};
  command.is_launch = true;
  for (auto &argument : kernel->arguments) {
    require(argument.has_value(), "an argument was never set");
    void *address;
    if (argument->value.size() == sizeof address && argument->value.copy((char *)&address, 8))
      command.uses.push_back(allocation_of(address, 0));
  }
  command.run = [=, arguments = kernel->arguments](cl_command_queue queue) {
    size_t items[] = {size[0] * groups.groupCountX, size[1] * groups.groupCountY,
                      size[2] * groups.groupCountZ};
    std::unique_lock lock(kernel->setting);
    for (size_t index = 0; index < arguments.size(); index++)
      set_argument(kernel->kernel, index, *arguments[index]);
    cl_int status = clEnqueueNDRangeKernel(queue, kernel->kernel, 3, nullptr, items, size.data(), 0,
                                           nullptr, nullptr);
    lock.unlock();
    return !status && !clFinish(queue);
  };
  return command;
}

TABLE(Kernel, ze_kernel_dditable_t) {
  using Handle = ze_kernel_handle_t;
  ENTRY(Kernel, Create, nullptr, (ze_module_handle_t module, const ze_kernel_desc_t *wanted, Handle *to),
        cl_kernel made = clCreateKernel(linked(module), wanted->pKernelName, nullptr);
        if (!made) throw Refusal{ZE_RESULT_ERROR_INVALID_KERNEL_NAME};
        cl_uint count = 0;
        clGetKernelInfo(made, CL_KERNEL_NUM_ARGS, sizeof count, &count, nullptr);
        Kernel &kernel = create<Kernel>("kernel", module, to);
        kernel.kernel = made;
        kernel.forces_residency = wanted->flags & ZE_KERNEL_FLAG_FORCE_RESIDENCY;
        kernel.arguments.resize(count););
  ENTRY(Kernel, Destroy, kernel, (Handle kernel), clReleaseKernel(destroy<Kernel>(kernel)->kernel););
  ENTRY(Kernel, GetProperties, nullptr, (Handle handle, ze_kernel_properties_t *to),
        auto kernel = find<Kernel>(handle);
        size_t required[3] = {}, local = 0;
        clGetKernelWorkGroupInfo(kernel->kernel, state.device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                                 sizeof required, required, nullptr);
        clGetKernelWorkGroupInfo(kernel->kernel, state.device, CL_KERNEL_LOCAL_MEM_SIZE,
                                 sizeof local, &local, nullptr);
        to->numKernelArgs = kernel->arguments.size();
        to->requiredGroupSizeX = required[0];
        to->requiredGroupSizeY = required[1];
        to->requiredGroupSizeZ = required[2];
        to->maxSubgroupSize = 16;
        to->maxNumSubgroups = MAX_GROUP_ITEMS / 16;
        to->localMemSize = local;);
  ENTRY(Kernel, SetIndirectAccess, kernel, (Handle kernel, ze_kernel_indirect_access_flags_t),
        require(find<Kernel>(kernel)->forces_residency, "the kernel does not force residency"););
  ENTRY(Kernel, SetGroupSize, kernel, (Handle kernel, uint32_t x, uint32_t y, uint32_t z),
        require(x && y && z && double(x) * y * z <= MAX_GROUP_ITEMS, "the group is too large",
                ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION);
        find<Kernel>(kernel)->group_size = {x, y, z};);
  ENTRY(Kernel, SuggestGroupSize, nullptr,
        (Handle kernel, uint32_t items, uint32_t, uint32_t, uint32_t *x, uint32_t *y, uint32_t *z),
        find<Kernel>(kernel);
        *x = std::min(items & -items, 128u);
        *y = *z = 1;);
  ENTRY(Kernel, SetArgumentValue, handle,
        (Handle handle, uint32_t index, size_t bytes, const void *value),
        auto kernel = find<Kernel>(handle);
        require(index < kernel->arguments.size(), "the kernel has no such argument",
                ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX);
        Argument argument{bytes, value ? std::string((const char *)value, bytes) : ""};
        std::lock_guard lock(kernel->setting);
        require(!set_argument(kernel->kernel, index, argument), "the argument has another size",
                ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE);
        kernel->arguments[index] = argument;);
}
