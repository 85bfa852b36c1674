package pinion;

import static pinion.Checks.expect;
import static pinion.Checks.inThread;
import static pinion.Checks.waitUntil;
import static pinion.Workloads.HOST;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicLong;
import org.redisson.Redisson;
import org.redisson.api.RLock;
import org.redisson.api.RRateLimiter;
import org.redisson.api.RateType;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;

/** Redisson's locks and rate limiter, which are scripts, pub/sub and WAIT. */
final class RedissonWorkload {
  private static final long WATCHDOG_MS = 3000;
  private static final int THREADS = 3;

  private RedissonWorkload() {}

  static void single(int port) throws Exception {
    Config config = new Config();
    config.useSingleServer().setAddress("redis://" + HOST + ":" + port).setTimeout(30_000);
    run(config);
  }

  static void cluster(int port) throws Exception {
    Config config = new Config();
    config
        .useClusterServers()
        .addNodeAddress("redis://" + HOST + ":" + port)
        .setMasterConnectionMinimumIdleSize(2)
        .setSlaveConnectionMinimumIdleSize(2)
        .setTimeout(30_000);
    run(config);
  }

  private static void run(Config config) throws Exception {
    config.setLockWatchdogTimeout(WATCHDOG_MS).setCodec(StringCodec.INSTANCE).setNettyThreads(2);
    RedissonClient client = Redisson.create(config);
    mutualExclusion(client.getLock("lock"));
    watchdog(client.getLock("watched"));
    fairness(client);
    multiLock(client);
    rateLimiter(client);
    client.shutdown();
  }

  private static void mutualExclusion(RLock lock) throws Exception {
    AtomicLong count = new AtomicLong();
    List<FutureTask<Void>> workers = new ArrayList<>();
    for (int worker = 0; worker < THREADS; worker++) {
      workers.add(inThread(() -> countUnder(lock, count)));
    }
    for (FutureTask<Void> worker : workers) {
      worker.get();
    }
    expect(THREADS * 10L, count.get());
  }

  /** A round trip lies between the read and the write, so two holders would lose a count. */
  private static Void countUnder(RLock lock, AtomicLong count) {
    for (int round = 0; round < 10; round++) {
      lock.lock();
      long seen = count.get();
      expect(true, lock.isHeldByCurrentThread());
      count.set(seen + 1);
      lock.unlock();
    }
    return null;
  }

  private static void watchdog(RLock lock) throws Exception {
    lock.lock();
    AtomicLong earlierMs = new AtomicLong(WATCHDOG_MS);
    waitUntil(
        "the watchdog renews the lock",
        () -> {
          long leftMs = lock.remainTimeToLive();
          return leftMs > earlierMs.getAndSet(leftMs);
        });
    expect(false, inThread(lock::tryLock).get());
    lock.unlock();
    expect(false, lock.isLocked());
  }

  private static void fairness(RedissonClient client) throws Exception {
    RLock lock = client.getFairLock("fair");
    List<String> queue = client.getList("redisson_lock_queue:{fair}");
    List<Integer> served = new CopyOnWriteArrayList<>();
    lock.lock();
    for (int place = 1; place <= THREADS; place++) {
      int own = place;
      inThread(
          () -> {
            lock.lock();
            served.add(own);
            lock.unlock();
            return null;
          });
      waitUntil("the thread has queued", () -> queue.size() == own);
    }
    lock.unlock();
    waitUntil("all were served", () -> served.size() == THREADS);
    expect(List.of(1, 2, 3), served);
  }

  private static void multiLock(RedissonClient client) throws Exception {
    RLock first = client.getLock("a");
    RLock second = client.getLock("b");
    RLock both = client.getMultiLock(first, second);
    second.lock();
    expect(false, inThread(both::tryLock).get());
    waitUntil("the failed attempt has let go", () -> !first.isLocked());
    second.unlock();
    both.lock();
    expect(true, first.isHeldByCurrentThread() && second.isHeldByCurrentThread());
    both.unlock();
  }

  private static void rateLimiter(RedissonClient client) {
    RRateLimiter limiter = client.getRateLimiter("hourly");
    expect(true, limiter.trySetRate(RateType.OVERALL, 5, Duration.ofHours(1)));
    expect(true, limiter.tryAcquire(3));
    expect(false, limiter.tryAcquire(3));
    expect(2L, limiter.availablePermits());
    // The second call waits for the permits of the first to come back.
    RRateLimiter brisk = client.getRateLimiter("brisk");
    expect(true, brisk.trySetRate(RateType.OVERALL, 2, Duration.ofMillis(100)));
    brisk.acquire(2);
    expect(true, brisk.tryAcquire(2, Checks.TIMEOUT));
  }
}
