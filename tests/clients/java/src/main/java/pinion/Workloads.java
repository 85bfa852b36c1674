package pinion;

import java.util.Arrays;
import java.util.List;

/**
 * Runs the Java clients against servers on 127.0.0.1: {@code single PORT}, {@code sentinel PORT...}
 * or {@code cluster PORT...}. They share a process, since a JVM is slow to start.
 */
public final class Workloads {
  static final String HOST = "127.0.0.1";

  private Workloads() {}

  public static void main(String[] args) {
    List<Integer> ports = Arrays.stream(args).skip(1).map(Integer::valueOf).toList();
    // The clients' own threads would keep a failed run alive.
    try {
      run(args[0], ports);
    } catch (Exception | AssertionError failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  private static void run(String deployment, List<Integer> ports) throws Exception {
    switch (deployment) {
      case "single" -> {
        JedisWorkload.single(ports.get(0));
        SpringWorkload.single(ports.get(0));
        RedissonWorkload.single(ports.get(0));
      }
      case "sentinel" -> SpringFailoverWorkload.sentinel(ports);
      case "cluster" -> {
        JedisWorkload.cluster(ports.get(0));
        RedissonWorkload.cluster(ports.get(0));
        SpringFailoverWorkload.cluster(ports);
      }
      default -> throw new IllegalArgumentException("unknown deployment: " + deployment);
    }
  }
}
