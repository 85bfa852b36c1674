package pinion;

import java.time.Duration;
import java.time.Instant;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;

/** Assertions, and waiting on conditions. */
final class Checks {
  static final Duration TIMEOUT = Duration.ofSeconds(60);

  private Checks() {}

  static void expect(Object wanted, Object found) {
    if (!Objects.equals(wanted, found)) {
      throw new AssertionError("expected " + wanted + ", found " + found);
    }
  }

  static void waitUntil(String description, Callable<Boolean> condition) throws Exception {
    Instant deadline = Instant.now().plus(TIMEOUT);
    while (!condition.call()) {
      if (Instant.now().isAfter(deadline)) {
        throw new AssertionError("timed out waiting until " + description);
      }
      Thread.sleep(10);
    }
  }

  /** A thread of its own, since a lock's holder is a thread. */
  static <T> FutureTask<T> inThread(Callable<T> task) {
    FutureTask<T> future = new FutureTask<>(task);
    new Thread(future).start();
    return future;
  }
}
