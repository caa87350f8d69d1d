package main

import (
	"context"
	"fmt"
	"slices"
)

// scope stands in for a test: it owns servers and clients until it ends, and a
// failure ends it at once. Only the goroutine that made it may use it.
type scope struct {
	ctx      context.Context
	cleanups []func()
	err      error
}

// missingError reports a server that is not installed.
type missingError struct{ error }

// within runs f in a new scope, and returns its failure.
func within(ctx context.Context, f func(*scope)) (err error) {
	s := &scope{ctx: ctx}
	defer func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
		err = s.err
		if err != nil {
			_ = recover()
		}
	}()
	f(s)
	return nil
}

func (s *scope) check(err error) {
	if err != nil {
		s.err = err
		panic(err)
	}
}

func (s *scope) Fatalf(format string, args ...any) { s.check(fmt.Errorf(format, args...)) }
func (s *scope) Skipf(format string, args ...any)  { s.check(missingError{fmt.Errorf(format, args...)}) }
func (s *scope) Cleanup(f func())                  { s.cleanups = append(s.cleanups, f) }
func (s *scope) Failed() bool                      { return s.err != nil }
func (s *scope) Helper()                           {}
func (s *scope) Logf(string, ...any)               {}
