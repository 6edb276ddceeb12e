// BullMQ for Node, with each run as a flow. harness.py describes the protocol.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";

// Unlike import, require looks in NODE_PATH, which names the peers' folder.
const { FlowProducer, Queue, Worker } = createRequire(import.meta.url)("bullmq");

const [role, path] = process.argv.slice(2);
const { trial, graph, diamond, runs, sentStep, pause, warmUp } = JSON.parse(readFileSync(path, "utf8"));
const { hostname: host, port } = new URL(trial.url);
const connection = { host, port: Number(port), enableAutoPipelining: Boolean(trial.settings.pipeline) };
const FLOWS_PER_CALL = 100;
const text = randomBytes(trial.result_bytes).toString("base64").slice(0, trial.result_bytes);
const entries = [];
const spans = [];
const now = () => Number(process.hrtime.bigint());
const range = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);
const queueOf = (step) => (trial.layout === "queue" && step === sentStep ? "other" : "default");

async function step(job) {
  const began = now();
  if (trial.body === "suspend") await sleep(pause * 1000);
  if (text && diamond[job.name].length) {
    const inputs = Object.values(await job.getChildrenValues());
    if (inputs.length !== diamond[job.name].length || inputs.some((value) => value !== text)) {
      throw new Error("a step read a wrong result");
    }
  }
  entries.push([job.data.run, job.name, began, now()]);
  return text || 1;
}

async function startWorker(queue) {
  const worker = new Worker(queue, step, { connection, concurrency: trial.settings.concurrency });
  worker.on("failed", (_job, error) => {
    console.error(error);
    process.exit(1);
  });
  await worker.waitUntilReady();
  return worker;
}

async function work() {
  const worker = await startWorker(queueOf(sentStep));
  console.log("ready");
  await once(process.stdin.resume(), "end");
  await worker.close();
}

async function time() {
  const producer = new FlowProducer({ connection });
  const queue = new Queue("default", { connection });
  const worker = trial.layout === "apart" ? null : await startWorker("default");
  let jobsAdded = 0;
  let awaited;
  worker?.on("completed", (job) => job.name === awaited.top && --awaited.count === 0 && awaited.resolve());

  async function runTrees(tree, top, ids) {
    const flow = (name, run) => ({
      name,
      queueName: queueOf(name),
      data: { run },
      children: tree.get(name).filter((child) => tree.has(child)).map((child) => flow(child, run)),
    });
    awaited = { top, count: ids.length, ...Promise.withResolvers() };
    for (let i = 0; i < ids.length; i += FLOWS_PER_CALL) {
      await producer.addBulk(ids.slice(i, i + FLOWS_PER_CALL).map((run) => flow(top, run)));
    }
    jobsAdded += tree.size * ids.length;
    if (worker) return awaited.promise;
    // Counting costs BullMQ less than a stream of every job's events would.
    while ((await queue.getCompletedCount()) < jobsAdded) await sleep(2);
  }

  function prepare(steps) {
    const tree = new Map(Object.entries(steps));
    const hasRoot = tree.delete("root"); // A flow is a tree, so a step that many share is a flow of its own.
    const top = [...tree.keys()].at(-1);
    return async (ids) => {
      if (hasRoot) await runTrees(new Map([["root", []]]), "root", ids);
      await runTrees(tree, top, ids);
    };
  }

  const deadline = now() + warmUp.seconds * 1e9;
  for (let first = -warmUp.runs; first < 0 && now() < deadline; first += 5) {
    await prepare(diamond)(range(first, first + 5));
  }
  const execute = prepare(graph);
  for (const ids of trial.shape === "latency" ? range(0, runs).map((run) => [run]) : [range(0, runs)]) {
    await sleep(2);
    const began = now();
    await execute(ids);
    spans.push([began, now()]);
  }
  await Promise.all([worker?.close(), producer.close(), queue.close()]);
}

await (role === "worker" ? work() : time());
console.log(JSON.stringify({ spans, entries, commits: [] }));
