package io.github.baton.baton;

import com.google.gson.JsonObject;
import java.time.Duration;
import java.util.Optional;
import java.util.UUID;

/** One wait for a grant. Times are in milliseconds. */
final class Acquisition {
  // The gateway may wait three seconds for the store, however short the block is.
  private static final long ANSWER_TIMEOUT = 4000;
  private static final long WITHDRAW_TIMEOUT = 1000;
  private static final long RETRY_PAUSE = 100;
  private static final long SHORTEST_PATIENCE = 1000;
  private static final int MAX_LATE_GRANTS = 3;

  private final Gateway gateway;
  private final JsonObject terms;
  private final String name;
  private final long ttl;
  private final boolean isTry;
  private final Moment deadline;
  private String claim = UUID.randomUUID().toString();

  Acquisition(Gateway gateway, JsonObject terms, Duration wait) {
    this.gateway = gateway;
    this.terms = terms.deepCopy();
    this.name = terms.get("name").getAsString();
    this.ttl = terms.get("ttl_ms").getAsLong();
    this.isTry = wait.isZero();
    this.terms.addProperty("try", isTry);
    // The gateway itself ends a try.
    this.deadline = Moment.now().plusMillis((isTry ? Lock.FOREVER : wait).toMillis());
  }

  /** Returns the lease, or nothing if the claim is for a tick that has run. */
  Optional<Lease> run() throws InterruptedException {
    try {
      return awaitGrant();
    } catch (BusyException e) {
      throw e; // the gateway has no claim
    } catch (BatonException | InterruptedException e) {
      withdraw(e.toString());
      throw e;
    }
  }

  private Optional<Lease> awaitGrant() throws InterruptedException {
    int lateGrants = 0;
    while (true) {
      Gateway.Answer answer = ask();
      if (answer.state.equals("held")) {
        if (answer.validUntil.millisLeft() > 0) {
          return Optional.of(Lease.start(gateway, claim, name, answer));
        }
        lateGrants++;
        if (lateGrants == MAX_LATE_GRANTS) {
          throw new UnavailableException("the gateway's answers take too long for the TTL", null);
        }
      } else if (answer.state.equals("skipped")) {
        return Optional.empty();
      } else if (answer.state.equals("busy")) {
        throw new BusyException(name);
      } else if (deadline.millisLeft() <= 0) {
        // This throws UnavailableException if it is the store that has kept the claim waiting.
        gateway.delete(claim, "the wait ended", ANSWER_TIMEOUT);
        throw new BusyException(name);
      } else if (!answer.state.equals("waiting")) { // the claim has lost its place, so join again
        withdraw("the claim ended before its caller could use it");
        claim = UUID.randomUUID().toString();
      }
    }
  }

  /** Sends the claim. Unless it is a try, rides out an outage that is shorter than its TTL. */
  private Gateway.Answer ask() throws InterruptedException {
    Moment giveUp = null;
    while (true) {
      long longest = Math.min(Gateway.LONGEST_BLOCK, ttl / 3);
      long block = Math.max(0, Math.min(longest, deadline.millisLeft()));
      try {
        return gateway.put(claim, terms, block, block + ANSWER_TIMEOUT);
      } catch (UnavailableException e) {
        if (giveUp == null) {
          giveUp = Moment.now().plusMillis(Math.max(ttl, SHORTEST_PATIENCE));
        }
        if (isTry || Math.min(giveUp.millisLeft(), deadline.millisLeft()) <= RETRY_PAUSE) {
          throw e;
        }
      }
      Thread.sleep(RETRY_PAUSE);
    }
  }

  private void withdraw(String reason) {
    try {
      gateway.delete(claim, reason, WITHDRAW_TIMEOUT);
    } catch (BatonException expected) {
      // The gateway drops a silent claim by itself.
    }
  }
}
