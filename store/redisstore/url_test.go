package redisstore_test

import (
	"strings"
	"testing"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/storeurl"
	rt "github.com/baton/baton/internal/testkit/redistest"
	"github.com/baton/baton/internal/testkit/testserver"
)

func TestURLCarriesUserPasswordAndDatabase(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, "user app on >p@ss/w0rd ~* &* +@all")
	rt.Open(t, " REDIS://app:p%40ss%2Fw0rd@"+server.Addr+"/3 ").Hold("job")
	rt.Is(t, rt.Open(t, server.URL+"?db=3").Try("job"), baton.ErrBusy)
	rt.OK(t, rt.Open(t, server.URL).Try("job"))

	for url, cause := range map[string]string{
		"redis://app:hunter2@" + server.Addr:   "access denied",
		server.URL + "/99":                     "DB index",
		"redis+cluster://" + server.Addr + "/": "use redis://",
	} {
		_, _, err := storeurl.Open(t.Context(), url, nil)
		if rt.Is(t, err, nil, cause, server.Addr); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q holds the password", err)
		}
	}
}

func TestURLCarriesTLS(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedisTLS(t, testserver.NewCert(t))
	handOverUnasked(t, rt.Open(t, server.URL), rt.Open(t, server.URL), "job", server)
	_, _, err := storeurl.Open(t.Context(), "rediss://"+server.Addr, nil)
	rt.Is(t, err, nil, "certificate")
}

func TestRefusedConnectionNamesTheAddress(t *testing.T) {
	t.Parallel()
	addr := testserver.Addr(testserver.FreePort(t))
	for _, url := range []string{"redis://:hunter2@%s", "redis+cluster://:hunter2@%s", "redis+sentinel://:hunter2@%s/main", "redlock://:hunter2@%s"} {
		_, _, err := storeurl.Open(t.Context(), strings.Replace(url, "%s", addr, 1), nil)
		if rt.Is(t, err, baton.ErrUnavailable, addr, "refused"); strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q holds the password", err)
		}
	}
}
