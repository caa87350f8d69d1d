package io.github.baton.baton;

import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.lang.management.ManagementFactory;
import java.net.URI;
import java.net.http.HttpClient;
import java.time.Duration;
import java.time.Instant;

/**
 * Makes locks that are taken through Baton's gateway, which {@code baton serve} runs. It is safe to
 * share between threads, and one for each process is enough.
 *
 * <pre>{@code
 * Baton baton = new Baton();
 * try (Lease lease = baton.mutex("stock/42").acquire()) {
 *   sell(lease.token());
 * }
 * }</pre>
 */
public final class Baton {
  private static final Duration DEFAULT_TTL = Duration.ofSeconds(15);

  private final Lock defaults;

  /** Uses the gateway at http://127.0.0.1:7421. No constructor connects to the gateway. */
  public Baton() {
    this(URI.create("http://127.0.0.1:7421"));
  }

  /** Uses a gateway that needs no token. */
  public Baton(URI url) {
    this(url, null);
  }

  /**
   * Uses a gateway with the text of its {@code --token-file}, or null if it has none.
   */
  public Baton(URI url, String token) {
    this(url, token, HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY).build());
  }

  /** Uses an HTTP client of the caller's, such as one that trusts a private authority. */
  public Baton(URI url, String token, HttpClient http) {
    defaults =
        new Lock(new Gateway(url, token, http), new JsonObject(), null)
            .withTtl(DEFAULT_TTL)
            .withOwner(ManagementFactory.getRuntimeMXBean().getName());
  }

  /**
   * Returns the exclusive lock of a name, which is the write lock for {@link #shared}.
   */
  public Lock mutex(String name) {
    return defaults.withText("name", name);
  }

  /** Returns the read lock of a name. Readers hold together, and queue behind a writer. */
  public Lock shared(String name) {
    return mutex(name).withText("mode", "shared");
  }

  /**
   * Returns a lock that takes one of the name's permits, of which there are {@code limit}.
   */
  public Lock semaphore(String name, int limit) {
    return mutex(name).withText("mode", "semaphore").with("limit", new JsonPrimitive(limit));
  }

  /**
   * Calls {@link Lock#once} on the mutex of the name.
   */
  public <E extends Exception> boolean once(String name, Instant tick, Lock.Action<E> action)
      throws E, InterruptedException {
    return mutex(name).once(tick, action);
  }
}
