// All that a serial OpenMP region needs of a device runtime.
extern "C" {
// Tells the work-item to run the region's body.
int __kmpc_target_init(void *, void *) { return -1; }
void __kmpc_target_deinit() {}

// These let `emptied.c` link.
int __kmpc_global_thread_num(void *) { return 0; }
void __kmpc_distribute_static_init_4(void *, int, int, int *, int *, int *, int *, int, int) {}
void __kmpc_distribute_static_fini(void *, int) {}
}
