package pinion;

import static pinion.Checks.expect;
import static pinion.Checks.waitUntil;
import static pinion.Workloads.HOST;

import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Configuration;
import org.springframework.data.redis.connection.RedisConnectionFactory;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.connection.stream.Consumer;
import org.springframework.data.redis.connection.stream.ReadOffset;
import org.springframework.data.redis.connection.stream.StreamOffset;
import org.springframework.data.redis.core.RedisCallback;
import org.springframework.data.redis.core.RedisOperations;
import org.springframework.data.redis.core.ScanOptions;
import org.springframework.data.redis.core.SessionCallback;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.data.redis.core.script.RedisScript;
import org.springframework.session.FindByIndexNameSessionRepository;
import org.springframework.session.Session;
import org.springframework.session.data.redis.RedisIndexedSessionRepository;
import org.springframework.session.data.redis.config.annotation.web.http.EnableRedisIndexedHttpSession;
import org.springframework.session.events.AbstractSessionEvent;
import org.springframework.session.events.SessionCreatedEvent;
import org.springframework.session.events.SessionDeletedEvent;
import org.springframework.session.events.SessionExpiredEvent;

/** RedisTemplate on Lettuce, and Spring Session, with one server. */
final class SpringWorkload {
  private SpringWorkload() {}

  /** It turns keyspace notifications on with CONFIG SET, and listens to them. */
  @Configuration(proxyBeanMethods = false)
  @EnableRedisIndexedHttpSession
  static class Sessions {}

  static void single(int port) throws Exception {
    List<AbstractSessionEvent> events = new CopyOnWriteArrayList<>();
    try (var context = new AnnotationConfigApplicationContext()) {
      context.registerBean(
          RedisConnectionFactory.class, () -> new LettuceConnectionFactory(HOST, port));
      context.register(Sessions.class);
      context.addApplicationListener(
          event -> {
            if (event instanceof AbstractSessionEvent ofSession) {
              events.add(ofSession);
            }
          });
      context.refresh();
      var template = new StringRedisTemplate(context.getBean(RedisConnectionFactory.class));
      dataTypes(template);
      batches(template);
      sessions(context.getBean(RedisIndexedSessionRepository.class), events);
    }
  }

  /** These work on a cluster too. */
  @SuppressWarnings("unchecked") // `read` takes generic varargs.
  static void dataTypes(StringRedisTemplate template) {
    expect(true, template.opsForValue().setIfAbsent("s:text", "é", Duration.ofMinutes(5)));
    template.opsForValue().multiSet(Map.of("s:a", "1", "s:b", "2"));
    expect(List.of("é", "2"), template.opsForValue().multiGet(List.of("s:text", "s:b")));
    template.opsForHash().putAll("s:hash", Map.of("a", "1"));
    expect(Map.of("a", "1"), template.opsForHash().entries("s:hash"));
    template.opsForList().rightPushAll("s:list", "a", "b");
    expect("a", template.opsForList().leftPop("s:list", Duration.ofSeconds(5)));
    template.opsForZSet().add("s:scores", "a", 1.5);
    expect(4.0, template.opsForZSet().incrementScore("s:scores", "a", 2.5));
    var script = RedisScript.of("return redis.call('INCRBY', KEYS[1], ARGV[1])", Long.class);
    expect(6L, template.execute(script, List.of("s:a"), "5"));

    var streams = template.opsForStream();
    var id = streams.add("s:stream", Map.of("a", "1"));
    streams.createGroup("s:stream", ReadOffset.from("0"), "group");
    var unread = StreamOffset.create("s:stream", ReadOffset.lastConsumed());
    expect(id, streams.read(Consumer.from("group", "worker"), unread).get(0).getId());
    expect(1L, streams.acknowledge("s:stream", "group", id));
    expect(1L, streams.info("s:stream").streamLength());
  }

  private static void batches(StringRedisTemplate template) {
    RedisCallback<Object> increments =
        connection -> {
          for (int index = 0; index < 500; index++) {
            connection.stringCommands().incr(("piped:" + index % 50).getBytes());
          }
          return null;
        };
    expect(10L, template.executePipelined(increments).get(499));
    try (var keys = template.scan(ScanOptions.scanOptions().match("piped:*").build())) {
      expect(50L, keys.stream().distinct().count());
    }
    SessionCallback<List<Object>> transfer =
        new SessionCallback<>() {
          @Override
          public <K, V> List<Object> execute(RedisOperations<K, V> operations) {
            template.watch("s:a");
            template.multi();
            template.opsForValue().decrement("s:a");
            template.opsForValue().increment("s:b");
            return template.exec();
          }
        };
    expect(List.of(5L, 3L), template.execute(transfer));
  }

  private static <S extends Session> void sessions(
      FindByIndexNameSessionRepository<S> repository, List<AbstractSessionEvent> events)
      throws Exception {
    S session = repository.createSession();
    session.setAttribute(FindByIndexNameSessionRepository.PRINCIPAL_NAME_INDEX_NAME, "ada");
    repository.save(session);
    await(events, SessionCreatedEvent.class, session.getId());

    // As at a login.
    String id = session.changeSessionId();
    session.setAttribute("cart", 3);
    repository.save(session);
    expect(3, repository.findById(id).getAttribute("cart"));
    expect(Set.of(id), repository.findByPrincipalName("ada").keySet());
    repository.deleteById(id);
    await(events, SessionDeletedEvent.class, id);

    S brief = repository.createSession();
    brief.setMaxInactiveInterval(Duration.ofSeconds(1));
    repository.save(brief);
    await(events, SessionExpiredEvent.class, brief.getId());
    expect(null, repository.findById(brief.getId()));
  }

  private static void await(List<AbstractSessionEvent> events, Class<?> kind, String id)
      throws Exception {
    waitUntil(
        "a " + kind.getSimpleName() + " has come",
        () -> events.stream().anyMatch(it -> kind.isInstance(it) && it.getSessionId().equals(id)));
  }
}
