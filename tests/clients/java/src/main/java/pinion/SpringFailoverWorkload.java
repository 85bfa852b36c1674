package pinion;

import static pinion.Checks.expect;
import static pinion.Checks.waitUntil;
import static pinion.Workloads.HOST;

import io.lettuce.core.ReadFrom;
import io.lettuce.core.cluster.ClusterClientOptions;
import io.lettuce.core.cluster.ClusterTopologyRefreshOptions;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.stream.IntStream;
import org.springframework.dao.DataAccessException;
import org.springframework.data.redis.connection.RedisClusterConfiguration;
import org.springframework.data.redis.connection.RedisConfiguration;
import org.springframework.data.redis.connection.RedisSentinelConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceClientConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.core.StringRedisTemplate;

/**
 * RedisTemplate on Lettuce while the servers change. For each change, the workload prints its name
 * and writes new keys until the test has made that change and then a file of that name.
 */
final class SpringFailoverWorkload {
  /** Enough keys to reach every master. */
  private static final int ROUND = 30;

  private final StringRedisTemplate template;
  private int written;

  private SpringFailoverWorkload(RedisConfiguration servers, LettuceClientConfiguration client) {
    var factory = new LettuceConnectionFactory(servers, client);
    factory.start();
    template = new StringRedisTemplate(factory);
  }

  static void sentinel(List<Integer> ports) throws Exception {
    var sentinels = new RedisSentinelConfiguration("m", new HashSet<>(addresses(ports)));
    var client =
        LettuceClientConfiguration.builder()
            .readFrom(ReadFrom.REPLICA)
            .commandTimeout(Duration.ofSeconds(2));
    var workload = new SpringFailoverWorkload(sentinels, client.build());
    workload.writeRound(true);
    workload.awaitWrites(0);
    workload.surviveCrash();
  }

  static void cluster(List<Integer> ports) throws Exception {
    var refresh =
        ClusterTopologyRefreshOptions.builder().enablePeriodicRefresh(Duration.ofSeconds(1));
    var options = ClusterClientOptions.builder().topologyRefreshOptions(refresh.build());
    var client =
        LettuceClientConfiguration.builder()
            .clientOptions(options.build())
            .commandTimeout(Duration.ofSeconds(5));
    var nodes = new RedisClusterConfiguration(addresses(ports));
    var workload = new SpringFailoverWorkload(nodes, client.build());
    SpringWorkload.dataTypes(workload.template);
    workload.writeThrough("resharding", false);
    workload.writeThrough("handover", false);
    workload.awaitWrites(0);
    expect(workload.written, workload.template.keys("written:*").size());
    workload.surviveCrash();
  }

  private static List<String> addresses(List<Integer> ports) {
    return ports.stream().map(port -> HOST + ":" + port).toList();
  }

  /** Redis may lose writes in a crash, so only the later ones are checked. */
  private void surviveCrash() throws Exception {
    writeThrough("crash", true);
    int first = written;
    writeRound(true);
    awaitWrites(first);
  }

  private void writeThrough(String change, boolean mayRetry) throws Exception {
    writeRound(mayRetry);
    System.out.println("awaiting " + change);
    waitUntil(
        "the " + change + " is over",
        () -> {
          boolean isOver = Files.exists(Path.of(change));
          writeRound(mayRetry);
          return isOver;
        });
  }

  private void writeRound(boolean mayRetry) throws Exception {
    for (int left = ROUND; left > 0; left--) {
      waitUntil("a write succeeds", () -> write(mayRetry));
    }
  }

  private boolean write(boolean mayRetry) {
    try {
      template.opsForValue().set("written:" + written, String.valueOf(written));
    } catch (DataAccessException failure) {
      if (!mayRetry) {
        throw failure;
      }
      return false;
    }
    written++;
    return true;
  }

  /** A replica may be behind, or still be syncing. */
  private void awaitWrites(int first) throws Exception {
    List<String> values = IntStream.range(first, written).mapToObj(String::valueOf).toList();
    for (String value : values) {
      waitUntil("write " + value + " can be read", () -> canRead(value));
    }
  }

  private boolean canRead(String value) {
    try {
      return value.equals(template.opsForValue().get("written:" + value));
    } catch (DataAccessException failure) {
      System.out.println(failure.getMostSpecificCause());
      return false;
    }
  }
}
