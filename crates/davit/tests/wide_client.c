// An RPC client written apart from davit's header, by the offsets of LLVM 23's layout. It plays
// lanes 1, 5 and 31 of a 32-lane warp, on port 3.
#include <stdint.h>
#include <string.h>

uint64_t __llvm_rpc_client[2096 / 8];
uint32_t __davit_rpc_lanes = 32;

enum { PORT = 3, LANES = 3 };
static const int lane_ids[LANES] = {1, 5, 31};
static int just_received;

static uint32_t *flag(int field) { return (uint32_t *)__llvm_rpc_client[field] + PORT; }
static void flip(void) { __atomic_fetch_xor(flag(3), 1, __ATOMIC_RELEASE); }

static uint64_t *packet(int lane) {
  while (__atomic_load_n(flag(2), __ATOMIC_ACQUIRE) != *flag(3)) __builtin_ia32_pause();
  return (uint64_t *)__llvm_rpc_client[5] + (PORT * 32 + lane_ids[lane]) * 8;
}

static void open_port(uint32_t opcode) {
  packet(0);
  uint64_t *header = (uint64_t *)__llvm_rpc_client[4] + 2 * PORT;
  header[0] = 1u << 1 | 1u << 5 | 1u << 31;
  header[1] = opcode;
  just_received = 0;
}

static void send(void) { flip(), just_received = 0; }

static void receive(void) {
  if (just_received++) flip();
}

static void send_streams(const void *const data[LANES], const uint64_t bytes[LANES]) {
  for (uint64_t step = 0, more = 1; more; step++) {
    more = 0;
    for (int lane = 0; lane < LANES; lane++) {
      char whole[512] = {0};
      memcpy(whole, &bytes[lane], 8);
      if (bytes[lane]) memcpy(whole + 8, data[lane], bytes[lane]);
      memcpy(packet(lane), whole + 64 * step, 64);
      more |= 8 + bytes[lane] > 64 * (step + 1);
    }
    send();
  }
}

static void send_strings(const char *const texts[LANES]) {
  uint64_t bytes[LANES];
  for (int lane = 0; lane < LANES; lane++) bytes[lane] = texts[lane] ? strlen(texts[lane]) + 1 : 0;
  send_streams((const void *const *)texts, bytes);
}

// Each lane prints its own format, with packed arguments, to the file at the path.
void print(const char **path) {
  open_port(0x63000008);
  send_strings((const char *[]){*path, "", ""});
  for (int lane = 0; lane < LANES; lane++) strcpy((char *)packet(lane), "w");
  send();
  uint64_t file = packet(0)[0];

  struct __attribute__((packed)) { int number; const char *first, *second; } both = {
      7, "a string of more than fifty-six bytes, which needs a second packet", "b"};
  const char *one = "c";
  open_port(0x6300001a);
  for (int lane = 0; lane < LANES; lane++) packet(lane)[0] = file;
  send();
  send_strings((const char *[]){"%d %s %s\n", "plain\n", "%s\n"});
  receive();
  send_streams((const void *[]){&both, 0, &one}, (uint64_t[]){packet(0)[0], packet(1)[0], packet(2)[0]});
  for (receive(); packet(0)[1] | packet(1)[1] | packet(2)[1]; receive())
    send_strings((const char *[]){(char *)packet(0)[1], (char *)packet(1)[1], (char *)packet(2)[1]});

  open_port(0x63000013);
  for (int lane = 0; lane < LANES; lane++) packet(lane)[0] = file;
  send();
}
