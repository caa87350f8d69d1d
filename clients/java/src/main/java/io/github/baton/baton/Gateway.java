package io.github.baton.baton;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.Gson;
import com.google.gson.JsonObject;
import com.google.gson.JsonParseException;
import com.google.gson.annotations.SerializedName;
import java.io.IOException;
import java.net.URI;
import java.net.URLEncoder;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse;
import java.net.http.HttpResponse.BodyHandlers;
import java.net.http.HttpTimeoutException;
import java.security.cert.CertificateException;
import java.time.Duration;

/** The gateway's HTTP protocol. Times are in milliseconds. */
final class Gateway {
  /** How long the gateway is asked to hold back an answer while there is no news. */
  static final long LONGEST_BLOCK = 10_000;

  private static final int MAX_ERROR_LENGTH = 500;
  private static final Gson GSON = new Gson();

  private final HttpClient http;
  private final String url;
  private final String bearerToken;

  /** The body of a response. The token and the validity are those of a held claim. */
  static final class Answer {
    String state;
    long token;
    transient Moment validUntil;

    @SerializedName("valid_ms")
    private long validMillis;

    private String error;
  }

  Gateway(URI url, String bearerToken, HttpClient http) {
    boolean isHttp = "http".equals(url.getScheme()) || "https".equals(url.getScheme());
    if (!isHttp || url.getHost() == null || url.getUserInfo() != null) {
      throw new IllegalArgumentException("the gateway's URL must look like http://127.0.0.1:7421");
    }
    if (bearerToken != null && !bearerToken.strip().matches("[!-~]+")) {
      throw new IllegalArgumentException("the token must be one word of ASCII characters");
    }
    this.url = url.toString().replaceAll("/+$", "");
    this.bearerToken = bearerToken == null ? null : bearerToken.strip();
    this.http = http;
  }

  Answer put(String claim, JsonObject terms, long block, long timeout) throws InterruptedException {
    JsonObject body = terms.deepCopy();
    body.addProperty("block_ms", block);
    return call("PUT", claim, body.toString(), timeout);
  }

  Answer renew(String claim, long block, long timeout) throws InterruptedException {
    return call("POST", claim + "/renew", "{\"block_ms\":" + block + "}", timeout);
  }

  /**
   * Removes a claim, even if the thread has been interrupted. If the claim is a tick's, a failure
   * that is not null is recorded as the result of its run.
   */
  Answer delete(String claim, String failure, long timeout) {
    String query = failure == null ? "" : "?error=" + URLEncoder.encode(shorten(failure), UTF_8);
    boolean interrupted = Thread.interrupted();
    try {
      return call("DELETE", claim + query, "", timeout);
    } catch (InterruptedException e) {
      interrupted = true;
      throw new UnavailableException("interrupted while waiting for the gateway", e);
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private Answer call(String method, String path, String body, long timeout)
      throws InterruptedException {
    HttpRequest.Builder request =
        HttpRequest.newBuilder(URI.create(url + "/v1/claims/" + path))
            .version(HttpClient.Version.HTTP_1_1)
            .method(method, BodyPublishers.ofString(body))
            .header("Content-Type", "application/json")
            .timeout(Duration.ofMillis(Math.max(timeout, 1)));
    if (bearerToken != null) {
      request.header("Authorization", "Bearer " + bearerToken);
    }
    Moment sent = Moment.now(); // a validity counts from before the request is sent
    try {
      Answer answer = parse(send(request.build()));
      answer.validUntil = sent.plusMillis(answer.validMillis);
      return answer;
    } catch (IOException e) {
      for (Throwable cause = e; cause != null; cause = cause.getCause()) {
        if (cause instanceof CertificateException) {
          throw new BatonException("the gateway's certificate is not trusted: " + cause, e);
        }
      }
      throw new UnavailableException("no answer from the gateway at " + url + ": " + e, e);
    }
  }

  private HttpResponse<String> send(HttpRequest request) throws IOException, InterruptedException {
    try {
      return http.send(request, BodyHandlers.ofString(UTF_8));
    } catch (HttpTimeoutException e) {
      throw e;
    } catch (IOException e) {
      // The gateway closes idle connections, and every request can be repeated.
      return http.send(request, BodyHandlers.ofString(UTF_8));
    }
  }

  private static Answer parse(HttpResponse<String> response) {
    Answer answer;
    try {
      answer = GSON.fromJson(response.body(), Answer.class);
    } catch (JsonParseException e) {
      answer = null;
    }
    int status = response.statusCode();
    if (answer != null && answer.state != null && status == 200) {
      return answer;
    }
    if (answer == null || answer.error == null) { // the response is from a proxy or another server
      String message = "HTTP status " + status + ": " + shorten(response.body());
      throw status >= 500
          ? new UnavailableException(message, null)
          : new BatonException(message, null);
    }
    if (status == 400 || status == 413) {
      throw new IllegalArgumentException(answer.error);
    }
    throw response.headers().firstValue("Retry-After").isPresent()
        ? new UnavailableException(answer.error, null)
        : new BatonException(answer.error, null);
  }

  private static String shorten(String text) {
    return text.substring(0, Math.min(text.length(), MAX_ERROR_LENGTH));
  }
}
