/* The host's side of a call from a kernel, for callbacks written in C.
 *
 * A callback is given a port that has the layout of LLVM 23's rpc::Server::Port, so one written
 * against LLVM's shared/rpc.h works too. It starts with a receive and mirrors each of the kernel's
 * steps. The runtime closes the port. */
#ifndef DAVIT_RPC_SERVER_H
#define DAVIT_RPC_SERVER_H

#include <sched.h>
#include <stdbool.h>

#include "rpc_wire.h"

/* What a callback returns. */
enum { DAVIT_RPC_HANDLED = 0, DAVIT_RPC_FAILED = 0x1000, DAVIT_RPC_NOT_MINE = 0x1001 };

typedef struct davit_rpc_server {
  uint32_t ports;
  void *doorbell;
  uint32_t *inbox, *outbox;
  davit_rpc_header *headers;
  davit_rpc_packet *packets;
  uint32_t locks[512];
} davit_rpc_server;

typedef struct davit_rpc_request {
  davit_rpc_server *server;
  uint64_t host_lanes;
  uint32_t lane_count, index, flag;
  bool just_received, has_turn;
} davit_rpc_request;

static inline uint32_t davit_request_opcode(const davit_rpc_request *request) {
  return request->server->headers[request->index].opcode;
}

/* Whether a lane, counted from 0 to the callback's second argument, takes part in the call. */
static inline bool davit_request_has_lane(const davit_rpc_request *request, unsigned lane) {
  return request->server->headers[request->index].lanes >> lane & 1;
}

/* Waits for the host's turn, and gives the packets, one for each lane, to read or to fill. */
static inline davit_rpc_packet *davit_request_packets(davit_rpc_request *request) {
  uint32_t *inbox = &request->server->inbox[request->index];
  while (__atomic_load_n(inbox, __ATOMIC_ACQUIRE) == request->flag)
    sched_yield();
  request->has_turn = true;
  return &request->server->packets[request->index * request->lane_count];
}

/* Sends the packets as they are now. */
static inline void davit_request_send(davit_rpc_request *request) {
  davit_request_packets(request);
  request->flag ^= 1;
  __atomic_store_n(&request->server->outbox[request->index], request->flag, __ATOMIC_RELEASE);
  request->has_turn = request->just_received = false;
}

/* Receives the kernel's next packets. A reply may be written over them. */
static inline davit_rpc_packet *davit_request_receive(davit_rpc_request *request) {
  if (request->just_received)
    davit_request_send(request);
  request->just_received = true;
  return davit_request_packets(request);
}

#endif
