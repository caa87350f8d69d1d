package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/baton/baton"
	"github.com/baton/baton/batonurl"
	"github.com/baton/baton/rowlock"
)

// sellerEnv makes this program a seller. It holds the config, whose passwords
// would be public on a command line.
const sellerEnv = "FLASHSALE_SELLER"

const paymentTime = 2 * time.Millisecond

// serve is a seller's main. It prints its address, and sells until its input ends.
func serve(ctx context.Context, encoded string) error {
	var c config
	if err := json.Unmarshal([]byte(encoded), &c); err != nil {
		return err
	}
	s, err := openShop(ctx, c)
	if err != nil {
		return err
	}
	defer s.close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	resume, served := make(chan struct{}, 1), make(chan error)
	mux := http.NewServeMux()
	mux.HandleFunc("POST /buy/{guard}/{item}", func(w http.ResponseWriter, r *http.Request) { s.buy(w, r, resume) })
	server := &http.Server{Handler: mux}
	go func() { served <- server.Serve(listener) }()

	fmt.Println(listener.Addr())
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		resume <- struct{}{}
	}
	_ = server.Close()
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (s *shop) buy(w http.ResponseWriter, r *http.Request, resume <-chan struct{}) {
	guard := guards[r.PathValue("guard")]
	item, err := strconv.ParseInt(r.PathValue("item"), 10, 64)
	if guard == nil || err != nil {
		http.NotFound(w, r)
		return
	}
	o := order{item: item, pay: func() { time.Sleep(paymentTime) }}
	if r.URL.Query().Has("stall") { // so that the freeze finds the order here
		o.pay = func() {
			fmt.Println("paying")
			<-resume
		}
	}
	switch err := guard(s, r.Context(), o); {
	case errors.Is(err, errSoldOut):
		w.WriteHeader(http.StatusGone)
	case errors.Is(err, rowlock.ErrStale):
		w.WriteHeader(http.StatusConflict)
	case err == nil, errors.Is(err, baton.ErrLost), errors.Is(err, rowlock.ErrConflict):
		w.WriteHeader(http.StatusAccepted) // what was really sold is read from the table afterwards
	case errors.Is(err, baton.ErrUnavailable):
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func openShop(ctx context.Context, c config) (s *shop, err error) {
	s = new(shop)
	if s.db, err = openDatabase(c.DB); err != nil {
		return nil, err
	}
	_, err = s.db.ExecContext(ctx, createTable)
	if err == nil {
		s.rows, err = rowlock.New(s.db.DB, rowlock.Table{Dialect: s.db.dialect, Name: "baton_flashsale", Key: "item", Version: "version"})
	}
	if err == nil {
		s.fence, err = rowlock.NewFence(ctx, s.db.DB, s.db.dialect)
	}
	var opts []baton.Option
	if c.Freeze { // a short lease makes a short wait for the others
		opts = append(opts, baton.WithTTL(c.TTL))
	}
	if err == nil {
		s.locks, err = batonurl.Open(ctx, c.Store, opts...)
	}
	if err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	s.combiner = baton.NewCombiner(s.locks, s.sellBatch)
	return s, nil
}

func (s *shop) close() {
	_ = s.locks.Close()
	_ = s.db.Close()
}
