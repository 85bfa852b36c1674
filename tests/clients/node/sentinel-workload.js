// @ts-check
// ioredis and BullMQ across a `kill -9` of the guarded master `m`, which this script sends.
// Usage: node sentinel-workload.js MASTER_PID SENTINEL_PORT...

import assert from "node:assert/strict";
import process from "node:process";
import { test } from "node:test";

import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";

import { waitUntil } from "./support.js";

const JOBS = 200;
const [masterPid = NaN, ...ports] = process.argv.slice(2).map(Number);
const connection = {
  name: "m",
  sentinels: ports.map((port) => ({ host: "127.0.0.1", port })),
  maxRetriesPerRequest: null,
};

/** Refused connections are reported until the successor is found. @returns {void} */
function ignore() {}

test("no write and no job is lost, and no call fails", async (context) => {
  const redis = new Redis(connection).on("error", ignore);
  const queue = new Queue("jobs", { connection }).on("error", ignore);
  /** @type {Set<number>} */
  const done = new Set();
  // A job whose reply died with the master is taken up again once its lock has run out.
  const options = { connection, concurrency: 4, lockDuration: 2000, stalledInterval: 1000, maxStalledCount: 9 };
  const worker = new Worker(queue.name, async (job) => done.add(job.data).size, options).on("error", ignore);
  context.after(() => Promise.all([worker.close(), queue.close(), redis.quit()]));

  for (let number = 0; number < JOBS; number++) {
    const writes = Promise.all([redis.sadd("numbers", number), queue.add("record", number)]);
    if (number === JOBS / 2) {
      process.kill(masterPid, "SIGKILL");
    }
    await writes;
  }
  await waitUntil(async () => done.size === JOBS);
  assert.equal(await redis.scard("numbers"), JOBS);
});
