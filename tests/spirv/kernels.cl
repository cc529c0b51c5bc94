// Kernels with every kind of parameter, and names for the host to look up.
struct Padded { char a; double b; short c[3]; };
struct __attribute__((packed)) Packed { char a; int b; };
struct __attribute__((aligned(32))) Aligned { int a; };
struct Nested { struct Packed a; int2 b; global int *c; };

global int counter = 3;
constant short table[3] = {10, 20, 30};
static global int hidden;

int triple(int value) { return 3 * value; }

kernel void shapes(char a, struct Padded b, struct Packed c, struct Aligned d, float3 e,
                   local long *scratch, struct Nested f, global long *out, ushort g) {
  scratch[0] = g;
  barrier(CLK_LOCAL_MEM_FENCE);
  long values[] = {a, b.a, b.b, b.c[2], c.a, c.b, d.a, e.z, f.a.b, f.b.y, *f.c, scratch[0]};
  for (int i = 0; i < 12; i++)
    out[i] = values[i];
}

kernel void store(global ulong *out, uint index, ulong value) { out[index] = value; }

kernel void bump(global int *out) { *out = counter++ + table[hidden++ % 3]; }

__attribute__((reqd_work_group_size(4, 2, 1))) kernel void fixed(void) {}
