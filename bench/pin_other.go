//go:build !linux

package main

const pinning = "solo not pinned"

// pin does nothing, as only Linux lets a program choose its CPUs.
func (*trial) pin() {}
