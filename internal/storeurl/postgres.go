package storeurl

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/baton/baton/internal/seam"
	"github.com/baton/baton/internal/sqlsettings"
	"github.com/baton/baton/store/pgstore"
)

// libpqParams are libpq's parameters that pgx honours, and search_path. pgx
// would send any other to the server as a setting.
var libpqParams = strings.Fields(`host port dbname user password passfile service servicefile
	connect_timeout target_session_attrs application_name options search_path
	sslmode sslcert sslkey sslpassword sslrootcert sslcertmode sslsni sslnegotiation
	channel_binding require_auth krbsrvname min_protocol_version max_protocol_version`)

func openPostgres(rawURL string, dial Dialer) (seam.Store, io.Closer, error) {
	config, opts, err := parsePostgres(rawURL)
	if err != nil {
		return seam.Store{}, nil, err
	}
	config.RuntimeParams["client_encoding"] = "UTF8"
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "baton"
	}
	if dial != nil {
		config.DialFunc = dial
		config.LookupFunc = func(_ context.Context, host string) ([]string, error) { return []string{host}, nil }
	}
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(sqlPool)
	db.SetMaxIdleConns(sqlPool)
	location := net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port)))
	return pgstore.New(db, append(opts, sqlsettings.At(location))...), db, nil
}

// parsePostgres checks a URL and takes Baton's parameters out of it. The rest
// is for pgx to read, with the PG* variables and files that libpq has.
func parsePostgres(rawURL string) (*pgx.ConnConfig, []pgstore.Option, error) {
	base, query, _ := strings.Cut(rawURL, "?")
	base, err := postgresBase(base, query)
	if err != nil {
		return nil, nil, err
	}
	p, err := parseParams(strings.ReplaceAll(query, "+", "%2B")) // to libpq a plus is no space
	if err != nil {
		return nil, nil, err
	}
	var opts []pgstore.Option
	if prefix, given := p.text("prefix"); given {
		opts = append(opts, pgstore.WithPrefix(prefix))
	}
	kept := url.Values{}
	for _, name := range libpqParams {
		if value, given := p.text(name); given {
			kept.Set(name, value)
		}
	}
	if err := p.err(); err != nil {
		return nil, nil, err
	}
	config, err := pgx.ParseConfig(base + "?" + strings.ReplaceAll(kept.Encode(), "+", "%20"))
	if parseErr, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		parseErr.ConnString = "" // its masking of passwords is a best effort
		return nil, nil, seam.Invalidf("the store URL: %s", strings.TrimPrefix(parseErr.Error(), "cannot parse ``: "))
	}
	return config, opts, err
}

// postgresBase checks the part of a URL before its query, and encodes anew what
// was typed loosely, such as an @ in the password.
func postgresBase(base, query string) (string, error) {
	scheme, rest, ok := strings.Cut(base, "://")
	authority, _, _ := strings.Cut(rest, "/")
	hostsAt := strings.LastIndexByte(authority, '@') + 1
	hosts := authority[hostsAt:]
	// libpq lets the host be left out, or be the folder of a socket.
	if ok && (hosts == "" || strings.HasPrefix(strings.ToUpper(hosts), "%2F")) {
		base = scheme + "://" + rest[:hostsAt] + "localhost" + rest[len(authority):]
	}
	a, err := parseAddress(base+"?"+query, 5432)
	if err != nil {
		return "", err
	}
	user := ""
	if a.password != "" {
		user = url.UserPassword(a.user, a.password).String() + "@"
	} else if a.user != "" {
		user = url.User(a.user).String() + "@"
	}
	return scheme + "://" + user + hosts + "/" + url.PathEscape(a.path), nil
}
