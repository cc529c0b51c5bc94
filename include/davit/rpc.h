/* Calls from a running kernel to the host, in LLVM's wire format.
 *
 * The lanes that reach davit_rpc_open together share a port and take each later step together,
 * each with its own packet. A call starts with a send, and the host mirrors every step. No barrier
 * may come between opening a port and closing it.
 *
 * The client object has LLVM 22's layout, or LLVM 23's if DAVIT_RPC_LAYOUT is 23.
 */
#ifndef DAVIT_RPC_H
#define DAVIT_RPC_H

#include "device.h"
#include "rpc_wire.h"

#ifndef DAVIT_RPC_LAYOUT
#define DAVIT_RPC_LAYOUT 22
#endif

typedef struct davit_rpc_client {
  uint32_t ports;
#if DAVIT_RPC_LAYOUT == 23
  DAVIT_GLOBAL void *doorbell;
#endif
  DAVIT_GLOBAL uint32_t *inbox, *outbox;
  DAVIT_GLOBAL davit_rpc_header *headers;
  DAVIT_GLOBAL davit_rpc_packet *packets;
  uint32_t locks[DAVIT_RPC_LAYOUT == 23 ? 512 : 128];
} davit_rpc_client;

/* Any number of an image's files may include this one. */
#ifndef DAVIT_PORT_ONCE
#define DAVIT_PORT_ONCE __attribute__((weak))
#endif

/* The 0 that each loop between opening a port and closing it counts from. */
#ifndef DAVIT_PORT_ZERO
#define DAVIT_PORT_ZERO(port) 0
#endif

#ifdef __cplusplus
extern "C" {
#endif
/* The runtime fills in the first when it loads the image, and reads the second. */
DAVIT_PORT_ONCE DAVIT_EXPORT DAVIT_GLOBAL davit_rpc_client __llvm_rpc_client = {};
DAVIT_PORT_ONCE DAVIT_EXPORT DAVIT_GLOBAL uint32_t __davit_rpc_lanes = DAVIT_PORT_LANES;
#ifdef __cplusplus
}
#endif

typedef struct davit_rpc_port {
  uint64_t lanes;
  uint32_t index, flag, just_received;
} davit_rpc_port;

static inline int davit_rpc_leads(uint64_t lanes) {
  return (lanes & ((UINT64_C(1) << davit_port_lane()) - 1)) == 0;
}

/* Takes a port if no one holds it and the host has finished with it. */
static inline uint32_t davit_rpc_claim(uint32_t index) {
  DAVIT_GLOBAL uint32_t *lock = &__llvm_rpc_client.locks[index / 32];
  uint32_t bit = 1u << index % 32;
  if (davit_port_or(lock, bit) & bit)
    return 0;
  if (davit_port_load(&__llvm_rpc_client.inbox[index]) ==
      davit_port_load(&__llvm_rpc_client.outbox[index]))
    return 1;
  davit_port_and(lock, ~bit);
  return 0;
}

static inline davit_rpc_port davit_rpc_open(uint32_t opcode) {
  for (uint32_t attempts = 0;; attempts++) {
    uint64_t lanes = davit_port_active_lanes();
    uint32_t index = davit_port_from_first(lanes, attempts % __llvm_rpc_client.ports);
    uint32_t claimed = 0, flag = 0;
    if (davit_rpc_leads(lanes) && (claimed = davit_rpc_claim(index))) {
      __llvm_rpc_client.headers[index].lanes = lanes;
      __llvm_rpc_client.headers[index].opcode = opcode;
      flag = davit_port_load(&__llvm_rpc_client.outbox[index]);
    }
    davit_port_sync(lanes);
    if (davit_port_from_first(lanes, claimed)) {
      davit_rpc_port port = {lanes, index, davit_port_from_first(lanes, flag), 0};
      return port;
    }
    davit_port_pause(attempts);
  }
}

static inline void davit_rpc_close(davit_rpc_port *port) {
  davit_port_sync(port->lanes);
  if (davit_rpc_leads(port->lanes))
    davit_port_and(&__llvm_rpc_client.locks[port->index / 32], ~(1u << port->index % 32));
  davit_port_sync(port->lanes);
}

