// The whole driver as one unit, which compiles in a third of the time.
#include "device.cpp"
#include "lists.cpp"
#include "modules.cpp"
