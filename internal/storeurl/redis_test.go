package storeurl_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/storeurl"
)

func TestBadRedisURLsNameTheFix(t *testing.T) {
	for url, fix := range map[string]string{
		"redis://":                                                "names no host",
		"redis://:hunter2@h/locks":                                "?prefix=",
		"redis://h/1?db=2":                                        "one database number",
		"redis://a,b":                                             "redis+sentinel://",
		"redis://h?replica=1":                                     "replicas",
		"redis://h?replicas=-1":                                   "whole number",
		"redis://h?restart_guard=soon":                            "such as 30s",
		"redis+sentinel://:hunter2@a,b":                           "/MASTER",
		"redis+cluster://a,b/1":                                   "only database 0",
		"redis://h?layout=jedis":                                  "must be redisson",
		"redis://h?pool_size=many":                                "pool_size",
		"redis://h?max_concurrent_dials=99999999999":              "from 0 to",
		"redis://h?tls_verify=no":                                 "full, ca",
		"redis://h?tls_verify=ca":                                 "needs tls_ca",
		"redis+cluster://h?addr=nonsense":                         "HOST:PORT",
		"redlock://a,b,c?layout=redisson":                         "unknown parameter",
		"redlock:":                                                "redlock://HOST:PORT",
		"redlock:a:1,b:1":                                         "redlock://HOST:PORT",
		"redlock:redis://a zk://:hunter2@b":                       "a redis://",
		"redlock://:hunter2@a,b,a:6379":                           "nodes 1 and 3 are the same server",
		"redlock://a,b,c?replicas=1":                              "node_timeout",
		"redlock://a,b,c?node_timeout=x":                          "not a duration",
		"redlock:redis://a?prefix=x redis://b?prefix=y redis://c": "give it once",
	} {
		_, _, err := storeurl.Store(url, nil)
		if !errors.Is(err, baton.ErrInvalid) || !strings.Contains(err.Error(), fix) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: the error is %v; want one with %q and no password", url, err, fix)
		} else if strings.Count(err.Error(), fix) > 1 {
			t.Errorf("%s: the error repeats itself: %v", url, err)
		}
	}
}

func TestErrorRepeatsLittleOfAHugeParameter(t *testing.T) {
	huge := strings.Repeat("x", 1<<20)
	for _, name := range []string{"replicas=", "restart_guard=", "layout=", "tls=", "tls_verify=", "tls_ca=", "pool_size=", ""} {
		if _, _, err := storeurl.Store("redis://h?"+name+huge, nil); err == nil || len(err.Error()) > 1000 {
			t.Errorf("with a huge %q the error is %.1100v", name, err)
		}
	}
}
