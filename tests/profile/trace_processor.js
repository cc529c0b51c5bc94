// trace_processor.js FOLDER TRACE SQL: loads a trace into the WebAssembly build of Perfetto's trace
// processor in FOLDER, and prints the text cells of the query's result, one on each line.
const fs = require("fs");
const path = require("path");
const vm = require("vm");
const [folder, trace, sql] = process.argv.slice(2);

// The messages are those of Perfetto's trace_processor.proto.
const varint = (n) => (n < 128 ? [n] : [(n & 127) | 128, ...varint(n >>> 7)]);
const number = (tag, n) => Buffer.from([...varint(tag << 3), ...varint(n)]);
const bytes = (tag, ...parts) => {
  const body = Buffer.concat(parts);
  return Buffer.concat([Buffer.from([...varint((tag << 3) | 2), ...varint(body.length)]), body]);
};

// The nested fields at a path of tags.
function fields(message, [tag, ...rest]) {
  let at = 0;
  const next = () => (message[at] < 128 ? message[at++] : message[at++] - 128 + 128 * next());
  const found = [];
  while (at < message.length) {
    const [key, value] = [next(), next()];
    if ((key & 7) !== 2) continue;
    const field = message.subarray(at, (at += value));
    if (key >> 3 === tag) found.push(...(rest.length ? fields(field, rest) : [field]));
  }
  return found;
}

// The engine expects to be a browser's worker, which fetches the module and is then sent a port.
class XMLHttpRequest {
  open(_method, name) {
    this.response = fs.readFileSync(path.join(folder, name));
  }
  send() {}
}
const self = { location: { href: "" } };
const worker = { self, console, performance, setTimeout, TextDecoder, Uint8Array, XMLHttpRequest, importScripts() {} };
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);
const replies = [];
const port = { postMessage: (data) => replies.push(data) };
self.onmessage({ data: port });

setTimeout(() => {
  const request = (sequence, method, ...rest) =>
    port.onmessage({ data: bytes(1, number(1, sequence), number(2, method), ...rest) });
  request(0, 1, bytes(101, fs.readFileSync(trace)));
  request(1, 2);
  request(2, 3, bytes(103, bytes(1, Buffer.from(sql))));
  const stream = Buffer.concat(replies);
  const errors = [[1, 5], [1, 201, 2], [1, 203, 2]].flatMap((tags) => fields(stream, tags));
  if (errors.some((error) => error.length)) throw new Error(errors.join("\n"));
  process.stdout.write(fields(stream, [1, 203, 3, 5]).join("").replaceAll("\0", "\n"));
});
