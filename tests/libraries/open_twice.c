// Calls `main` of ./lib0.so, closes it, and does so again once all its libraries have gone.
#include "../check.h"
#include <dlfcn.h>
int main(void) {
  for (int round = 0; round < 2; round++) {
    void *plugin = dlopen("./lib0.so", RTLD_LAZY);
    CHECK(plugin && ((int (*)(void))dlsym(plugin, "main"))() == 0 && !dlclose(plugin));
    // Each region unloads the images whose libraries have gone, which lets go of the next library.
    for (int depth = 0; depth < 4; depth++) {
#pragma omp target
      ;
    }
    CHECK(!dlopen("./lib3.so", RTLD_LAZY | RTLD_NOLOAD));
  }
}
