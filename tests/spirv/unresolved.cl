int defined_nowhere(int);
kernel void broken(global int *out) { *out = defined_nowhere(*out); }
