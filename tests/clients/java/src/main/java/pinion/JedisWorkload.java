package pinion;

import static pinion.Checks.expect;
import static pinion.Checks.inThread;
import static pinion.Checks.waitUntil;
import static pinion.Workloads.HOST;

import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.FutureTask;
import redis.clients.jedis.AbstractPipeline;
import redis.clients.jedis.DefaultJedisClientConfig;
import redis.clients.jedis.HostAndPort;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.JedisPubSub;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.RedisClusterClient;
import redis.clients.jedis.RedisProtocol;
import redis.clients.jedis.Response;
import redis.clients.jedis.StreamEntryID;
import redis.clients.jedis.Transaction;
import redis.clients.jedis.UnifiedJedis;
import redis.clients.jedis.csc.CacheConfig;
import redis.clients.jedis.params.SetParams;
import redis.clients.jedis.params.XReadGroupParams;
import redis.clients.jedis.resps.Tuple;

/** Jedis in both protocols, with its client-side cache, and on a cluster. */
final class JedisWorkload {
  private JedisWorkload() {}

  static void single(int port) throws Exception {
    for (RedisProtocol protocol : List.of(RedisProtocol.RESP2, RedisProtocol.RESP3)) {
      var config = DefaultJedisClientConfig.builder().protocol(protocol).build();
      try (var client = RedisClient.builder().hostAndPort(HOST, port).clientConfig(config).build();
          var connection = new Jedis(HOST, port, config)) {
        dataTypes(client);
        messages(client);
        transactions(connection, client);
        expect("OK", client.flushAll());
      }
    }
    clientSideCache(port);
  }

  static void cluster(int port) throws Exception {
    try (var client = RedisClusterClient.create(new HostAndPort(HOST, port))) {
      dataTypes(client);
      messages(client);
      expect("OK", client.flushAll());
    }
  }

  private static void dataTypes(UnifiedJedis client) {
    expect("OK", client.set("text", "é", SetParams.setParams().nx().ex(100)));
    expect("é", client.get("text"));
    client.hset("hash", Map.of("a", "1", "b", "2"));
    expect(Map.of("a", "1", "b", "2"), client.hgetAll("hash"));
    expect(List.of(1L, -2L), client.hexpire("hash", 100, "a", "missing"));
    client.rpush("list", "a", "b");
    expect(List.of("list", "a"), client.blpop(1, "list"));
    client.sadd("set", "a", "b");
    expect(Set.of("a", "b"), client.smembers("set"));
    client.zadd("scores", 1.5, "a");
    expect(List.of(new Tuple("a", 1.5)), client.zrangeWithScores("scores", 0, -1));
    String script = "return redis.call('INCRBY', KEYS[1], ARGV[1])";
    expect(5L, client.evalsha(client.scriptLoad(script), List.of("count"), List.of("5")));

    client.xgroupCreate("stream", "group", StreamEntryID.XGROUP_LAST_ENTRY, true);
    StreamEntryID id = client.xadd("stream", StreamEntryID.NEW_ENTRY, Map.of("a", "1"));
    var unread = Map.of("stream", StreamEntryID.XREADGROUP_UNDELIVERED_ENTRY);
    var read = client.xreadGroup("group", "worker", XReadGroupParams.xReadGroupParams(), unread);
    expect(id, read.get(0).getValue().get(0).getID());
    expect(1L, client.xinfoGroups("stream").get(0).getPending());
    expect(id, client.xinfoStream("stream").getLastGeneratedId());

    Response<Long> last = null;
    try (AbstractPipeline pipeline = client.pipelined()) {
      for (int index = 0; index < 500; index++) {
        last = pipeline.incr("piped:" + index % 50);
      }
    }
    expect(10L, last.get());
  }

  private static void messages(UnifiedJedis client) throws Exception {
    StringBuffer heard = new StringBuffer();
    JedisPubSub listener =
        new JedisPubSub() {
          @Override
          public void onMessage(String channel, String message) {
            heard.append(message);
            unsubscribe();
          }
        };
    FutureTask<String> subscriber =
        inThread(
            () -> {
              client.subscribe(listener, "news");
              return heard.toString();
            });
    waitUntil("Jedis has subscribed", listener::isSubscribed);
    client.publish("news", "hello");
    expect("hello", subscriber.get());
  }

  private static void transactions(Jedis connection, UnifiedJedis other) {
    for (boolean isDisturbed : List.of(true, false)) {
      connection.watch("balance");
      if (isDisturbed) {
        other.set("balance", "10");
      }
      Transaction transaction = connection.multi();
      transaction.decrBy("balance", 3);
      transaction.incrBy("spent", 3);
      expect(isDisturbed ? null : List.of(7L, 3L), transaction.exec());
    }
  }

  private static void clientSideCache(int port) throws Exception {
    var config = DefaultJedisClientConfig.builder().protocol(RedisProtocol.RESP3).build();
    var builder = RedisClient.builder().hostAndPort(HOST, port).clientConfig(config);
    try (var client = builder.cacheConfig(CacheConfig.builder().build()).build();
        var writer = new Jedis(HOST, port)) {
      writer.set("cached", "old");
      expect("old", client.get("cached"));
      expect("old", client.get("cached"));
      expect(1L, client.getCache().getStats().getHitCount());
      writer.set("cached", "new");
      waitUntil("the cache is invalidated", () -> "new".equals(client.get("cached")));
    }
  }
}
