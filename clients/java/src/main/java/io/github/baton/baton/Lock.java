package io.github.baton.baton;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.time.Duration;
import java.time.Instant;
import java.util.Objects;
import java.util.Optional;

/**
 * Describes what to acquire. It is immutable and safe to share: each acquire is a claim of its own,
 * so a lock excludes the threads of one process as it does those of others. It is not reentrant.
 *
 * <p>The methods that acquire throw {@link BusyException} when the wait has ended, and {@link
 * UnavailableException} if the gateway or the store fails for longer than the TTL or the wait.
 */
public final class Lock {
  static final Duration FOREVER = Duration.ofDays(36_500);

  private final Gateway gateway;
  private final JsonObject terms;
  private final Duration wait; // null unless withWait was called

  /** Work that is done under a lease, and has a result. */
  @FunctionalInterface
  public interface Task<T, E extends Exception> {
    /** Does the work. */
    T call(Lease lease) throws E;
  }

  /** Work that is done under a lease. */
  @FunctionalInterface
  public interface Action<E extends Exception> {
    /** Does the work. */
    void run(Lease lease) throws E;
  }

  Lock(Gateway gateway, JsonObject terms, Duration wait) {
    this.gateway = gateway;
    this.terms = terms;
    this.wait = wait;
  }

  /** Returns a lock whose holder blocks the name for this long if it dies; by default 15 s. */
  public Lock withTtl(Duration ttl) {
    return with("ttl_ms", new JsonPrimitive(ttl.toMillis()));
  }

  /**
   * Returns a lock that gives up with {@link BusyException} after this long. Zero is a try.
   */
  public Lock withWait(Duration limit) {
    if (limit.isNegative()) {
      throw new IllegalArgumentException("the wait is " + limit + "; it must be zero or more");
    }
    return new Lock(gateway, terms, limit.compareTo(FOREVER) < 0 ? limit : FOREVER);
  }

  /**
   * Returns a lock with the label that {@code baton list} shows; by default pid@host.
   */
  public Lock withOwner(String label) {
    return withText("owner", label);
  }

  /** Returns a semaphore's lock that takes this many permits; by default 1. */
  public Lock withWeight(int permits) {
    return with("weight", new JsonPrimitive(permits));
  }

  /** Waits its turn and returns a lease, which the caller must close. */
  public Lease acquire() throws InterruptedException {
    return new Acquisition(gateway, terms, wait == null ? FOREVER : wait).run().orElseThrow();
  }

  /** Returns a lease, or nothing if the name is taken. It never passes those who wait. */
  public Optional<Lease> tryAcquire() throws InterruptedException {
    try {
      return Optional.of(withWait(Duration.ZERO).acquire());
    } catch (BusyException e) {
      return Optional.empty();
    }
  }

  /**
   * Acquires the lock, calls the task on this thread, and releases the lock. If the lease is lost
   * the thread is interrupted, and when the task has ended this throws {@link LostException}.
   */
  public <T, E extends Exception> T call(Task<T, E> task) throws E, InterruptedException {
    Objects.requireNonNull(task, "task");
    return acquire().runAndRelease(task);
  }

  /**
   * Does as {@link #call} for work that has no result.
   */
  public <E extends Exception> void run(Action<E> action) throws E, InterruptedException {
    call(asTask(action));
  }

  /**
   * Runs the action as {@link #run} does, in one of all the processes that call this with the same
   * tick. The lock must be a mutex. An exception is recorded as the failure of the run.
   *
   * @param tick the scheduled time of the run
   * @return whether the action ran here
   * @throws BusyException if an earlier tick is still running, at once unless the lock has a wait
   */
  public <E extends Exception> boolean once(Instant tick, Action<E> action)
      throws E, InterruptedException {
    Task<Void, E> task = asTask(action);
    JsonObject run = withText("tick", tick.toString()).terms;
    Duration limit = wait == null ? Duration.ZERO : wait;
    Optional<Lease> lease = new Acquisition(gateway, run, limit).run();
    if (lease.isPresent()) {
      lease.get().runAndRelease(task);
    }
    return lease.isPresent();
  }

  Lock withText(String field, String text) {
    // Encoding would turn half of a surrogate pair into "?", and so two names into one.
    if (!UTF_8.newEncoder().canEncode(Objects.requireNonNull(text, field))) {
      throw new IllegalArgumentException("the " + field + " is not valid Unicode");
    }
    return with(field, new JsonPrimitive(text));
  }

  Lock with(String field, JsonPrimitive value) {
    JsonObject changed = terms.deepCopy();
    changed.add(field, value);
    return new Lock(gateway, changed, wait);
  }

  private static <E extends Exception> Task<Void, E> asTask(Action<E> action) {
    Objects.requireNonNull(action, "action");
    return lease -> {
      action.run(lease);
      return null;
    };
  }
}
