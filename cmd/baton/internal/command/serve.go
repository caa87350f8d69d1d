package command

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/baton/baton/cmd/baton/internal/access"
	"github.com/baton/baton/cmd/baton/internal/gateway"
	"github.com/baton/baton/internal/storeurl"
	"github.com/baton/baton/internal/textfile"
)

// serveFlags are the flags of baton serve.
type serveFlags struct {
	listen, tokenFile, certFile, keyFile string
	anyLocalUser, private, logClaims     bool
	drain                                durationFlag
	maxClaims                            int
}

func (a *app) serveCommand() *cobra.Command {
	f := serveFlags{drain: durationFlag{value: 25 * time.Second}}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Take locks over HTTP for programs in other languages",
		Long: `Serve the store's locks over HTTP, for the Java and Python clients or any other
program, and print the URL. Without a token it serves only this user, and root.

On TERM or Ctrl-C, claims carry on at any other gateway of the store, or at this
one's successor. Holders whose claims cannot move may finish for up to --drain.
A second signal ends it at once. Neither frees a name early.`,
		Example: `  baton serve --store redis://cache:6379
  baton serve --listen :7421 --token-file token --tls-cert cert.pem --tls-key key.pem`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := f.config(cmd.Flags().Changed)
			if f.logClaims {
				config.ClaimLog = a.logger(slog.LevelInfo)
			}
			switch {
			case err != nil:
				return err
			case f.private:
				return a.servePrivately(cmd.Context(), cmd.InOrStdin(), config)
			}
			return a.serveUntilSignal(cmd.Context(), f.listen, config)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:7421", "the `HOST:PORT` to serve on; port 0 picks a free one")
	flags.StringVar(&f.tokenFile, "token-file", "", "a `FILE` with the token that callers must send; needed beyond loopback")
	flags.BoolVar(&f.anyLocalUser, "any-local-user", false, "without a token, serve every user of this machine or pod")
	flags.StringVar(&f.certFile, "tls-cert", "", "serve HTTPS with the certificate in this PEM `FILE`")
	flags.StringVar(&f.keyFile, "tls-key", "", "the PEM `FILE` with the key of --tls-cert")
	flags.Var(&f.drain, "drain", "how long holders that cannot move may go on after TERM")
	flags.IntVar(&f.maxClaims, "max-claims", gateway.DefaultMaxClaims, "refuse a claim while the gateway keeps `N` others")
	flags.BoolVar(&f.logClaims, "log-claims", false, "log the end of each claim, with its owner, wait and hold")
	flags.BoolVar(&f.private, "private", false, "serve only the parent process, until it closes the standard input")
	cmd.MarkFlagsMutuallyExclusive("token-file", "any-local-user")
	for _, flag := range []string{"listen", "token-file", "any-local-user", "tls-cert", "tls-key", "drain"} {
		cmd.MarkFlagsMutuallyExclusive("private", flag)
	}
	return cmd
}

func (a *app) serveUntilSignal(ctx context.Context, address string, config gateway.Config) error {
	storeURL, err := a.storeURL()
	if err != nil {
		return err
	}
	listener, err := listenForCallers(address, config.Access)
	if err != nil {
		return err
	}
	defer listener.Close()
	signalled, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, drain := context.WithCancel(ctx)
	defer drain()
	context.AfterFunc(signalled, func() {
		stop() // first, so that any signal during the drain kills the process
		drain()
	})
	err = a.serve(ctx, storeURL, listener, config, func(url string) { fmt.Fprintln(a.stdout, url) })
	if errors.Is(err, gateway.ErrHoldersRemain) {
		a.say("%v", err)
		return nil
	}
	return err
}

// serve runs a gateway until ctx ends. It calls ready with the gateway's URL.
func (a *app) serve(ctx context.Context, storeURL string, listener net.Listener, config gateway.Config, ready func(url string)) error {
	store, handle, err := storeurl.Store(storeURL, nil)
	if err != nil {
		return err
	}
	config.Log = a.logger(slog.LevelWarn)
	server, err := gateway.New(ctx, store, config)
	if err != nil {
		_ = handle.Close()
		return err
	}
	scheme := "http://"
	if config.TLS != nil {
		scheme = "https://"
	}
	ready(scheme + listener.Addr().String())
	if err = server.Serve(ctx, listener); !errors.Is(err, gateway.ErrHoldersRemain) {
		_ = handle.Close() // otherwise the store's connections must stay open; see Gateway.Serve
	}
	return err
}

// config checks the flags and reads their files. A flag that is given with an
// empty value is an error, so that a script's unset variable turns off no protection.
func (f *serveFlags) config(given func(flag string) bool) (config gateway.Config, err error) {
	config = gateway.Config{Drain: f.drain.value, MaxClaims: f.maxClaims, Access: access.Policy{AnyLocalUser: f.anyLocalUser}}
	switch {
	case f.maxClaims < 1 || f.maxClaims > math.MaxInt32:
		return config, usagef("--max-claims is %d; it must be from 1 to %d", f.maxClaims, math.MaxInt32)
	case given("tls-cert") != given("tls-key"):
		return config, usagef("give both --tls-cert and --tls-key, or neither")
	}
	if given("token-file") {
		if config.Access.Token, err = readBearerToken(f.tokenFile); err != nil {
			return config, usagef("--token-file: %v", err)
		}
	}
	if given("tls-cert") {
		certificate, err := textfile.KeyPair(f.certFile, f.keyFile)
		if err != nil {
			return config, usagef("--tls-cert and --tls-key: %v", err)
		}
		config.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	return config, nil
}

func readBearerToken(path string) (string, error) {
	const longest = 4096
	text, err := textfile.Read(path)
	if err != nil {
		return "", err
	}
	token := strings.TrimSpace(string(text))
	if token == "" || len(text) > longest || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("the file must hold one word of 1 to %d ASCII characters; make it with: openssl rand -hex 32", longest)
	}
	return token, nil
}

// listenForCallers listens on the address, which without a token must be on loopback.
func listenForCallers(address string, policy access.Policy) (net.Listener, error) {
	addr, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, usagef("--listen takes HOST:PORT: %.200s", err.Error())
	}
	if policy.Token == "" && !addr.IP.IsLoopback() {
		return nil, usagef("--listen %q can be reached from other machines, so it needs --token-file", address)
	}
	listener, err := net.Listen("tcp", addr.String())
	if err != nil {
		return nil, errors.Join(err, usagef("choose another address with --listen HOST:PORT"))
	}
	if err := policy.Usable(listener); err != nil {
		_ = listener.Close()
		return nil, usagef("%v", err)
	}
	return listener, nil
}
