package example;

import jakarta.servlet.http.HttpSession;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.data.redis.core.StringRedisTemplate;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.RestController;

/** Counts visits: everyone's in a key, and each visitor's in a session. Both are kept in Pinion. */
@SpringBootApplication
@RestController
public class Visits {
  private final StringRedisTemplate redis;

  Visits(StringRedisTemplate redis) {
    this.redis = redis;
  }

  record Counts(long total, int yours) {}

  @GetMapping("/")
  Counts visit(HttpSession session) {
    int yours = session.getAttribute("visits") instanceof Integer earlier ? earlier + 1 : 1;
    session.setAttribute("visits", yours);
    return new Counts(redis.opsForValue().increment("visits"), yours);
  }

  public static void main(String[] args) {
    SpringApplication.run(Visits.class, args);
  }
}
