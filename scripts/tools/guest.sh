# A debugger and a 32-bit C library, for the programs that davit must leave as they are.
debian gdb libc6-i386
