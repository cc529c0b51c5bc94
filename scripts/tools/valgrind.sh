# For the memory checks.
debian valgrind
