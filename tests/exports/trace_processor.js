// Runs the trace processor of Perfetto's web UI: node trace_processor.js FOLDER < requests > replies.
// FOLDER has engine_bundle.js, which expects to be a web worker, and its .wasm files.
const fs = require("fs");
const path = require("path");
const vm = require("vm");

const folder = process.argv[2];

class LocalFile {
  open(_, name) {
    this.response = fs.readFileSync(path.join(folder, path.basename(name)));
  }
  send() {}
}

const worker = {
  ...{ Uint8Array, TextDecoder, URL, crypto, performance, setTimeout, clearTimeout },
  console: new console.Console(process.stderr),
  WorkerGlobalScope: class {},
  XMLHttpRequest: LocalFile,
  location: { href: "file:///" },
};
worker.self = worker;
vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);

setTimeout(() => {
  const port = { postMessage: (reply) => process.stdout.write(reply) };
  worker.onmessage({ data: port });
  port.onmessage({ data: fs.readFileSync(0) });
});
