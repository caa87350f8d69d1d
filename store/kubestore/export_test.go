package kubestore

import (
	"context"

	"github.com/baton/baton/internal/seam"
)

// Sweep does at once what a driver does every quarter of an hour.
func Sweep(ctx context.Context, d seam.Driver) error { return d.(*driver).sweep(ctx) }
