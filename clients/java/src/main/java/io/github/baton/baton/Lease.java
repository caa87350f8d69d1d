package io.github.baton.baton;

import java.lang.System.Logger.Level;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/**
 * A granted lock. It is renewed in the background until it is closed or lost, and once it has
 * ended it stays so. It is safe to share between threads.
 */
public final class Lease implements AutoCloseable {
  // These times are in milliseconds.
  private static final long CLOCK_CHECK = 250; // timers stop while a machine sleeps
  private static final long FIRST_RENEWAL = 100; // a shorter hold costs no renewal
  private static final long RETRY_PAUSE = 50;
  private static final long RELEASE_TIMEOUT = 6000; // the gateway waits 5 s for the store
  private static final long LOST_RELEASE_TIMEOUT = 1000;

  private static final System.Logger LOG = System.getLogger(Lease.class.getPackageName());
  private static final Executor BACKGROUND = Executors.newCachedThreadPool(Lease::newDaemon);

  private final Gateway gateway;
  private final String claim;
  private final String name;
  private final long token;
  private final CountDownLatch ended = new CountDownLatch(1);

  private final Object monitor = new Object(); // guards the fields below
  private final List<Runnable> callbacks = new ArrayList<>();
  private Moment validUntil;
  private String renewalError = "";
  private String loss; // why the lease was lost; null if it was not
  private boolean closed;
  private Thread worker; // the thread to interrupt when the lease is lost
  private boolean workerInterrupted;

  private Lease(Gateway gateway, String claim, String name, Gateway.Answer grant) {
    this.gateway = gateway;
    this.claim = claim;
    this.name = name;
    this.token = grant.token;
    this.validUntil = grant.validUntil;
  }

  static Lease start(Gateway gateway, String claim, String name, Gateway.Answer grant) {
    Lease lease = new Lease(gateway, claim, name, grant);
    // A renewal can hang, so the deadline has a thread of its own.
    BACKGROUND.execute(lease::watchDeadline);
    BACKGROUND.execute(lease::renewUntilEnded);
    return lease;
  }

  /** Returns the lock's name. */
  public String name() {
    return name;
  }

  /** Returns the fencing token, which is above that of every earlier conflicting lease. */
  public long token() {
    return token;
  }

  /** Reports whether the lease is held. It reads the clock, so it is right just after a pause. */
  public boolean isValid() {
    return millisLeft() > 0;
  }

  /** Returns the time until the lease ends unless it is renewed, or zero if it has ended. */
  public Duration remaining() {
    return Duration.ofMillis(millisLeft());
  }

  /**
   * Throws {@link LostException} if the lease was lost, or its base class if it was closed.
   */
  public void check() {
    if (!isValid()) {
      throwIfLost();
      throw new BatonException("the lease of \"" + name + "\" has been released", null);
    }
  }

  /** Has the callback run on another thread when the lease is lost, or now if it has been. */
  public void onLost(Runnable callback) {
    Objects.requireNonNull(callback, "callback");
    synchronized (monitor) {
      if (isValid()) {
        callbacks.add(callback);
        return;
      }
      if (loss == null) {
        return;
      }
    }
    callback.run();
  }

  /**
   * Ends the lease and hands the name on. If the gateway cannot be reached, that is only logged:
   * the work is done, and the name is free within a TTL. Calling it again does nothing.
   *
   * @throws LostException if the lease had been lost, so the work may not have been alone
   */
  @Override
  public void close() {
    release(null);
  }

  /** Runs a task on this thread, which a loss interrupts, and then releases the lease. */
  <T, E extends Exception> T runAndRelease(Lock.Task<T, E> task) throws E {
    T result;
    try {
      synchronized (monitor) {
        check();
        worker = Thread.currentThread();
      }
      result = task.call(this);
    } catch (Throwable failure) {
      try {
        release(failure);
      } catch (LostException lost) {
        lost.addSuppressed(failure);
        throw lost;
      }
      throw failure;
    }
    release(null);
    return result;
  }

  private void release(Throwable failure) {
    long timeout;
    String report;
    synchronized (monitor) {
      timeout = isValid() ? RELEASE_TIMEOUT : LOST_RELEASE_TIMEOUT;
      if (workerInterrupted && worker == Thread.currentThread()) {
        Thread.interrupted(); // LostException takes the place of the interrupt
      }
      if (closed) {
        return;
      }
      closed = true;
      ended.countDown();
      report = loss != null ? "the lease was lost: " + loss : Objects.toString(failure, null);
    }
    try {
      if (gateway.delete(claim, report, timeout).state.equals("lost")) {
        synchronized (monitor) {
          loss = Objects.requireNonNullElse(loss, "the gateway had lost its claim");
        }
      }
    } catch (BatonException e) {
      LOG.log(Level.WARNING, "could not release {0}, which will expire: {1}", name, e.getMessage());
    }
    throwIfLost();
  }

  private void throwIfLost() {
    synchronized (monitor) {
      if (loss != null) {
        throw new LostException(name, loss);
      }
    }
  }

  private long millisLeft() {
    synchronized (monitor) {
      long left = validUntil.millisLeft();
      if (left <= 0) {
        lose("it was not renewed in time" + renewalError);
      }
      return ended.getCount() == 0 ? 0 : left;
    }
  }

  private void lose(String reason) {
    synchronized (monitor) {
      if (ended.getCount() == 0) {
        return;
      }
      loss = reason;
      ended.countDown();
      if (worker != null) {
        workerInterrupted = true;
        worker.interrupt();
      }
    }
  }

  private void renewUntilEnded() {
    pause(Math.min(FIRST_RENEWAL, millisLeft() / 10));
    for (long left = millisLeft(); left > 0; left = millisLeft()) {
      // The timeout leaves a third of the validity for a try on another connection.
      long block = Math.min(left / 3, Gateway.LONGEST_BLOCK);
      try {
        extend(gateway.renew(claim, block, 2 * block));
      } catch (BatonException | IllegalArgumentException | InterruptedException e) {
        synchronized (monitor) {
          renewalError = ": " + e.getMessage();
        }
        pause(Math.min(RETRY_PAUSE, block + 1));
      }
    }
  }

  private void extend(Gateway.Answer answer) {
    synchronized (monitor) {
      if (!answer.state.equals("held") || answer.token != token) {
        lose("the gateway no longer holds its claim");
      } else if (isValid()) { // a late answer revives nothing
        validUntil = answer.validUntil;
        renewalError = "";
      }
    }
  }

  private void watchDeadline() {
    for (long left = millisLeft(); left > 0; left = millisLeft()) {
      pause(Math.min(left, CLOCK_CHECK));
    }
    List<Runnable> due;
    synchronized (monitor) {
      due = loss == null ? List.of() : List.copyOf(callbacks);
    }
    for (Runnable callback : due) {
      try {
        callback.run();
      } catch (RuntimeException e) {
        LOG.log(Level.WARNING, "a callback for the loss of " + name + " failed", e);
      }
    }
  }

  /** Sleeps on a background thread, but not past the end of the lease. */
  private void pause(long millis) {
    try {
      ended.await(millis, TimeUnit.MILLISECONDS);
    } catch (InterruptedException e) {
      lose("its background thread was interrupted");
    }
  }

  private static Thread newDaemon(Runnable work) {
    Thread thread = new Thread(work, "baton-lease");
    thread.setDaemon(true);
    return thread;
  }
}