/* Waits for this side's turn, and gives this lane's packet. */
static inline DAVIT_GLOBAL davit_rpc_packet *davit_rpc_await(davit_rpc_port *port) {
  DAVIT_GLOBAL uint32_t *inbox = &__llvm_rpc_client.inbox[port->index];
  for (uint32_t attempts = 0; davit_port_any(port->lanes, davit_port_load(inbox) != port->flag);)
    davit_port_pause(attempts++);
  return &__llvm_rpc_client.packets[port->index * DAVIT_PORT_LANES + davit_port_lane()];
}

static inline void davit_rpc_hand_over(davit_rpc_port *port) {
  port->flag ^= 1;
  davit_port_sync(port->lanes);
  if (davit_rpc_leads(port->lanes))
    davit_port_store(&__llvm_rpc_client.outbox[port->index], port->flag);
}

static inline void davit_rpc_send(davit_rpc_port *port, const davit_rpc_packet *packet) {
  DAVIT_GLOBAL davit_rpc_packet *slot = davit_rpc_await(port);
  for (int i = DAVIT_PORT_ZERO(port); i < 8; i++)
    slot->words[i] = packet->words[i];
  davit_rpc_hand_over(port);
  port->just_received = 0;
}

static inline void davit_rpc_receive(davit_rpc_port *port, davit_rpc_packet *packet) {
  if (port->just_received)
    davit_rpc_hand_over(port);
  DAVIT_GLOBAL davit_rpc_packet *slot = davit_rpc_await(port);
  for (int i = DAVIT_PORT_ZERO(port); i < 8; i++)
    packet->words[i] = slot->words[i];
  port->just_received = 1;
}

/* Sends a packet that starts with these words. */
static inline void davit_rpc_send_words(davit_rpc_port *port, uint64_t a, uint64_t b, uint64_t c) {
  davit_rpc_packet packet = {{a, b, c}};
  davit_rpc_send(port, &packet);
}

/* Receives a packet, and gives its first word. */
static inline uint64_t davit_rpc_receive_word(davit_rpc_port *port) {
  davit_rpc_packet packet;
  davit_rpc_receive(port, &packet);
  return packet.words[0];
}

/* Sends any number of bytes, as a stream of packets that starts with the count. */
static inline void davit_rpc_send_bytes(davit_rpc_port *port, const void *data, uint64_t bytes) {
  uint64_t sent = DAVIT_PORT_ZERO(port);
  uint32_t start = 8;
  do {
    davit_rpc_packet packet = {{start ? bytes : 0}};
    for (uint32_t at = start; at < 64 && sent < bytes; at++)
      packet.words[at / 8] |= (uint64_t)((const unsigned char *)data)[sent++] << at % 8 * 8;
    davit_rpc_send(port, &packet);
    start = 0;
  } while (davit_port_any(port->lanes, sent < bytes));
}

/* Receives a stream, keeps as much as there is room for, and gives its whole length. */
static inline uint64_t davit_rpc_receive_bytes(davit_rpc_port *port, void *data, uint64_t room) {
  uint64_t bytes = 0, seen = DAVIT_PORT_ZERO(port);
  uint32_t start = 8;
  do {
    davit_rpc_packet packet;
    davit_rpc_receive(port, &packet);
    if (start)
      bytes = packet.words[0];
    for (uint32_t at = start; at < 64 && seen < bytes; at++, seen++)
      if (seen < room)
        ((unsigned char *)data)[seen] = (unsigned char)(packet.words[at / 8] >> at % 8 * 8);
    start = 0;
  } while (davit_port_any(port->lanes, seen < bytes));
  return bytes;
}

/* Receives the last packet of a call, closes the port, and gives the packet's first word. */
static inline uint64_t davit_rpc_finish(davit_rpc_port *port) {
  uint64_t result = davit_rpc_receive_word(port);
  davit_rpc_close(port);
  return result;
}

/* A whole call that sends three words and receives one. */
static inline uint64_t davit_rpc_call(uint32_t opcode, uint64_t a, uint64_t b, uint64_t c) {
  davit_rpc_port port = davit_rpc_open(opcode);
  davit_rpc_send_words(&port, a, b, c);
  return davit_rpc_finish(&port);
}

#endif
