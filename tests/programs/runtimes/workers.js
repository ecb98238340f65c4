// A worker thread, buffers outside V8's heap, compiled code and a child.
const { Worker } = require("worker_threads");
const { spawnSync } = require("child_process");

let total = 0;
for (let i = 0; i < 20000; ++i) total += Buffer.alloc(5000, i % 7)[1] + JSON.stringify({ i }).length;
console.log(total, spawnSync("sh", ["-c", "exit 3"]).status);
new Worker("require('worker_threads').parentPort.postMessage(6 * 7)", { eval: true }).on("message", console.log);
