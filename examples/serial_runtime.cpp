// The device runtime that a serial OpenMP region needs on spirv64-intel, where LLVM 22 installs
// none. A parallel region fails to link against it. docs/spirv.md has the commands.
extern "C" {
// Tells the work-item to run the region's body.
int __kmpc_target_init(void *, void *) { return -1; }
void __kmpc_target_deinit() {}
}
